"""The package as a user meets it: built, installed and imported."""

import os
import pydoc
import re
import subprocess
import sys

import pytest

import tenet
from tests.examples import ROOT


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


def test_help_does_not_replace_a_function_by_its_module():
    svd = tenet.linalg.svd
    assert "fix_phases" in pydoc.render_doc("tenet.linalg.svd")
    assert tenet.linalg.svd is svd
