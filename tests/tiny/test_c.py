"""Compile the C folder as a firmware engineer would, and run its tests."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
FOLDER = HERE.parents[1] / "tenet/tiny/c"
SOURCE = FOLDER / "tiny_decomp.c"
CC = [
    *shlex.split(os.environ.get("CC", "cc")),
    *("-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-I", FOLDER),
]
STRICT = ["-Wconversion", "-Wdouble-promotion", "-Wshadow", "-Wvla"]
SANITIZE = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def run(*command):
    # The leak checker needs ptrace, which containers often deny.
    env = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}
    done = subprocess.run(command, capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("lanes", [1, 4, 8])
def test_checks_under_sanitizers(lanes, tmp_path):
    program = tmp_path / "checks"
    flags = ["-O1", *SANITIZE, f"-DTINY_MAX_LANES={lanes}", "-o", program]
    run(*CC, *flags, SOURCE, HERE / "checks.c", "-lm")
    assert run(program).endswith(" checks, 0 failed\n")


def test_the_example_with_an_optimised_strict_build(tmp_path):
    kernels, program = tmp_path / "kernels.o", tmp_path / "example"
    run(*CC, *STRICT, "-O2", "-c", SOURCE, "-o", kernels)
    run(*CC, HERE / "example.c", kernels, "-lm", "-o", program)
    assert run(program) == "5.000 3.000 1.000\n"


MACROS = """
typedef int tiny_error_t;
#define TINY_OK (0)
#define TINY_ERR_MATH_INVALID_LENGTH (0x70000 + 1)
#define TINY_ERR_MATH_INVALID_PARAM (0x70000 + 2)
#define TINY_ERR_MATH_NULL_POINTER (0x70000 + 7)
"""
ENUM = """
typedef int tiny_error_t;
enum {
    TINY_OK, TINY_ERR_MATH_INVALID_LENGTH = 0x70001,
    TINY_ERR_MATH_INVALID_PARAM, TINY_ERR_MATH_NULL_POINTER = 0x70007
};
"""


@pytest.mark.parametrize(
    ("codes", "flag"),
    [(MACROS, "-includecodes.h"), (ENUM, '-DTINY_ERROR_HEADER="codes.h"')],
    ids=["macros", "enum"],
)
def test_firmware_supplies_its_own_codes(codes, flag, tmp_path):
    (tmp_path / "codes.h").write_text(codes)
    run(*CC, "-I", tmp_path, flag, "-fsyntax-only", SOURCE)
