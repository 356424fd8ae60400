"""Which descriptions and queries a recipe's stages go by: those of the recipe's tokenizer."""

from collections.abc import Sequence
from typing import Any, Self

from pydantic import PrivateAttr

from codemill import MapStage, Stage
from codemill.options import EDITION, Edition
from codemill.syntax import Rules, syntax_digest


def rules_of(edition: int) -> Rules:
    """For a tokenizer that is yet to be made."""
    return Rules.installed() if edition > 1 else Rules()


class AnnotatingStage(MapStage):
    """Annotates as `CodeTokenizer` would. A later stage may say how, in its `given_rules`."""

    edition: Edition = EDITION

    _given: Rules | None = PrivateAttr(None)

    @property
    def rules(self) -> Rules:
        return self._given or rules_of(self.edition)

    def bind_later(self, later: Sequence[Stage]) -> Self:
        bound = self.model_copy()
        bound._given = next(filter(None, (getattr(it, "given_rules", None) for it in later)), None)
        return bound

    def depends_on(self) -> Any:
        return [syntax_digest(), self.rules.descriptions]
