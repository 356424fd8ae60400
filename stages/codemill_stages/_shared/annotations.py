"""What a recipe's `tag` and `indent` stages, and its documents, ask of a tokenizer."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

from codemill import Context, Partition, Stage
from codemill.syntax import KINDS
from codemill.tokenizer import USE_READS, Use, uses_in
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


def survey(partitions: Sequence[Partition], context: Context) -> Counter[Use]:
    total = Counter[Use]()
    for uses in context.call(partial(_uses, it) for it in partitions):
        total.update(uses)
    return total


def _uses(partition: Partition) -> Counter[Use]:
    return uses_in(partition.read(USE_READS))
