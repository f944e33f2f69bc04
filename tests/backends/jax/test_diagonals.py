"""Stored diagonals of concrete JAX arrays, also closed over inside jit."""

import jax
import numpy as np
import pytest

import tenet
from tenet import linalg
from tests.diagonals import (
    CHEAP,
    ENTRIES,
    check_both_storages,
    check_cost,
    large_s,
)
from tests.operations import (
    GAUGE_FIXED,
    GAUGE_FREE,
    SPACES,
    applied,
    stored_diagonal,
    thin,
)

ORDER = 1000
# These apply JAX's own functions to the entries. Inside jit that makes them
# traced, and a traced tensor is stored in full.
TRACING = {"funm", "normalize", "astype_real", "pickle", "deepcopy"}


def test_both_storages_agree():
    t = stored_diagonal(SPACES["fermions"], ENTRIES["negative"], float)
    operations = GAUGE_FREE | GAUGE_FIXED
    check_both_storages(t.to_backend("jax"), True, operations)


def largest_array(jaxpr):
    """The most entries in any value of a program, or of those inside it."""
    sizes = [x.aval.size for x in (*jaxpr.constvars, *jaxpr.invars)]
    for equation in jaxpr.eqns:
        sizes += [x.aval.size for x in equation.outvars]
        inner = [getattr(x, "jaxpr", x) for x in equation.params.values()]
        sizes += [largest_array(x) for x in inner if hasattr(x, "eqns")]
    return max(sizes, default=0)


@pytest.mark.parametrize("name", CHEAP)
def test_a_diagonal_costs_only_its_diagonal(name):
    """On the CPU, NumPy makes the full blocks, so tracemalloc sees them."""
    check_cost(CHEAP[name], "jax", [ORDER])


@pytest.mark.parametrize("name", [x for x in CHEAP if x not in TRACING])
def test_also_if_it_is_closed_over(name):
    def traced(s):
        def program():
            CHEAP[name](s)

        assert largest_array(jax.make_jaxpr(program)().jaxpr) <= 4 * ORDER

    check_cost(traced, "jax", [ORDER])


def test_a_closed_over_diagonal_scales_a_traced_tensor():
    s = large_s(ORDER, "jax")
    x = thin(s)

    def function(x):
        y = linalg.lstsq(2 * s, linalg.solve(-linalg.sqrtm(s), x))
        return applied(s, y) / tenet.norm(s)

    assert largest_array(jax.make_jaxpr(function)(x).jaxpr) <= 4 * ORDER
    values = np.linspace(2, 1, 2 * ORDER)
    size = np.sqrt(np.repeat([1, 2], ORDER) @ values**2)
    expected = np.asarray(x.data) / (-2 * np.sqrt(values) * size)
    np.testing.assert_allclose(jax.jit(function)(x).data, expected, 1e-13)
