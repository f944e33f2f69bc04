"""Write chapters as .ipynb files, the only kind that nbval collects."""

import sys
from pathlib import Path

import jupytext

folder, *chapters = map(Path, sys.argv[1:])
for chapter in chapters:
    target = folder / chapter.parent.name / f"{chapter.stem}.ipynb"
    target.parent.mkdir(parents=True, exist_ok=True)
    jupytext.write(jupytext.read(chapter, fmt="py:percent"), target)
