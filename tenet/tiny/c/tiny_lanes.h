/* `vec`, LANES floats side by side, and the operations on it that C's
 * operators lack. With one lane it is a plain float, in plain C99. */

#if LANES == 1
typedef float vec;
typedef uint32_t vec_bits;
#else
typedef float vec __attribute__((vector_size(4 * LANES)));
typedef uint32_t vec_bits __attribute__((vector_size(4 * LANES)));
#endif

/* Bit patterns, read without breaking the aliasing rules. */
KERNEL vec_bits to_bits(vec v)
{
    union { vec value; vec_bits bits; } pun;
    pun.value = v;
    return pun.bits;
}

KERNEL vec from_bits(vec_bits bits)
{
    union { vec value; vec_bits bits; } pun;
    pun.bits = bits;
    return pun.value;
}

/* load, store: LANES floats at any address.
 * splat: one float in every lane.
 * larger: the maximum, lane by lane.
 * keep: v in the lanes from <= l < to, and zero in the others. */
#if LANES == 1

KERNEL vec load(const float *p) { return *p; }
KERNEL void store(float *p, vec v) { *p = v; }
KERNEL vec splat(float x) { return x; }
KERNEL float lane(vec v, int l) { (void)l; return v; }
KERNEL float sum_lanes(vec v) { return v; }
KERNEL vec larger(vec a, vec b) { return a > b ? a : b; }

KERNEL vec keep(vec v, int from, int to)
{
    return from <= 0 && to > 0 ? v : 0.0f;
}

#else

KERNEL vec load(const float *p)
{
    vec v;
    memcpy(&v, p, sizeof v);
    return v;
}

KERNEL void store(float *p, vec v) { memcpy(p, &v, sizeof v); }
KERNEL vec splat(float x) { return x - (vec){0}; }
KERNEL float lane(vec v, int l) { return v[l]; }

KERNEL vec_bits lanes_below(int count)
{
    static const int32_t edge[16] = {-1, -1, -1, -1, -1, -1, -1, -1};
    vec_bits mask;
    memcpy(&mask, edge + 8 - count, sizeof mask);
    return mask;
}

KERNEL vec keep(vec v, int from, int to)
{
    return from_bits(to_bits(v) & lanes_below(to) & ~lanes_below(from));
}

#endif

#if LANES == 4

KERNEL float sum_lanes(vec v) { return (v[0] + v[2]) + (v[1] + v[3]); }

KERNEL vec larger(vec a, vec b)
{
    const vec_bits first = (vec_bits)(a > b);
    return from_bits((to_bits(a) & first) | (to_bits(b) & ~first));
}

#endif

/* mad: a b + c, however is fastest. fused: the same, rounded only once.
 * load_few, store_few: only the first `count` lanes touch memory. */
#if LANES == 8

KERNEL vec larger(vec a, vec b) { return _mm256_max_ps(a, b); }
KERNEL vec fused(vec a, vec b, vec c) { return _mm256_fmadd_ps(a, b, c); }
KERNEL vec mad(vec a, vec b, vec c) { return fused(a, b, c); }

KERNEL float sum_lanes(vec v)
{
    __m128 s = _mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1);
    s += _mm_movehl_ps(s, s);
    return s[0] + s[1];
}

KERNEL vec load_few(const float *p, int count)
{
    return _mm256_maskload_ps(p, (__m256i)lanes_below(count));
}

KERNEL void store_few(float *p, vec v, int count)
{
    _mm256_maskstore_ps(p, (__m256i)lanes_below(count), v);
}

#else

KERNEL vec mad(vec a, vec b, vec c) { return a * b + c; }

KERNEL vec fused(vec a, vec b, vec c)
{
    float result[LANES];
    for (int l = 0; l < LANES; l++)
        result[l] = fmaf(lane(a, l), lane(b, l), lane(c, l));
    return load(result);
}

KERNEL vec load_few(const float *p, int count)
{
    float some[LANES];
    for (int l = 0; l < LANES; l++)
        some[l] = l < count ? p[l] : 0.0f;
    return load(some);
}

KERNEL void store_few(float *p, vec v, int count)
{
    for (int l = 0; l < LANES; l++)
        if (l < count)
            p[l] = lane(v, l);
}

#endif

/* Load or store as many lanes as fit before `end`. */
KERNEL vec load_until(const float *p, const float *end)
{
    return end - p >= LANES ? load(p) : load_few(p, (int)(end - p));
}

KERNEL void store_until(float *p, vec v, const float *end)
{
    if (end - p >= LANES)
        store(p, v);
    else
        store_few(p, v, (int)(end - p));
}

KERNEL vec magnitude(vec v) { return from_bits(to_bits(v) & ~SIGN_BIT); }

/* The power of two that brings a normal number into [2, 4). Multiplying by
 * it is exact. */
KERNEL vec unit_scale(vec size)
{
    return from_bits(EXPONENT_BITS - (to_bits(size) & EXPONENT_BITS));
}
