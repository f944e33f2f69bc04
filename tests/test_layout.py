"""The architecture that book/contributing.md describes."""

import ast
import importlib.util
import pkgutil
import re

import pytest

from tests.examples import ROOT

# Each layer may import from itself and from those before it. A module belongs
# to the longest name that it starts with, and else to a last, top layer.
LAYERS = [
    ["arguments", "cache", "errors", "limits", "extras"],
    ["dense", "tiny"],
    ["blocks", "blocks.packing", "blocks.plans", "blocks.stacks"],
    ["backends"],
    ["blocks.storage", "blocks.sorting"],
    ["symmetry"],
    ["structure"],
    ["tensor"],
    ["ops"],
    ["ops.linalg"],
]
# A method may forward to a later layer, as `tenet.<name>`. These are all.
FORWARDS = {
    "tenet.tensor": {
        *("compose", "from_blocks", "from_dense", "to_dense", "transpose"),
        *("display", "linalg", "ops"),
    },
    "tenet.ops.linalg.map_view": {"linalg"},
    "tenet.ops.linalg.selection": {"display"},
    "tenet.pytree": {"storage"},
    "tenet.structure.legs": {"display"},
    "tenet.structure.spaces": {"display"},
    "tenet.symmetry.protocol": {"symmetry"},
}
JAX = "jax", "tenet.backends.jax"
BEHIND_THE_SEAM = *JAX, "tenet.backends.numpy", "tenet.backends.reference"
MAY_IMPORT_JAX = "tenet.pytree", "tenet.ad"
SUBMODULES = {x.name for x in pkgutil.iter_modules([str(ROOT / "tenet")])}


SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path.read_text(
        "utf-8"
    )
    for path in sorted((ROOT / "tenet").rglob("*.py"))
}
CHAPTERS = {
    x: x.read_text("utf-8") for x in sorted(ROOT.glob("notebooks/*/*.py"))
}


def within(module, *packages):
    return any(f"{module}.".startswith(f"{x}.") for x in packages)


def layer_of(module):
    found = [
        (len(name), i)
        for i, layer in enumerate(LAYERS)
        for name in layer
        if within(module, f"tenet.{name}")
    ]
    return max(found)[1] if found else len(LAYERS)


def imported_by_call(call, package):
    """The module that `import_module` is given as a literal, if it is."""
    function = ast.unparse(call.func).rpartition(".")[2]
    names = call.args[:1] + [x.value for x in call.keywords if x.arg == "name"]
    if function == "import_module":
        for name in names:
            if isinstance(name, ast.Constant):
                yield importlib.util.resolve_name(name.value, package)


def imports_of(module, source):
    """The full name of everything that the source imports, anywhere."""
    package = module.rpartition(".")[0]
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            relative = "." * node.level + (node.module or "")
            origin = importlib.util.resolve_name(relative, package)
            for alias in node.names:
                bare = origin == "tenet" and alias.name not in SUBMODULES
                yield "tenet" if bare else f"{origin}.{alias.name}"
        elif isinstance(node, ast.Call):
            yield from imported_by_call(node, package)


def forwards_of(source):
    """The names that the source takes from the package `tenet` itself."""
    found = set()
    for node in ast.walk(ast.parse(source)):
        if (
            isinstance(node, ast.Attribute)
            and ast.unparse(node.value) == "tenet"
        ):
            found.add(node.attr)
        elif isinstance(node, ast.ImportFrom) and node.module == "tenet":
            found.update({alias.name for alias in node.names} - SUBMODULES)
    return found


def violations(module, source):
    """A line for each forbidden import. A package is `name.__init__` here."""
    if module == "tenet.__init__":
        return []
    found = []
    for name in imports_of(module, source):
        if name == "tenet":
            if (
                not forwards_of(source) <= FORWARDS.get(module, set())
                or module not in FORWARDS
            ):
                found.append(f"{module} imports all of tenet")
        elif within(name, "tenet") and layer_of(name) > layer_of(module):
            found.append(f"{module} imports {name}, from a later layer")
        elif within(name, *BEHIND_THE_SEAM) and not (
            within(module, "tenet.backends")
            or (within(module, *MAY_IMPORT_JAX) and within(name, *JAX))
        ):
            found.append(f"{module} imports {name}, from behind the seam")
    return found


def test_layers_import_only_from_above():
    found, checked = [], 0
    for module, source in SOURCES.items():
        found += violations(module, source)
        checked += sum(within(x, "tenet") for x in imports_of(module, source))
    assert not found, "\n".join(found)
    assert checked > 100


