"""Print the comparison of one file."""

from collections import defaultdict

from tests.tensorkit.compare import TOLERANCE, cases_of, compare_all


def report(data, backend="numpy"):
    """Print a table and a verdict; return whether everything agrees."""
    errors, mismatches = compare_all(data, backend)
    by_symmetry = defaultdict(list)
    for (name, _), gaps in errors.items():
        by_symmetry[name] += gaps
    print(f"{'symmetry':<12}{'checks':>8}{'largest difference':>21}")
    for name, gaps in by_symmetry.items():
        print(f"{name:<12}{len(gaps):>8}{max(gaps):>21.1e}")
    for line in mismatches:
        print("MISMATCH", line)
    if not mismatches:
        count = len(list(cases_of(data)))
        print(f"All {count} cases agree with TensorKit to {TOLERANCE:g}.")
    return not mismatches
