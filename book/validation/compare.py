"""Recompute every recorded fact, and measure the difference."""

import contextlib
import importlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from opt_einsum import get_symbol
from scipy.optimize import linear_sum_assignment

import tenet
from book.validation.records import Reader, Record
from tenet import SymmetricTensor, linalg, symmetry

TOLERANCE = 1e-10
REQUEST = ("max_bond", "cutoff", "cutoff_mode")
# Each path through the library, and the backend of its arrays.
PATHS = {"reference": "numpy", "numpy": "numpy", "jax": "jax"}


def diagonals(t: SymmetricTensor) -> dict[Any, np.ndarray]:
    """The diagonal of each of a map's matrices, by sector."""
    return {c: np.diag(b) for c, b in tenet.to_matrices(t).items()}


def apply_move(t: SymmetricTensor, move: Record) -> SymmetricTensor:
    """Carry out a recorded braid, transposition or permutation."""
    left, right, kind = move["left"], move["right"], move["kind"]
    if kind == "braid":
        return tenet.braid(t, (left, right), move["levels"])
    return tenet.repartition(t, left, right, planar=kind == "transpose")


class Comparison(Reader):
    """One case. `errors` maps each kind of fact to its differences."""

    def __init__(self, name: str, backend: str) -> None:
        """Start with no differences."""
        super().__init__(name, backend)
        self.errors = defaultdict(list)

    def equal(self, fact: str, ours: Any, theirs: Any) -> bool:
        """Note whether two things are exactly equal, and return that."""
        self.errors[fact].append(0.0 if ours == theirs else np.inf)
        return ours == theirs

    def close(self, fact: str, ours: Any, theirs: Any) -> None:
        """Note the largest difference of two arrays, or dicts of arrays."""
        if isinstance(theirs, dict):
            if self.equal(fact, set(ours), set(theirs)):
                for key, value in theirs.items():
                    self.close(fact, ours[key], value)
        elif np.shape(ours) != np.shape(theirs):
            self.errors[fact].append(np.inf)
        else:
            gap = np.abs(np.asarray(ours) - theirs).max(initial=0)
            self.errors[fact].append(np.inf if np.isnan(gap) else float(gap))

    def same_tensor(
        self, fact: str, ours: SymmetricTensor, record: Record
    ) -> None:
        """Compare the legs and the entries of a tensor with a record."""
        if not self.equal(fact, ours.legs, self.legs(record["legs"])):
            return
        if "dense" in record:
            theirs = self.dense(record["dense"], record["legs"])
            self.close(fact, ours.to_dense(), theirs)
        else:
            self.close(fact, tenet.to_blocks(ours), self.blocks(record))

    def case(self, case: Record) -> None:
        """Compare a tensor, its leg moves, and the factors of each."""
        record = case["tensor"]
        t = self.tensor(record)
        self.same_tensor("construction", t, record)
        if "dense" in case:
            theirs = self.dense(case["dense"], record["legs"])
            self.close("dense form", t.to_dense(), theirs)
        for facts in case["partitions"]:
            moved, axes = apply_move(t, facts), (facts["left"], facts["right"])
            self.equal("leg moves", moved.legs, self.legs(facts["legs"]))
            if "subblocks" in facts:
                self.same_tensor("leg moves", moved, facts)
            if "dense" in record:
                theirs = self.dense(record["dense"], record["legs"])
                theirs = theirs.transpose(axes[0] + axes[1])
                self.close("leg moves", moved.to_dense(), theirs)
                # For groups, the default route must be the same move.
                self.close(
                    "leg moves", tenet.repartition(t, *axes).data, moved.data
                )
            self.singular_values(moved, facts)
            self.isometries(moved, facts)
            self.square_maps(moved, facts)

    def singular_values(self, t: SymmetricTensor, facts: Record) -> None:
        """Compare the norm, the shapes, the SVD and its truncations."""
        self.close("norm", tenet.norm(t), facts["norm"])
        shapes = {c: b.shape for c, b in tenet.to_matrices(t).items()}
        self.close("shapes", shapes, self.spectrum(facts["blocks"], "shape"))
        qdims = {c: self.provider.qdim(c) for c in shapes}
        self.close("shapes", qdims, self.spectrum(facts["blocks"], "qdim"))
        for side, key in (
            (t.structure.rows, "fused_codomain"),
            (t.structure.cols, "fused_domain"),
        ):
            self.equal("shapes", side.space, self.space(facts[key]))
        u, s, vh = linalg.svd(t)
        self.close(
            "svd",
            diagonals(s),
            self.spectrum(facts["blocks"], "singular_values"),
        )
        self.close("svd", (u @ s @ vh).data, t.data)
        for cut in facts["svd_trunc"]:
            request = {key: cut[key] for key in REQUEST if key in cut}
            u, s, vh = linalg.svd_truncated(t, **request)
            self.truncation("svd_truncated", t, s, u @ s @ vh, cut)
            selection = linalg.select_bond(t, **request)
            self.equal("select_bond", selection.bond, self.space(cut["kept"]))
            self.close(
                "select_bond", selection.discarded_weight**0.5, cut["error"]
            )

    def truncation(
        self,
        fact: str,
        t: SymmetricTensor,
        middle: SymmetricTensor,
        product: SymmetricTensor,
        cut: Record,
    ) -> None:
        """Compare the bond, the error and the product of a truncation."""
        self.equal(fact, middle.legs[0].space, self.space(cut["kept"]))
        self.close(fact, tenet.norm(t - product), cut["error"])
        if "approximation" in cut:
            self.same_tensor(fact, product, cut["approximation"])

    def isometries(self, t: SymmetricTensor, facts: Record) -> None:
        """Compare the null spaces and the polar factors."""
        for name, end in ("left_null", -1), ("right_null", 0):
            try:
                null = getattr(linalg, name)(t)
            except ValueError:  # our way of saying that the space is empty
                self.equal("null spaces", [], facts[name]["sectors"])
                continue
            self.equal(
                "null spaces", null.legs[end].space, self.space(facts[name])
            )
            overlap = (
                tenet.adjoint(null) @ t if end else t @ tenet.adjoint(null)
            )
            self.close("null spaces", tenet.norm(overlap), 0)
        for side in "left", "right":
            if record := facts.get(f"{side}_polar"):
                for ours, key in zip(linalg.polar(t, side=side), "WP"):
                    self.same_tensor("polar", ours, record[key])

    def square_maps(self, t: SymmetricTensor, facts: Record) -> None:
        """Compare the trace, eigenvalues and exponential, if recorded."""
        if "trace" in facts:
            self.close("trace", tenet.trace(t), complex(*facts["trace"]))
        if "eigvals" in facts:
            theirs = {
                c: x @ [1, 1j]
                for c, x in self.spectrum(facts["eigvals"]).items()
            }
            for w in linalg.eigvals(t), linalg.eig(t)[0]:
                ours = diagonals(w)
                for c, values in ours.items():
                    distances = np.abs(theirs[c][:, None] - values)
                    ours[c] = values[linear_sum_assignment(distances)[1]]
                self.close("eig", ours, theirs)
        if "exp" in facts:
            ours = linalg.expm(t, alpha=complex(*facts["exp"]["alpha"]))
            self.same_tensor("expm", ours, facts["exp"]["result"])
        if "eigh" in facts:
            ours = diagonals(linalg.eigh(t)[0])
            self.close("eigh", ours, self.spectrum(facts["eigh"]))
        for cut in facts.get("eigh_trunc", ()):
            request = {key: cut[key] for key in REQUEST if key in cut}
            w, v = linalg.eigh_truncated(t, **request)
            self.truncation(
                "eigh_truncated", t, w, v @ w @ tenet.adjoint(v), cut
            )
            ours = {c: np.sort(x) for c, x in diagonals(w).items()}
            self.close("eigh_truncated", ours, self.spectrum(cut["values"]))

    def trace(self, case: Record) -> None:
        """Compare the trace of a moved tensor times another."""
        product = apply_move(
            self.tensor(case["A"]), case["move"]
        ) @ self.tensor(case["B"])
        self.close("trace", tenet.trace(product), complex(*case["value"]))

    def network(self, case: Record) -> None:
        """Compare the value of a closed network."""
        tensors = [self.tensor(record) for record in case["tensors"]]
        terms = ["".join(map(get_symbol, labels)) for labels in case["labels"]]
        ours = tenet.einsum(",".join(terms), *tensors)
        self.close("networks", ours, complex(*case["value"]))
        if "trace" in case:
            (t,) = tensors
            sides = t.structure.out_axes, t.structure.in_axes
            for ours in tenet.trace(t), tenet.trace(t, sides):
                self.close("trace", ours, complex(*case["trace"]))

    def symbols(self, table: Record) -> None:
        """Compare the dimensions, twists, and F and R symbols."""
        provider = self.provider
        for record in table["sectors"]:
            a = self.sector([record["label"]])
            ours = (
                provider.qdim(a),
                symmetry.frobenius_schur(provider, a),
                symmetry.twist_of(provider, a),
            )
            theirs = (
                record["qdim"],
                record["frobenius_schur"],
                complex(*record["twist"]),
            )
            self.close("symbols", ours, theirs)
        for *labels, value in table["F"]:
            sectors = [self.sector([x]) for x in labels]
            self.close("symbols", provider.f_symbol(*sectors), value)
        for *labels, real, imag in table["R"]:
            sectors = [self.sector([x]) for x in labels]
            self.close(
                "symbols", provider.r_symbol(*sectors), complex(real, imag)
            )