@pytest.mark.parametrize(
    ("module", "source", "cause"),
    [
        ("cache", "from tenet.dense import mgs", "later layer"),
        ("dense.x", "import tenet.backends.protocol as p", "later layer"),
        ("dense.x", "from tenet import symmetry", "later layer"),
        ("dense.x", "def f():\n    import tenet.tensor", "later layer"),
        ("dense.x", "from ..structure import legs", "later layer"),
        ("dense.__init__", "from .. import ops", "later layer"),
        ("blocks.plans", "from tenet.blocks import storage", "later layer"),
        ("backends.x", "from tenet.blocks.sorting import f", "later layer"),
        ("ops.x", "from tenet.ops import linalg", "later layer"),
        ("ops.linalg.x", "from tenet.display import f", "later layer"),
        ("tensor", "importlib.import_module('tenet.ad')", "later layer"),
        ("tensor", "import_module(name='tenet.ops')", "later layer"),
        ("structure.x", "import tenet", "all of tenet"),
        ("structure.x", "from tenet import norm", "all of tenet"),
        ("structure.legs", "import tenet\ntenet.norm", "all of tenet"),
        ("plot.x", "importlib.import_module('tenet')", "all of tenet"),
        ("ops.x", "from tenet.backends.numpy.svd import f", "seam"),
        ("ops.x", "from tenet.backends import reference", "seam"),
        ("ops.x", "import tenet.backends.jax.backend", "seam"),
        ("tensor", "import jax.numpy as jnp", "seam"),
        ("display", "def f():\n    from jax import lax", "seam"),
        ("dense.x", "importlib.import_module('jax')", "seam"),
        ("ad", "from tenet.backends import numpy", "seam"),
        ("pytree", "import tenet.backends.reference", "seam"),
    ],
)
def test_a_planted_violation_is_caught(module, source, cause):
    (found,) = violations(f"tenet.{module}", source)
    assert cause in found


@pytest.mark.parametrize(
    ("module", "source"),
    [
        ("dense.x", "import numpy\nfrom tenet import limits, tiny"),
        ("blocks.storage", "from tenet.backends.protocol import Backend"),
        ("backends.jax.x", "import jax\nfrom ..numpy import svd"),
        ("ops.linalg.x", "from tenet.ops import moves\nfrom . import svd"),
        ("tensor", "import tenet\ntenet.compose"),
        ("ad", "import jax\nfrom tenet.backends.jax import rules"),
        ("__init__", "from tenet.backends.reference import reference"),
    ],
)
def test_a_permitted_import_passes(module, source):
    assert violations(f"tenet.{module}", source) == []


def nodes_of(kind):
    """Every syntax node of this kind in the package, with its module."""
    for module, source in SOURCES.items():
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, kind):
                yield module, node


def test_every_function_and_class_has_a_docstring():
    definitions = list(nodes_of(ast.FunctionDef | ast.ClassDef))
    assert len(definitions) > 500
    assert [
        (m, x.name) for m, x in definitions if not ast.get_docstring(x)
    ] == []


def test_a_private_name_stays_in_its_module():
    found = [
        (module, alias.name)
        for module, node in nodes_of(ast.ImportFrom)
        for alias in node.names
        if alias.name.startswith("_")
    ]
    assert found == []


def test_every_cache_is_in_the_registry():
    pattern = re.compile(r"lru_cache|functools\.cache\b|functools import")
    assert [x for x, text in SOURCES.items() if pattern.search(text)] == [
        "tenet.cache"
    ]


def test_nothing_above_the_seam_asks_for_a_library():
    for module, node in nodes_of(ast.Compare | ast.Call):
        if (
            layer_of(module) > layer_of("tenet.backends")
            and module != "tenet.__init__"
        ):
            parts = ast.iter_child_nodes(node)
            named = {x.value for x in parts if isinstance(x, ast.Constant)}
            assert not named & {"numpy", "jax"}, (module, ast.unparse(node))


def exports_of(text):
    return re.findall(r'module="(.*?)"', text)


def test_a_chapter_is_named_after_what_it_exports():
    for chapter, text in CHAPTERS.items():
        names = {x for module in exports_of(text) for x in module.split(".")}
        assert not names or chapter.stem[3:] in names, chapter


def test_chapters_import_only_from_earlier_ones():
    exported = {"tenet.cache"}  # which changes no result, and may be skipped
    for chapter, text in CHAPTERS.items():
        used = set(re.findall(r"^from (tenet\.\S+) import", text, re.M))
        assert used & SOURCES.keys() <= exported, chapter
        exported.update(exports_of(text))
