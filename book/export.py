"""Write the modules of tenet/ from the chapters in notebooks/.

A cell tagged ``export`` goes to the module that the latest ``module="..."``
of its chapter names. With ``--check`` nothing is written, and the exit
status says whether the package is up to date. The book's index of modules is
written too.
"""

import ast
import subprocess
import sys
import tempfile
from pathlib import Path

import jupytext

ROOT = Path(__file__).resolve().parents[1]
INDEX = ROOT / "book/modules.md"
INDEX_HEAD = """<!-- Written by `make export`. -->
# Modules

Each module of `tenet`, and the chapter that develops it. The public names are
in the [API reference](api.md); the rest may change.

| Module | Holds | Chapter |
|---|---|---|"""


def exported_cells(chapter: Path) -> dict[str, str]:
    """Join a chapter's exported cells, module by module."""
    modules: dict[str, str] = {}
    for cell in jupytext.read(chapter, fmt="py:percent").cells:
        if "export" in cell.metadata.get("tags", ()):
            name = cell.metadata.get("module") or list(modules)[-1]
            modules[name] = modules.get(name, "") + cell.source + "\n\n\n"
    return modules


def modules_of(chapter: Path) -> dict[Path, str]:
    """Give each module every name that its cells see in the chapter."""
    header = f"# Exported from {chapter.relative_to(ROOT).as_posix()}\n"
    imports, modules = [], {}
    for name, source in exported_cells(chapter).items():
        tree, lines = ast.parse(source), source.splitlines(keepends=True)
        defined = []
        for node in reversed(tree.body):
            if isinstance(node, ast.Import | ast.ImportFrom):
                imports.append(ast.unparse(node) + "\n")
                del lines[node.lineno - 1 : node.end_lineno]
            elif isinstance(node, ast.FunctionDef | ast.ClassDef):
                defined.append(node.name)
            else:
                defined += [
                    each.id
                    for each in ast.walk(node)
                    if isinstance(each, ast.Name)
                    and isinstance(each.ctx, ast.Store)
                ]
        if not ast.get_docstring(tree):
            sys.exit(f"{chapter}: {name} must begin with a docstring")
        imports.sort(key=lambda line: "__future__" not in line)
        lines.insert(tree.body[0].end_lineno, "\n" + "".join(imports))
        modules[Path(name.replace(".", "/") + ".py")] = header + "".join(lines)
        imports += [f"from {name} import {each}\n" for each in defined]
    return modules


def render() -> dict[Path, str]:
    """Every module's text, with unused imports dropped, and formatted."""
    with tempfile.TemporaryDirectory() as folder:
        paths = []
        for chapter in sorted(ROOT.glob("notebooks/*/*.py")):
            for path, source in modules_of(chapter).items():
                if path in paths:
                    sys.exit(f"{chapter}: another chapter exports {path}")
                paths.append(path)
                Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, path).write_text(source, "utf-8")
        ruff = [sys.executable, "-m", "ruff", "--config", "pyproject.toml"]
        for step in "check --fix-only --select I,F401,F811", "format":
            command = [*ruff, *step.split(), "--no-cache", folder]
            subprocess.run(
                command, check=True, cwd=ROOT, stdout=subprocess.DEVNULL
            )
        return {ROOT / p: Path(folder, p).read_text("utf-8") for p in paths}


def index_of(modules: dict[Path, str]) -> str:
    """The page that leads from each module to its chapter."""
    rows = [INDEX_HEAD]
    for path, source in sorted(modules.items()):
        name = ".".join(path.relative_to(ROOT / "tenet").with_suffix("").parts)
        chapter = source.partition("\n")[0].partition("notebooks/")[2]
        summary = str(ast.get_docstring(ast.parse(source))).partition("\n")[0]
        link = f"[{chapter.removesuffix('.py')}](chapters/{chapter})"
        rows.append(f"| `{name}` | {summary} | {link} |")
    return "\n".join(rows) + "\n"


def main() -> None:
    wanted = render()
    wanted[INDEX] = index_of(wanted)
    present = {
        path: path.read_text("utf-8")
        for path in [
            *ROOT.glob("tenet/**/*.py"),
            *ROOT.glob("book/modules.md"),
        ]
        if path.name != "__init__.py"
    }
    if orphans := sorted(map(str, present.keys() - wanted.keys())):
        sys.exit("No chapter exports " + ", ".join(orphans))
    stale = [path for path in wanted if present.get(path) != wanted[path]]
    if stale and "--check" in sys.argv:
        sys.exit("Run `make export`; stale: " + ", ".join(map(str, stale)))
    for path in stale:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(wanted[path], "utf-8")


if __name__ == "__main__":
    main()