def cases_of(data: Record) -> Iterator[tuple[str, str, str, Record]]:
    """Every case of a file: its id, symmetry, method and record."""
    methods = {
        "dense_cases": "case",
        "tree_cases": "case",
        "traces": "trace",
        "networks": "network",
    }
    for key, method in methods.items():
        for case in data.get(key, ()):
            yield case["id"], case["symmetry"], method, case
    for name, table in data.get("symbols", {}).items():
        yield f"{name}-symbols", name, "symbols", table


def compare(
    name: str, method: str, record: Record, path: str = "numpy"
) -> dict[str, list[float]]:
    """The differences found in one case, by kind of fact."""
    comparison = Comparison(name, PATHS[path])
    with (
        tenet.reference() if path == "reference" else contextlib.nullcontext()
    ):
        getattr(comparison, method)(record)
    return comparison.errors


def compare_all(
    data: Record, path: str = "numpy"
) -> tuple[dict[tuple[str, str], list[float]], list[str]]:
    """Differences by (symmetry, fact), and a line for each mismatch."""
    errors, mismatches = defaultdict(list), []
    for label, name, method, record in cases_of(data):
        if path == "jax":  # thousands of programs would exhaust the memory
            importlib.import_module("jax").clear_caches()
        try:
            found = compare(name, method, record, path)
        except Exception as error:  # one bad case must not hide the others
            mismatches.append(f"{label}: {error!r}")
            continue
        for fact, gaps in found.items():
            errors[name, fact] += gaps
            if max(gaps) > TOLERANCE:
                mismatches.append(f"{label}: {fact} is off by {max(gaps):.2g}")
    if not errors and not mismatches:
        mismatches.append("the file holds no cases")
    return errors, mismatches
