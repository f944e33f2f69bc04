"""Saving and loading: exact, atomic, and safe on bad files."""

import enum
import io
import json
import os
import stat
import time
import zipfile
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tenet
from tenet import IN, OUT, FusionTree, GradedSpace, Leg, SymmetricTensor
from tenet.backends.reference import ReferenceBackend
from tenet.backends.registry import using
from tenet.symmetry import (
    SU2,
    U1,
    Z2,
    Abelian,
    Fibonacci,
    Ising,
    ProductProvider,
    SU2Sector,
    SUNProvider,
    Trivial,
    ZNProvider,
    fZ2,
)
from tests.examples import DTYPES, POOLS, ROOT, tensors
from tests.storage.saving import SMALL, V, again, assert_identical

REFERENCE = ROOT / "tests/reference/saved/version1.npz"


SU3, HALF = SUNProvider(3), SU2Sector(1)


NESTED = ProductProvider([fZ2 * U1, ProductProvider([SU2]), Z2])


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("saved") / "file.npz"


def opened(obj, path):
    tenet.save(obj, path)
    with np.load(path, allow_pickle=False) as npz:
        arrays = dict(npz)
    return json.loads(arrays.pop("tenet").tobytes()), arrays


def rewrite(path, header, arrays):
    text = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(path, tenet=text, **arrays)


@given(tensors(ranks=(1, 5)))
def test_any_bits_survive(path, t):
    noise = np.random.default_rng(0).bytes(t.data.nbytes)
    data = np.frombuffer(noise, t.dtype).copy()
    data[:3] = [np.nan, -0.0, -np.inf][: len(data)]
    t = SymmetricTensor(t.legs, data)
    assert_identical(again(t, path), t)


@pytest.mark.parametrize(
    ("provider", "labels"),
    [
        *POOLS.items(),
        (SU3, [(1, 1), (1, 0), (0, 1)]),
        (SUNProvider(2) * SU3, [((1,), (1, 0)), ((0,), (1, 1))]),
        (NESTED, [((0, 0), (SU2.unit,), 0), ((1, 10**30), (HALF,), 1)]),
    ],
    ids=str,
)
def test_every_symmetry_and_dtype(path, provider, labels):
    v = GradedSpace.new(provider, dict.fromkeys(labels, 2))
    legs = [Leg(v, IN), Leg(v, OUT, True), Leg(v, OUT), Leg(v, IN, True)]
    saved = [SymmetricTensor.random(legs, 0, dtype) for dtype in DTYPES]
    for a, b in zip(again(saved, path), saved, strict=True):
        assert a.data.size
        assert_identical(a, b)


def test_tensors_without_legs_or_blocks(path):
    charged, empty = GradedSpace.new(U1, {5: 2}), GradedSpace.new(SU2, {})
    saved = [
        SymmetricTensor(tenet.Structure(SU3, ()), [2 - 1j]),
        SymmetricTensor.zeros([Leg(V, OUT), Leg(charged, IN)], "f"),
        SymmetricTensor.zeros([Leg(empty, OUT), Leg(empty, OUT)]),
        tenet.identity(empty),
    ]
    for a, b in zip(again(saved, path), saved, strict=True):
        assert_identical(a, b)


def test_a_diagonal_stays_small_whatever_was_computed(path):
    one = tenet.identity(GradedSpace.new(U1, {0: 300, 1: 200})) * -1.0
    tenet.save(one, path)
    before = path.read_bytes()
    assert one.data.size == 130_000
    tenet.save(again(one, path), path)
    assert path.read_bytes() == before and len(before) < 6000
    assert_identical(tenet.load(path), one)


def test_a_diagonal_is_never_filled_in(path, on):
    one = on(tenet.identity(GradedSpace.new(U1, {0: 90_000})))
    assert "8,100,000,000 entries" in repr(one)
    assert np.array_equal(again(one, path).blocks.array, np.ones(90_000))


def test_an_array_of_any_backend_is_saved(path):
    @dataclass
    class Box:
        inside: np.ndarray

    class Boxes(ReferenceBackend):
        name = "boxes"

        def owns(self, array):
            return isinstance(array, Box)

        def to_host(self, array):
            return array.inside

    with using(Boxes()):
        assert again(Box(np.arange(3)), path).tolist() == [0, 1, 2]


def test_equal_arrays_make_equal_files(path):
    x, files = np.arange(6.0).reshape(2, 3), set()
    for same in x, np.asfortranarray(x), x.astype(">f8"):
        tenet.save(same, path)
        files.add(path.read_bytes())
    assert len(files) == 1
    with zipfile.ZipFile(path) as archive:
        assert {entry.date_time[0] for entry in archive.infolist()} == {1980}


plain = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.text()
    | st.floats()
    | st.complex_numbers()
    | st.sampled_from([V, Leg(V, IN, True), NESTED, np.float32(0.1), "list"])
)


