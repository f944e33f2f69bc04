"""Print the comparison of one file."""

from collections import defaultdict
from collections.abc import Sequence

from book.validation.compare import TOLERANCE, cases_of, compare_all
from book.validation.records import Record


def print_table(
    gaps: dict[str, dict[str, list[float]]], paths: Sequence[str]
) -> None:
    """Print each symmetry's largest difference, with a column per path."""
    print("The largest difference on each path:")
    print(f"{'symmetry':<12}{'checks':>8}", *(f"{x:>11}" for x in paths))
    for name, by_path in gaps.items():
        checks = max(map(len, by_path.values()))
        cells = [
            f"{max(by_path[x]):.1e}" if x in by_path else "failed"
            for x in paths
        ]
        print(f"{name:<12}{checks:>8}", *(f"{x:>11}" for x in cells))


def report(data: Record, paths: Sequence[str] = ("numpy",)) -> bool:
    """Print a table and a verdict; return whether everything agrees."""
    gaps, mismatches = defaultdict(lambda: defaultdict(list)), []
    for path in paths:
        errors, lines = compare_all(data, path)
        mismatches += [f"on {path}, {line}" for line in lines]
        for (name, _), found in errors.items():
            gaps[name][path] += found
    print_table(gaps, paths)
    for line in mismatches:
        print("MISMATCH", line)
    if not mismatches:
        count = len(list(cases_of(data)))
        print(f"All {count} cases agree with TensorKit to {TOLERANCE:g}.")
    return not mismatches
