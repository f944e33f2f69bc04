/* One copy of the kernels, for vectors of LANES floats. This file is
 * included once per width, and gives each name that width as a suffix. */

#ifndef WIDE
#define JOIN(name, lanes) name##_##lanes
#define SUFFIXED(name, lanes) JOIN(name, lanes)
#define WIDE(name) SUFFIXED(name, LANES)
#define add_outer WIDE(add_outer)
#define add_outer_dots WIDE(add_outer_dots)
#define add_product WIDE(add_product)
#define add_row WIDE(add_row)
#define add_to WIDE(add_to)
#define all_moderate WIDE(all_moderate)
#define apply_correction WIDE(apply_correction)
#define cancelled WIDE(cancelled)
#define choose_axis WIDE(choose_axis)
#define dots WIDE(dots)
#define eliminate WIDE(eliminate)
#define factor WIDE(factor)
#define find_correction WIDE(find_correction)
#define find_misses WIDE(find_misses)
#define first_width WIDE(first_width)
#define form_q WIDE(form_q)
#define from_bits WIDE(from_bits)
#define fused WIDE(fused)
#define hqr WIDE(hqr)
#define keep WIDE(keep)
#define lane WIDE(lane)
#define lanes_below WIDE(lanes_below)
#define larger WIDE(larger)
#define load WIDE(load)
#define load_few WIDE(load_few)
#define load_panel WIDE(load_panel)
#define load_until WIDE(load_until)
#define lstsq WIDE(lstsq)
#define mad WIDE(mad)
#define magnitude WIDE(magnitude)
#define mgs WIDE(mgs)
#define orthogonality WIDE(orthogonality)
#define overlaps WIDE(overlaps)
#define project_back WIDE(project_back)
#define project_back_in_turn WIDE(project_back_in_turn)
#define project_forward WIDE(project_forward)
#define purify WIDE(purify)
#define record WIDE(record)
#define reflect WIDE(reflect)
#define scale_panel WIDE(scale_panel)
#define sizes WIDE(sizes)
#define solve_panel WIDE(solve_panel)
#define splat WIDE(splat)
#define store WIDE(store)
#define store_few WIDE(store_few)
#define store_until WIDE(store_until)
#define sum_lanes WIDE(sum_lanes)
#define to_bits WIDE(to_bits)
#define total WIDE(total)
#define unit_scale WIDE(unit_scale)
#define vec WIDE(vec)
#define vec_bits WIDE(vec_bits)
#endif

#include "tiny_lanes.h"
#include "tiny_strips.h"
#if LANES == 1
#include "tiny_columns.h"
#endif
#include "tiny_mgs.h"
#include "tiny_hqr.h"
#include "tiny_lstsq.h"

#undef LANES
#undef KERNEL
