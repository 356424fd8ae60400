"""A Jupyter notebook as a script, in the percent format that editors and Jupytext read.

    # %% [markdown]
    # # Rainfall

    # %%
    total = sum(days)

Outputs, attachments and metadata are left out. Code cells stay as they are, magics included.
"""

import json
import re
from typing import Any

from codemill.syntax import comment_marks, find_language

_INLINE_DATA = re.compile(r"(data:[\w/+.-]+;base64,)[A-Za-z0-9+/=]+")  # a picture, in Markdown
_LINE_END = re.compile(r"\r\n?|\n")


class NotebookError(ValueError):
    """Says what is wrong, and never quotes the notebook."""


def as_script(text: str) -> str:
    try:
        notebook = json.loads(text)
        mark = _comment_mark(notebook.get("metadata") or {})
        sheets = notebook.get("worksheets", [notebook])  # they went with format 4
        cells = [_cell(cell, mark) for sheet in sheets for cell in sheet["cells"]]
        script = "\n".join(filter(None, cells))
        script.encode()
    except json.JSONDecodeError as error:
        raise NotebookError(f"not valid JSON at line {error.lineno}") from None
    except UnicodeError:
        raise NotebookError("it holds half of a surrogate pair") from None
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError):
        raise NotebookError("JSON, but not a list of cells with their source") from None
    return script


def _comment_mark(metadata: dict[str, Any]) -> str:
    """What starts a line comment in the kernel's language."""
    kernel, about = (metadata.get(key) or {} for key in ("kernelspec", "language_info"))
    names = filter(None, [about.get("name"), kernel.get("language")])
    marks = comment_marks(next(filter(None, map(find_language, names)), None)) or ()
    return next((it for it in marks if " " not in it), "#")


def _cell(cell: dict[str, Any], mark: str) -> str:
    kind = cell["cell_type"]
    source = "".join(cell.get("source") or cell.get("input") or "").strip("\r\n").rstrip()
    if not source:
        return ""
    if kind == "code":
        return f"{mark} %%\n{source}\n"
    if kind == "heading":
        source = f"{'#' * min(cell.get('level', 1), 6)} {source}"
    lines = _LINE_END.split(_INLINE_DATA.sub(r"\1", source))
    title = "%% [raw]" if kind == "raw" else "%% [markdown]"
    return "".join(f"{mark} {line}\n" if line else f"{mark}\n" for line in (title, *lines))
