import copy
import gzip
import json
import subprocess
import sys

import pytest

from tests.tensorkit.compare import TOLERANCE, cases_of, compare
from tests.tensorkit.records import REFERENCE, read

DATA = read()
CASES = list(cases_of(DATA))


@pytest.mark.parametrize("case", CASES, ids=[case[0] for case in CASES])
def test_agrees(case):
    errors = compare(*case[1:])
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
    done = subprocess.run(
        [sys.executable, "-m", "tests.tensorkit", path],
        cwd=REFERENCE.parents[3],
        capture_output=True,
        text=True,
    )
    assert done.returncode == bool(error)
    assert ("MISMATCH" in done.stdout) == bool(error)
