"""Sphinx settings. `chapters` is a link to ../notebooks."""

import inspect
import sys
from pathlib import Path
from typing import Any

import jupytext

sys.path.insert(0, str(Path(__file__).parent))  # for read_chapter

project = "tenet"
author = "The tenet authors"
copyright = author
extensions = [
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx-mathjax-offline",
    "sphinx_copybutton",
    "sphinx_togglebutton",
]
exclude_patterns = ["*.py", "data", "validation", "**/.ipynb_checkpoints"]

myst_enable_extensions = ["dollarmath", "colon_fence"]
myst_heading_anchors = 3
nb_custom_formats = {".py": ["conf.read_chapter", {}]}
nb_execution_mode = "force"
nb_execution_show_tb = True
nb_execution_timeout = 300
nb_execution_raise_on_error = True
nb_code_prompt_show = "Show the code"
nb_code_prompt_hide = "Hide the code"
nb_merge_streams = True
default_role = "code"
napoleon_use_ivar = True
napoleon_use_rtype = False
autodoc_typehints = "none"
autodoc_member_order = "bysource"

html_theme = "sphinx_book_theme"
html_title = "tenet"
html_static_path = ["_static"]
html_css_files = ["book.css"]
html_theme_options = {"use_download_button": False, "show_toc_level": 1}


def read_chapter(text: str) -> Any:
    notebook = jupytext.reads(text, fmt="py:percent")
    notebook.metadata["kernelspec"] = {
        "name": "python3",
        "display_name": "Python 3",
        "language": "python",
    }
    return notebook


def link_to_chapter(
    app: Any, what: str, name: str, obj: Any, options: Any, lines: list[str]
) -> None:
    """End an API entry with the chapter that its module's first line names."""
    if what in ("function", "class", "exception"):
        header = inspect.getsource(sys.modules[obj.__module__]).split("\n")[0]
        chapter = header.partition("notebooks/")[2].removesuffix(".py")
        lines += ["", f"Developed in :doc:`/chapters/{chapter}`.", ""]


def is_bare_field(app: Any, what: str, name: str, obj: Any, *_: Any) -> Any:
    return (
        str(getattr(obj, "__doc__", "")).startswith("Alias for field") or None
    )


def setup(app: Any) -> None:
    app.connect("autodoc-skip-member", is_bare_field)
    app.connect("autodoc-process-docstring", link_to_chapter, priority=600)
