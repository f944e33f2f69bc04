# Exported from notebooks/5_decompositions/08_truncation.py
"""The functions of tenet.linalg as methods of a tensor."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import tenet
from tenet.cache import cached
from tenet.tensor import SymmetricTensor


class MapView:
    """A tensor seen as a map; ``view.f(...)`` is ``tenet.linalg.f(t, ...)``.

    Examples
    --------
    >>> u, s, vh = tenet.identity(GradedSpace.new(U1, {0: 2})).as_map().svd()
    >>> s.shape
    (2, 2)
    """

    def __init__(self, tensor: SymmetricTensor) -> None:
        """View a tensor on its own partition."""
        self.tensor = tensor
        self.codomain, self.domain = tensor.codomain, tensor.domain

    def __getattr__(self, name: str) -> Any:
        """The function of that name, bound to the tensor."""
        if name not in tenet.linalg.__all__:
            raise AttributeError(f"tenet.linalg has no function {name!r}")
        function = getattr(tenet.linalg, name)
        axes = (None,) if _takes_axes(function) else ()
        return functools.partial(function, self.tensor, *axes)

    def __repr__(self) -> str:
        """The two sides."""
        return f"MapView(codomain={self.codomain}, domain={self.domain})"

    def __dir__(self) -> list[str]:
        """The attributes and the functions, for completion."""
        return [*vars(self), *filter(str.islower, tenet.linalg.__all__)]


@cached()
def _takes_axes(function: Callable[..., object]) -> bool:
    """Whether the second argument is a partition."""
    return list(inspect.signature(function).parameters)[1:2] == ["axes"]
