"""Threads, forks, interrupts and memory, each in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).with_name("long_runs.py")


@pytest.mark.parametrize(
    "scenario",
    [
        "threads",
        "other_thread",
        "compiled_batches",
        "subnormals",
        "fork",
        "interrupt",
        "one_thread",
        "caches",
    ],
)
def test_scenario(scenario):
    done = subprocess.run(
        [sys.executable, SCRIPT, scenario],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "2"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.stdout.endswith(f"{scenario}: passed\n"), done.stderr
