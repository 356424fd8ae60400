"""`codemill.json`: what codemill has to remember beside a `tokenizer.json`."""

from typing import Any

from pydantic import Field

from codemill.options import Options
from codemill.syntax.indent import Mode
from codemill.syntax.languages import Kind
from codemill.tokenizer.format import controls as c
from codemill.tokenizer.format.layout import OWN_LAYOUT, Layout

#: The latest that this release reads.
FORMAT_VERSION = 2
_SINCE_VERSION_2 = {"layout", "reserved", "config", "languages"}


class Settings(Options):
    format_version: int = 1
    #: The kinds of tag and the indent mode that it was made for.
    tags: tuple[Kind, ...] = ()
    indent: Mode | None = None
    #: Overrides detection.
    indent_unit: str | None = None
    model_max_length: int | None = None
    #: For each control token of the grammar that it has, its own name for it.
    controls: dict[str, str]
    #: What stands between the two texts of a pair.
    pair_separator: tuple[str, ...] = ()
    #: Words that were to be one token and are not, by the reason.
    unprotected: dict[str, tuple[str, ...]] = Field(default_factory=dict)

    layout: Layout = OWN_LAYOUT
    #: Control tokens that are not marked `special`, such as Qwen's `<tool_call>`.
    reserved: tuple[str, ...] = ()
    #: From the original's `tokenizer_config.json`: `chat_template`, `bos_token` and the like.
    config: dict[str, Any] = Field(default_factory=dict)
    #: The description and query of each language that it was made for. See `syntax/rules.py`.
    languages: dict[str, dict[str, Any]] = Field(default_factory=dict)

    def stored(self) -> dict[str, Any]:
        """In the oldest format that can hold it, so that a tokenizer keeps its digest."""
        first = self.model_dump(mode="json", exclude=_SINCE_VERSION_2)
        later = self.model_dump(mode="json", include=_SINCE_VERSION_2, exclude_defaults=True)
        newer = later or self.controls.keys() & {c.FIM_END, *c.SHARED}
        return first | later | {"format_version": 2 if newer else 1}
