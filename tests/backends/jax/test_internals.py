"""The private parts of JAX that tenet relies on, one at a time."""

import ast
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import tenet
from tenet.backends.jax import internals
from tenet.backends.jax.internals import Lowering, define_primitive

X = np.arange(8.0)
PLAIN = Lowering(devices=1, in_shard_map=False, exported=False, cached=False)
SPLIT = PartitionSpec("x")


def mesh():
    return Mesh(np.array(jax.devices()[:4]), ("x",))


def identity(**parts):
    return define_primitive("identity", lambda x: [x], lambda x: [x], **parts)


def lowerings(lower):
    """What a primitive is told while ``lower(function)`` runs."""
    told = []

    def on_cpu(lowering, _):
        told.append(lowering)
        return lambda x: [x]

    primitive = identity(types=lambda x: [x], on_cpu=on_cpu)
    lower(lambda x: primitive(x)[0])
    return set(told)


def test_lowering_for_one_device():
    found = lowerings(lambda f: jax.jit(f).lower(X))
    assert found == {PLAIN}, "JAX describes a plain program differently"


def test_lowering_for_several_devices():
    x = jax.device_put(X, NamedSharding(mesh(), SPLIT))
    found = lowerings(lambda f: jax.jit(f).lower(x))
    assert found == {PLAIN._replace(devices=4)}, "num_devices has changed"


def test_lowering_inside_shard_map():
    def lower(f):
        f = jax.shard_map(f, mesh=mesh(), in_specs=SPLIT, out_specs=SPLIT)
        jax.jit(f).lower(X)

    expected = PLAIN._replace(in_shard_map=True)
    assert lowerings(lower) == {expected}, "SPMDAxisContext has changed"


def test_lowering_for_export():
    found = lowerings(lambda f: export.export(jax.jit(f))(X))
    assert found == {PLAIN._replace(exported=True)}, "for_export has changed"


def test_lowering_for_the_compilation_cache(tmp_path):
    jax.config.update("jax_compilation_cache_dir", str(tmp_path))
    try:
        found = lowerings(lambda f: jax.jit(f).lower(X))
    finally:
        jax.config.update("jax_compilation_cache_dir", None)
    assert found == {PLAIN._replace(cached=True)}, "the setting has changed"


def test_only_a_cpu_gets_the_choice():
    def lower(f):
        jax.jit(f).trace(X).lower(lowering_platforms=("cuda",))

    assert not lowerings(lower), "rules for one platform have changed"


def test_a_callback_fills_results_of_another_type():
    def fill(x, results):
        results[0][...] = x[:3]

    def types(x):
        return [internals.resized(x, 3, np.dtype("float32"))]

    primitive = identity(
        types=types,
        on_cpu=lambda _, x: internals.python_callback(fill, types(x)),
    )
    (found,) = jax.jit(primitive)(X)
    assert found.dtype == np.float32, "ShapedArray.update has changed"
    assert found.tolist() == [0, 1, 2], "buffer_callback has changed"


def test_tracers_are_recognised():
    found = []
    for transform in jax.jit, jax.grad, jax.vmap:
        transform(lambda x: found.append(internals.is_tracer(x)) or x.sum())(X)
    assert found == [True] * 3, "jax.core.Tracer has changed"
    assert not any(map(internals.is_tracer, [X, jnp.asarray(X)]))


def test_rules_get_symbolic_zeros_unknowns_and_a_leading_axis():
    told = {}

    def jvp(primals, tangents):
        told["zero"] = list(map(internals.is_zero, tangents))
        told["filled"] = internals.fill_zeros(tangents)[0].shape
        return product(*primals), product(primals[0], tangents[1])

    def transpose(cotangents, args):
        told["unknown"] = list(map(internals.is_unknown, args))
        told["filled unknown"] = internals.fill_zeros(args)[1].shape
        return [None, *product(args[0], *cotangents)]

    def batch(a, b):
        told["batch"] = a.shape, b.shape
        return product(a, b)

    product = define_primitive(
        "product", lambda a, b: [a * b], batch, jvp=jvp, transpose=transpose
    )
    gradient = jax.grad(lambda b: product(X, b)[0].sum())(X)
    (mapped,) = jax.vmap(product, (None, 1))(X, np.ones((8, 2)))
    assert told == {
        "zero": [True, False],
        "filled": (8,),
        "unknown": [False, True],
        "filled unknown": (8,),
        "batch": ((2, 8), (2, 8)),
    }, "jax.interpreters calls its rules differently"
    assert np.array_equal(gradient, X) and np.array_equal(mapped, [X, X])


PRIVATE = re.compile(
    r"\bjax\.(_src|core|experimental|extend|interpreters|config\.values)\b"
    r"|\.(aval|avals_in|avals_out|out_avals|axis_context|module_context"
    r"|lowering_parameters)$"
    r"|\.update\(.*\b(shape|dtype)="
)


def private_uses(source):
    """The imports, attributes and calls that reach into JAX."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [x.name for x in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [f"{node.module}.{x.name}" for x in node.names]
        elif isinstance(node, ast.Attribute | ast.Call):
            names.append(ast.unparse(node))
    return list(filter(PRIVATE.search, names))


@pytest.mark.parametrize(
    "line",
    [
        "import jax.extend.core",
        "from jax import core",
        "from jax.interpreters import ad",
        "isinstance(x, jax.core.Tracer)",
        "jax.config.values['name']",
        "context.module_context",
        "x.update(shape=())",
    ],
)
def test_the_search_finds_private_uses(line):
    assert private_uses(line)


def test_no_other_module_reaches_into_jax():
    found = {
        path.name: uses
        for path in Path(tenet.__file__).parent.rglob("*.py")
        if (uses := private_uses(path.read_text("utf-8")))
    }
    assert found.pop("internals.py")
    assert not found, "move these to tenet.backends.jax.internals"
