"""`make validate`: exit with 1 unless the given file agrees with tenet."""

import argparse
import sys

from tests.tensorkit.records import read
from tests.tensorkit.report import report

parser = argparse.ArgumentParser()
parser.add_argument("file")
parser.add_argument(
    "--jax", action="store_true", help="compile every kernel; this is slow"
)
options = parser.parse_args()
try:
    data = read(options.file)
except (OSError, EOFError, ValueError) as error:
    sys.exit(f"cannot read {options.file}: {error}")
if options.jax:
    import jax

    from tenet.backends.jax import backend as jax_backend

    jax.config.update("jax_enable_x64", True)
    jax_backend.at_hand = lambda _: False  # or NumPy would do the work
sys.exit(0 if report(data, "jax" if options.jax else "numpy") else 1)
