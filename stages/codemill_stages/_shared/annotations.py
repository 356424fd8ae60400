"""What `tag`, `indent` and the documents ask of a tokenizer, and whose rules those stages go by."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

from pydantic import PrivateAttr

from codemill import Context, MapStage, Partition, Stage
from codemill.syntax import Rules, syntax_digest
from codemill.tokenizer import USE_READS, Use, uses_in


class AnnotatingStage(MapStage):
    """Annotates as `CodeTokenizer` would. A later stage may say how, in its `given_rules`."""

    _given: Rules | None = PrivateAttr(None)

    @abstractmethod
    def asks(self) -> dict[str, Any]:
        """Its part of `asked_for`."""

    @property
    def rules(self) -> Rules:
        return self._given or Rules.installed()

    def bind_later(self, later: Sequence[Stage]) -> Self:
        bound = self.model_copy()
        bound._given = next(filter(None, (getattr(it, "given_rules", None) for it in later)), None)
        return bound

    def depends_on(self) -> Any:
        return [syntax_digest(), self.rules.descriptions]


def asked_for(stages: Sequence[Stage]) -> dict[str, Any]:
    """As the `tags`, `indent` and `indent_unit` that a tokenizer remembers."""
    asked: dict[str, Any] = {"tags": (), "indent": None, "indent_unit": None}
    for stage in stages:
        if isinstance(stage, AnnotatingStage):
            asked |= stage.asks()
    return asked


def survey(partitions: Sequence[Partition], context: Context) -> Counter[Use]:
    total = Counter[Use]()
    for uses in context.call(partial(_uses, it) for it in partitions):
        total.update(uses)
    return total


def _uses(partition: Partition) -> Counter[Use]:
    return uses_in(partition.read(USE_READS))
