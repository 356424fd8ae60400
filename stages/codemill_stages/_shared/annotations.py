"""What a recipe's `tag` and `indent` stages ask of a tokenizer."""

from collections.abc import Sequence
from typing import Any

from codemill import Stage
from codemill.syntax import KINDS
from codemill_stages.indent import Indent
from codemill_stages.tag import Tag


def asked_for(stages: Sequence[Stage]) -> dict[str, Any]:
    """As the `tags`, `indent` and `indent_unit` that a tokenizer remembers."""
    asked: dict[str, Any] = {"tags": (), "indent": None, "indent_unit": None}
    for stage in stages:
        if isinstance(stage, Tag):
            asked["tags"] = tuple(kind for kind in KINDS if kind in stage.kinds)
        elif isinstance(stage, Indent):
            asked["indent"], asked["indent_unit"] = stage.mode, stage.unit
    return asked
