"""The package as a user meets it: built, installed and imported."""

import ast
import importlib.util
import os
import pkgutil
import re
import subprocess
import sys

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
MAY_IMPORT_TENET = {
    "tenet.tensor": "its convenience methods call the operations",
    "tenet.ops.linalg.selection": "its HTML repr is in tenet.display",
    "tenet.ops.linalg.map_view": "its methods call every decomposition",
}
JAX = "jax", "tenet.backends.jax"
BEHIND_THE_SEAM = *JAX, "tenet.backends.numpy", "tenet.backends.reference"
MAY_IMPORT_JAX = "tenet.pytree", "tenet.ad"
SUBMODULES = {x.name for x in pkgutil.iter_modules([str(ROOT / "tenet")])}


def run(*arguments, **options):
    done = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_import_is_light():
    heavy = {"jax", "matplotlib", "quimb"}
    code = f"import sys, tenet.linalg; print({heavy} & set(sys.modules))"
    assert run("-c", code) == "set()\n"


@pytest.mark.parametrize("page", ["README.md"])
def test_examples_in_the_manual_run(page, tmp_path):
    blocks = re.findall(
        r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S
    )
    assert blocks
    run("-c", "\n".join(blocks), cwd=tmp_path)


def make(*arguments):
    """Run make in the clone, without the options of a make that runs us."""
    return subprocess.run(
        ["make", *arguments],
        cwd=ROOT,
        env=os.environ | {"MAKEFLAGS": ""},
        capture_output=True,
        text=True,
    )


def old_python(path):
    """Put a program at `path` that runs `-c CODE` as Python 3.10 would."""
    path.parent.mkdir(parents=True, exist_ok=True)
    pretend = "import sys; sys.version_info = 3, 10, 13"
    path.write_text(f'#!/bin/sh\nexec "{sys.executable}" -c "{pretend}; $2"\n')
    path.chmod(0o755)
    return path


def test_make_refuses_an_old_python_before_it_makes_anything(tmp_path):
    venv, python = tmp_path / "venv", old_python(tmp_path / "python")
    done = make(f"VENV={venv}", f"PYTHON={python}")
    assert done.returncode and "make PYTHON=" in done.stderr
    assert not venv.exists()


def test_make_tells_how_to_replace_an_old_venv(tmp_path):
    old_python(tmp_path / "bin/python")
    (tmp_path / "pyvenv.cfg").touch()
    done = make(f"VENV={tmp_path}")
    assert done.returncode and f"rm -rf {tmp_path}" in done.stderr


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


def violations(module, source):
    """A line for each forbidden import. A package is `name.__init__` here."""
    if module == "tenet.__init__":
        return []
    found = []
    for name in imports_of(module, source):
        if name == "tenet":
            if module not in MAY_IMPORT_TENET:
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
    for path in sorted((ROOT / "tenet").rglob("*.py")):
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts)
        source = path.read_text("utf-8")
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
        ("tensor", "import tenet"),
        ("ad", "import jax\nfrom tenet.backends.jax import rules"),
        ("__init__", "from tenet.backends.reference import reference"),
    ],
)
def test_a_permitted_import_passes(module, source):
    assert violations(f"tenet.{module}", source) == []


def test_the_suite_is_collected_without_jax(tmp_path):
    (tmp_path / "jax.py").write_text("raise ModuleNotFoundError(name='jax')")
    paths = filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")])
    found = run(
        *["-m", "pytest", "--collect-only", "-q", "-p", "no:cacheprovider"],
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
    )
    assert "tests/backends/numpy/" in found and "[reference" in found
    assert not re.search(r"backends[./]jax/|[\[-](jax|jit)\b", found)


def test_chapters_import_only_from_earlier_ones():
    chapters = sorted(ROOT.glob("notebooks/*/*.py"))
    exported = set()
    for chapter in chapters:
        text = chapter.read_text("utf-8")
        used = set(re.findall(r"^from (tenet\.\S+) import", text, re.M))
        modules = {
            m for m in used if (ROOT / (m.replace(".", "/") + ".py")).exists()
        }
        assert modules <= exported, chapter
        exported |= set(re.findall(r'module="(.*?)"', text))