@given(
    st.recursive(
        plain | st.just(SMALL),
        lambda inner: (
            st.lists(inner)
            | st.tuples(inner, inner)
            | st.dictionaries(plain | st.tuples(plain), inner)
        ),
        max_leaves=8,
    )
)
def test_containers_keep_their_types_and_order(path, obj):
    assert repr(again(obj, path)) == repr(obj)


def test_arrays_of_any_layout(path):
    x = np.arange(12, dtype=">i2").reshape(3, 4)
    saved = [x.T, x[::2], x[:0], x > 5, np.array(1.5)]
    for a, b in zip(again(saved, path), saved, strict=True):
        assert np.array_equal(a, b) and a.dtype.char == b.dtype.char


def shuffled(t, header, arrays, rng):
    """The file of a writer with other orders, built block by block."""
    record, blocks = header["content"][1], tenet.to_blocks(t)
    axes = t.structure.out_axes, t.structure.in_axes
    for space in header["spaces"]:
        space["sectors"].reverse()
        space["degeneracies"].reverse()
    coupled = list(tenet.to_matrices(t))
    coupled = [coupled[i] for i in rng.permutation(len(coupled))]
    grouped = []
    for end, side in enumerate(record["sides"]):
        trees = list(dict.fromkeys(pair[end] for pair in blocks))
        order = sorted(
            rng.permutation(len(trees)),
            key=lambda i: coupled.index(trees[i].coupled),
        )
        table = arrays[side["trees"]][order].astype(int)
        counts = [len(t.legs[axis].space.sectors) for axis in axes[end]]
        table[..., 0] = np.subtract(counts, 1) - table[..., 0]
        table[..., 1] = len(side["lines"]) - 1 - table[..., 1]
        side["lines"].reverse()
        side["trees"] = f"side{end}"
        arrays[side["trees"]] = table.astype(">u4")
        grouped.append([trees[i] for i in order])

    def matrix(f, g):
        block = blocks[f, g].transpose(axes[0] + axes[1])
        return block.reshape(
            np.prod(block.shape[: len(axes[0])], dtype=int), -1
        )

    parts = []
    for c in coupled:
        rows, cols = ([f for f in side if f.coupled == c] for side in grouped)
        whole = np.block([[matrix(f, g) for g in cols] for f in rows])
        parts.append(whole.ravel())
    arrays[record["data"]] = np.concatenate(parts).astype(
        t.dtype.newbyteorder(">")
    )
    return header, arrays


@given(tensors().filter(lambda t: t.data.size), st.integers(0, 99))
def test_a_file_in_any_other_order_loads(path, t, seed):
    rng = np.random.default_rng(seed)
    rewrite(path, *shuffled(t, *opened(t, path), rng))
    assert_identical(tenet.load(path), t)


def test_few_blocks_on_many_sectors_load(path):
    bond = GradedSpace.new(U1, dict.fromkeys(range(3000), 1))
    cup = tenet.repartition(tenet.identity(bond), (0, 1), ())
    assert_identical(again(cup, path), cup)


def test_a_diagonal_in_another_order_loads(path):
    header, arrays = opened(tenet.identity(V), path)
    rewrite(path, header, {"0": arrays["0"][::-1], "1": np.arange(3.0)})
    assert np.array_equal(tenet.load(path).to_dense(), np.diag([1, 2, 0]))


def reference_arrays():
    """Dense arrays, with their legs, that the version-1 file holds."""

    def swap(n):
        return np.eye(n * n).reshape(n, n, n, n).swapaxes(0, 1)

    def twice(provider, table):
        v = GradedSpace.new(provider, table)
        return [Leg(v, OUT), Leg(v, OUT), Leg(v, IN), Leg(v, IN)]

    i, j, k = np.ix_(*[[0, 0, 1]] * 3)
    charged = np.arange(1, 28).reshape(3, 3, 3) * (i - j - k == 0)
    electron = {((0, 0), (SU2.unit,), 0): 2, ((1, 1), (HALF,), 1): 1}
    quark = GradedSpace.new(SU3, {(1, 0): 1})
    i, j, k = np.ogrid[:3, :3, :3]
    return {
        "charged": (
            charged.astype("F") * (1 - 2j),
            [Leg(V, OUT), Leg(V, IN), Leg(V, OUT, True)],
        ),
        "spins": (swap(5), twice(SU2, {HALF: 1, SU2Sector(2): 1})),
        "octets": (swap(8), twice(SU3, {(1, 1): 1})),
        "baryon": (
            (i - j) * (j - k) * (k - i) / 2,
            [Leg(quark, OUT), Leg(quark, IN, True), Leg(quark, OUT)],
        ),
        "electrons": (swap(4) * 1j, twice(NESTED, electron)),
        "clock": (swap(3).astype("f"), twice(ZNProvider(3), {1: 2, 2: 1})),
    }


