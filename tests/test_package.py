"""The package as a user meets it: built, installed and imported."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = [
    "dense|tiny",
    "symmetry",
    "structure",
    "tensor",
    "ops(?!.linalg)",
    "ops",
]


def run(*arguments, **options):
    done = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stderr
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


def layer_of(module):
    found = [
        i for i, x in enumerate(LAYERS) if re.match(rf"tenet\.({x})\b", module)
    ]
    return found[0] if found else None


def test_layers_import_only_from_above():
    checked = 0
    for path in (ROOT / "tenet").rglob("*.py"):
        own = layer_of(".".join(path.relative_to(ROOT).with_suffix("").parts))
        for module in re.findall(
            r"^from (tenet\S*)", path.read_text("utf-8"), re.M
        ):
            if own is not None and layer_of(module) is not None:
                assert layer_of(module) <= own, (path, module)
                checked += 1
    assert checked > 100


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
