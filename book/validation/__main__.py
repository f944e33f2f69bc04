"""`make validate`: exit with 1 unless the given file agrees with tenet."""

import argparse
import importlib
import sys

from book.validation.compare import PATHS
from book.validation.records import read
from book.validation.report import report
from tenet.extras import require

parser = argparse.ArgumentParser(prog="python -m book.validation")
parser.add_argument("file")
parser.add_argument(
    "--paths", nargs="+", choices=PATHS, help="compare only on these paths"
)
parser.add_argument(
    "--jax",
    action="store_true",
    help="take the jax path, and compile every kernel; this is slow",
)
options = parser.parse_args()
chosen = (options.paths or []) + (["jax"] if options.jax else [])
paths = [path for path in PATHS if path in chosen or not chosen]
try:
    data = read(options.file)
except (OSError, EOFError, ValueError) as error:
    sys.exit(f"cannot read {options.file}: {error}")
if "jax" in paths:
    try:
        jax = require("jax", "The jax path", extra="jax")
    except ModuleNotFoundError as error:
        sys.exit(f"{error}. Or leave it out: --paths reference numpy")
    jax.config.update("jax_enable_x64", True)
if options.jax:
    backend = importlib.import_module("tenet.backends.jax.backend")
    backend.on_cpu = lambda _: False  # or NumPy would do the work
sys.exit(0 if report(data, paths) else 1)