def test_version_one_still_means_the_same():
    saved = tenet.load(REFERENCE)
    for name, (dense, legs) in reference_arrays().items():
        t = saved["dense"][name]
        assert list(t.legs) == legs and t.dtype == dense.dtype
        np.testing.assert_allclose(t.to_dense(), dense, rtol=0, atol=1e-14)
    one, tau = map(Fibonacci.coerce, ("I", "tau"))
    single = FusionTree((tau,), tau)
    blocks = tenet.to_blocks(saved["anyons"])
    assert {key: x.item() for key, x in blocks.items()} == {
        (FusionTree((tau,) * 3, tau, (one,)), single): 3,
        (FusionTree((tau,) * 3, tau, (tau,)), single): 4,
    }
    assert np.array_equal(saved["diagonal"].to_dense(), np.diag([5, 2, 7]))
    scalar = saved["scalar"]
    assert (scalar.provider, scalar.legs, scalar.data) == (Trivial, (), -1.5)
    assert saved[3, "other"] == (
        [GradedSpace.new(Ising, {"psi": 4}), Leg(V, IN, True), fZ2],
        [None, True, 7, 0.1, 2j, "σ", np.int8(3)],
    )


class Hand(enum.IntEnum):
    NONE = 0
    LEFT = 1


class Pair(NamedTuple):
    charge: Fraction
    hand: Hand


@dataclass(frozen=True)
class Own(Abelian):
    period: int
    unit = Pair(Fraction(0), Hand.NONE)

    def dual(self, a):
        return Pair(-a.charge % self.period, a.hand)

    def fuse(self, a, b):
        charge = (a.charge + b.charge) % self.period
        return {Pair(charge, Hand(a.hand ^ b.hand)): 1}


def test_a_symmetry_of_ones_own_is_handed_to_load(path):
    third = Pair(Fraction(1, 3), Hand.LEFT)
    v = GradedSpace.new(Own(2) * U1, {(Own.unit, 0): 1, (third, 1): 2})
    t = SymmetricTensor.random([Leg(v, OUT), Leg(v, IN, True)] * 2, 0)
    for known in Own(2), [Own(3), Own(2)], t.provider:
        loaded = again(t, path, symmetries=known)
        assert_identical(loaded, t)
        assert repr(loaded.legs[0].space.sectors) == repr(v.sectors)
    with pytest.raises(ValueError, match=r"Own\(period=2\).*symmetries="):
        tenet.load(path, symmetries=[Own(3)])
    with pytest.raises(TypeError, match="expected a symmetry"):
        tenet.load(path, symmetries=[Own])


def test_what_could_not_be_loaded_is_not_saved(tmp_path):
    class Nameless(Abelian):
        unit = frozenset()

    unlike = GradedSpace.new(Own(2), {Pair(Fraction(0), 1): 1})
    loop = []
    loop.append(loop)
    for obj, error, message in [
        ({"a": [1, {2}]}, TypeError, r"set at obj\['a'\]\[1\]"),
        (np.array([None]), TypeError, "numeric arrays"),
        (np.ma.masked_all(2), TypeError, "MaskedArray"),
        (loop, ValueError, "contains itself"),
        ([Nameless(), Nameless()], ValueError, "both called Nameless"),
        (GradedSpace.new(Nameless(), {frozenset(): 1}), TypeError, "sector"),
        (unlike, TypeError, "could not be loaded again"),
    ]:
        with pytest.raises(error, match=message):
            tenet.save(obj, tmp_path / "x")
    with pytest.raises(TypeError, match=r"save\(obj, path\)"):
        tenet.save(tmp_path / "x", SMALL)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
@pytest.mark.parametrize(
    "step",
    ["numpy.lib.format.write_array", "os.fsync", "os.replace"],
)
def test_a_failed_write_leaves_the_old_file(
    tmp_path, monkeypatch, step, error
):
    def fail(*arguments, **options):
        raise error

    tenet.save(SMALL, tmp_path / "x")
    monkeypatch.setattr(step, fail)
    with pytest.raises(error):
        tenet.save(2 * SMALL, tmp_path / "x")
    assert os.listdir(tmp_path) == ["x"]
    assert tenet.load(tmp_path / "x") == SMALL


