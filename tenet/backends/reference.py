# Exported from notebooks/2_blocks/08_reference.py
"""The plainest backend: a loop over the blocks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager

import numpy as np
import scipy.linalg

from tenet.backends.protocol import Backend, Factorization, Kernel, Ranks
from tenet.backends.registry import using
from tenet.blocks.packing import Array, Matrix, Packing
from tenet.blocks.plans import Plan
from tenet.dense import powers
from tenet.dense.exponential import expm


def _join(backend: Backend, matrices: Iterable[Array]) -> Array:
    """The buffer that holds these matrices, end to end."""
    xp = backend.xp
    return xp.concat([xp.reshape(a, (-1,)) for a in matrices])


class BlockFactors(Factorization):
    """A list with ``u, s, vh``, or with ``v, w``, for each block."""

    def __init__(
        self, backend: Backend, blocks: Sequence[Sequence[Array]]
    ) -> None:
        """Keep the factors, which are arrays of the `backend`."""
        self.backend, self.blocks = backend, blocks

    def values(self) -> list[Matrix]:
        """The second factor of each block."""
        return [self.backend.to_host(block[1]) for block in self.blocks]

    def leading(self, block: Sequence[Array], rank: int) -> list[Array]:
        """One block's factors, for its `rank` values of largest magnitude."""
        xp = self.backend.xp
        kept = xp.argsort(-abs(block[1]), stable=True)[:rank]
        axes = 1, 0, 0  # columns of u, entries of s, and rows of vh if any
        return [xp.take(x, kept, axis=axis) for x, axis in zip(block, axes)]

    def factors(self, ranks: Ranks | None) -> list[Array]:
        """Cut each block, and join each factor into a buffer."""
        blocks = self.blocks
        if ranks is not None:
            blocks = [self.leading(*pair) for pair in zip(blocks, ranks)]
        return [_join(self.backend, factor) for factor in zip(*blocks)]


class LoopBackend(Backend):
    """Every kernel as a loop over the blocks, for any array library.

    For a backend of your own, derive from this class. Give it a `name`, an
    `xp` and an `owns`, and `register` an instance.
    """

    # One matrix.

    def qr_of(self, a: Array, complete: bool = False) -> Sequence[Array]:
        """``q, r`` of one matrix."""
        mode = "complete" if complete else "reduced"
        return tuple(self.xp.linalg.qr(a, mode=mode))

    def svd_of(self, a: Array) -> Sequence[Array]:
        """``u, s, vh`` of one matrix."""
        return tuple(self.xp.linalg.svd(a, full_matrices=False))

    def eigh_of(self, a: Array) -> Sequence[Array]:
        """``w, v`` of one Hermitian matrix."""
        return tuple(self.xp.linalg.eigh(a))

    # All the blocks of a buffer.

    def blockwise(
        self,
        kernel: Kernel,
        flats: tuple[Array, ...],
        packings: tuple[Packing, ...],
        *options: object,
    ) -> list[Array]:
        """Call the kernel on the first blocks, then the second, and so on."""
        blocks = zip(*map(self.split, flats, packings))
        results = [kernel(self, *matrices, *options) for matrices in blocks]
        return [_join(self, result) for result in zip(*results)]

    def svd(self, flat: Array, packing: Packing) -> Factorization:
        """The SVD of each block."""
        blocks = [self.svd_of(a) for a in self.split(flat, packing)]
        return BlockFactors(self, blocks)

    def eigh(self, flat: Array, packing: Packing) -> Factorization:
        """The eigendecomposition of each block."""
        blocks = [self.eigh_of(a) for a in self.split(flat, packing)]
        return BlockFactors(self, [(v, w) for w, v in blocks])  # values second

    def matmul(self, a: Array, b: Array, packings: Sequence[Packing]) -> Array:
        """Each block of `a` times its partner in `b`."""
        pairs = zip(self.split(a, packings[0]), self.split(b, packings[1]))
        return _join(self, [left @ right for left, right in pairs])

    def adjoint(self, flat: Array, packing: Packing) -> Array:
        """Each block, conjugated and transposed."""
        blocks = self.split(flat, packing)
        return _join(self, [self.xp.conj(a).T for a in blocks])

    def dot(self, a: Array, b: Array) -> Array:
        """The sum of the products."""
        with np.errstate(all="ignore"):
            return self.xp.sum(self.xp.conj(a) * b)

    def norm(self, flat: Array) -> Array:
        """The root of the sum of squares, scaled so as not to overflow."""
        xp, sizes = self.xp, abs(flat)
        if not (flat.size and 0 < (largest := xp.max(sizes)) < np.inf):
            return xp.sum(sizes)  # which is 0, NaN or infinite
        with np.errstate(over="ignore"):
            return largest * xp.sqrt(xp.sum((sizes / largest) ** 2))

    # On the host, since the standard has nothing for these.

    def expm(self, flat: Array, packing: Packing) -> Array:
        """The exponential of each block."""
        blocks = [expm(a) for a in packing.split(self.to_host(flat))]
        return self.asarray(np.concatenate(blocks, axis=None), flat)

    def power(
        self, flat: Array, packing: Packing, exponent: float | None
    ) -> Array:
        """A power or the logarithm of each block."""
        norm, host = float(self.norm(flat)), _REFERENCE
        blocks = [
            powers.power(a, exponent, norm, host.eigh_of, host.svd_of)
            for a in packing.split(self.to_host(flat))
        ]
        return self.asarray(np.concatenate(blocks, axis=None), flat)

    def move(self, flat: Array, plan: Plan) -> Array:
        """Add a multiple of a source box to a target box, for each link."""
        links, source = plan.mixing, self.to_host(flat)
        target = np.zeros(plan.target.size, links.result_type(source.dtype))
        old_boxes = plan.source.views(source)
        new_boxes = plan.target.views(target)
        for i, j, weight in zip(links.sources, links.targets, links.weights):
            new_boxes[j] += weight * old_boxes[i]
        return self.asarray(target, flat)


class ReferenceBackend(LoopBackend):
    """The loops on NumPy: the backend inside `tenet.reference`."""

    name, xp = "numpy", np  # it stands in for the backend of that name

    def owns(self, array: object) -> bool:
        """Whether it is a NumPy array."""
        return isinstance(array, np.ndarray)

    def svd_of(self, a: Array) -> Sequence[Array]:
        """``u, s, vh`` of one matrix, by QR iteration."""
        return tuple(scipy.linalg.svd(a, False, lapack_driver="gesvd"))

    def eigh_of(self, a: Array) -> Sequence[Array]:
        """``w, v`` of one Hermitian matrix, by QR iteration."""
        return tuple(scipy.linalg.eigh(a, driver="ev"))


_REFERENCE = ReferenceBackend()


def reference() -> AbstractContextManager[None]:
    """Inside ``with tenet.reference():``, NumPy tensors take the plain path.

    That is a loop over the blocks, which is slow, and easy to read and to
    trust. Its results agree with the default ones to rounding, up to the
    signs and phases of factors. It holds for the calling thread only. A
    tensor that is stored by its diagonal needs no loop, on either path.

    Examples
    --------
    >>> v = GradedSpace.new(U1, {0: 2, 1: 1})
    >>> t = SymmetricTensor.random([Leg(v, OUT), Leg(v, IN)], seed=0)
    >>> with tenet.reference():
    ...     s = tenet.linalg.svdvals(t)
    >>> tenet.allclose(s, tenet.linalg.svdvals(t))
    True
    """
    return using(_REFERENCE)
