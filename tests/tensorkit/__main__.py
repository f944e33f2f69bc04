"""`make validate`: exit with 1 unless the given file agrees with tenet."""

import sys

from tests.tensorkit.records import read
from tests.tensorkit.report import report

try:
    data = read(sys.argv[1])
except (OSError, EOFError, ValueError) as error:
    sys.exit(f"cannot read {sys.argv[1]}: {error}")
sys.exit(0 if report(data) else 1)