def test_paths_links_and_permissions(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    real, link, other = Path("x" * 255), Path("link"), Path("other")
    link.symlink_to(real)
    tenet.save(1, link)
    other.touch()
    assert real.stat().st_mode == other.stat().st_mode
    real.chmod(0o640)
    tenet.save(2, "link")
    assert link.is_symlink() and tenet.load(real) == 2
    assert stat.S_IMODE(real.stat().st_mode) == 0o640

    os.mkfifo("pipe")
    for name, error, message in [
        ("pipe", OSError, "not a regular file"),
        (".", IsADirectoryError, "file name"),
        ("new/", IsADirectoryError, "file name"),
        ("missing/x", FileNotFoundError, "missing'"),
    ]:
        with pytest.raises(error, match=message):
            tenet.save(3, name)
    with pytest.raises(FileNotFoundError):
        tenet.load("absent")
    monkeypatch.setattr(os, "access", lambda *_: False)  # as for any but root
    with pytest.raises(PermissionError, match="read-only"):
        tenet.save(3, real)
    assert tenet.load(real) == 2 and len(os.listdir()) == 4


@given(st.data())
def test_damage_is_reported_or_harmless(path, data):
    tenet.save(SMALL, path)
    good = path.read_bytes()
    at = data.draw(st.sampled_from(range(len(good))))
    path.write_bytes(good[:at])
    with pytest.raises(ValueError, match="cannot load"):
        tenet.load(path)
    flipped = good[at] ^ data.draw(st.integers(1, 255))
    path.write_bytes(good[:at] + bytes([flipped]) + good[at + 1 :])
    try:
        assert tenet.load(path) == SMALL
    except ValueError as error:
        assert "cannot load" in str(error)


def test_foreign_files(path):
    path.write_text("energy = -0.44")
    with pytest.raises(ValueError, match=r"not a \.npz"):
        tenet.load(path)
    np.savez(path, x=np.ones(3))
    with pytest.raises(ValueError, match="not written by tenet"):
        tenet.load(path)
    np.savez_compressed(path, tenet=np.ones(3))
    with pytest.raises(ValueError, match="compressed"):
        tenet.load(path)


def test_a_pickle_is_never_run(path, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    np.savez(path, tenet=np.array([Trap()]))
    with pytest.raises(ValueError, match="does not hold numbers"):
        tenet.load(path)
    assert not os.listdir(tmp_path)


def test_an_array_cannot_declare_more_than_the_file_holds(path):
    member = io.BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": (2**50,)}
    np.lib.format.write_array_header_1_0(member, header)
    for excess, message in (0, "declares"), (2**53, "longer than the file"):
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("tenet.npy", member.getvalue())
            archive.getinfo("tenet.npy").file_size += excess
        with pytest.raises(ValueError, match=message):
            tenet.load(path)


def test_only_the_npy_version_that_we_check_is_read(path):
    member = io.BytesIO()
    np.lib.format.write_array(member, np.ones(3), version=(2, 0))
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("tenet.npy", member.getvalue())
    with pytest.raises(ValueError, match="npy version"):
        tenet.load(path)


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("header", {"version": 2}, "version 2.*upgrade"),
        ("header", {"version": "1"}, "no valid version"),
        ("header", {"content": ["eval", "1"]}, "damaged"),
        ("space", {"symmetry": ["os.system"]}, "no symmetry"),
        ("space", {"symmetry": ["SUN", 10**12]}, "MAX_SUN"),
        ("space", {"degeneracies": [10**5, 1]}, "MAX_ENTRIES"),
        ("space", {"degeneracies": [10**400, 1]}, "MAX_ENTRIES"),
        ("space", {"degeneracies": [3, 1]}, "has data of shape"),
        ("space", {"degeneracies": [-2, 1]}, "at least 0"),
        ("space", {"sectors": [[0], [0]]}, "twice"),
        ("space", {"sectors": [[0], [2]]}, "fusion trees"),
        (
            "space",
            {"symmetry": ["SU2"], "sectors": [[0], [10**9]]},
            "MAX_IRREP_DIM",
        ),
        ("tensor", {"legs": [[0, "out", False]] * 60}, "MAX_ENTRIES"),
        (
            "tensor",
            {"legs": [[0, "out", False], [0, "out", True]] * 30},
            "MAX_TREES",
        ),
        ("tensor", {"legs": [[0, "out", False]] * 999}, "MAX_LEGS"),
        ("tensor", {"diagonal": True}, "oblong"),
        ("tensor", {"symmetry": ["Z2"]}, "has the symmetry"),
        ("tensor", {"data": "absent"}, "damaged"),
        ("arrays", {"0": np.zeros((3, 2, 3), "B")}, "fusion trees"),
        ("arrays", {"2": np.zeros(12, int)}, "of type int"),
    ],
)
def test_false_declarations_are_refused_quickly(path, part, change, message):
    header, arrays = opened(SMALL, path)
    parts = {
        "header": header,
        "space": header["spaces"][0],
        "tensor": header["content"][1],
        "arrays": arrays,
    }
    parts[part].update(change)
    rewrite(path, header, arrays)
    start = time.process_time()
    with pytest.raises(ValueError, match=message):
        tenet.load(path)
    assert time.process_time() - start < 1
