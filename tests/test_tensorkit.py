import copy
import gzip
import json
import subprocess
import sys

import pytest

from book.validation.compare import TOLERANCE, cases_of, compare
from book.validation.records import read
from tests.examples import ROOT
from tests.installed import HAS_JAX

DATA = read()
CASES = list(cases_of(DATA))


@pytest.mark.parametrize("case", CASES, ids=[case[0] for case in CASES])
@pytest.mark.parametrize("path", ["reference", "numpy"])
def test_agrees(path, case):
    errors = compare(*case[1:], path)
    assert errors
    assert {k: max(v) for k, v in errors.items() if max(v) > TOLERANCE} == {}


def test_no_case_is_left_out():
    keys = "dense_cases", "tree_cases", "traces", "networks", "symbols"
    assert len(CASES) == sum(len(DATA[key]) for key in keys) > 0


@pytest.mark.parametrize("error", [0, 1e-8])
def test_validate_exit_status(tmp_path, error):
    case = copy.deepcopy(DATA["dense_cases"][40])
    case["partitions"][-1]["blocks"][0]["singular_values"][0] += error
    path = tmp_path / "other.json.gz"
    path.write_bytes(
        gzip.compress(json.dumps({"dense_cases": [case]}).encode())
    )
    paths = (
        ["reference", "numpy", "jax"] if HAS_JAX else ["reference", "numpy"]
    )
    options = [] if HAS_JAX else ["--paths", *paths]
    done = subprocess.run(
        [sys.executable, "-m", "book.validation", path, *options],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == bool(error)
    assert ("MISMATCH" in done.stdout) == bool(error)
    assert done.stdout.splitlines()[1].split()[2:] == paths
    for name in paths:
        assert (f"MISMATCH on {name}," in done.stdout) == bool(error)
