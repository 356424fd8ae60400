"""The options of `complete`, which its work on files and on commits share."""

from functools import cached_property
from random import Random
from typing import Any, ClassVar

import pyarrow as pa
from pydantic import Field, NonNegativeFloat, PrivateAttr, field_validator

from codemill.documents import COMPLETION, KIND
from codemill.options import Share
from codemill.syntax import parser_libraries, syntax_digest
from codemill_stages._shared.commits import COMMIT_MAY_READ, COMMIT_READS, CommitStage
from codemill_stages._shared.samples import SampleStage
from codemill_stages.complete.editors import EDITORS, Editor, EditorName
from codemill_stages.complete.holes import HoleKind
from codemill_stages.complete.prompts import Tokens
from codemill_stages.complete.sampler import COLUMNS


class CompleteOptions(CommitStage, SampleStage):
    kind: ClassVar = COMPLETION
    reads: ClassVar = ("id", "repo", "size", *COMMIT_READS, "prompt", "conversation")
    may_read: ClassVar = (*COMMIT_MAY_READ, KIND)
    writes: ClassVar = {KIND: pa.string(), **COLUMNS}
    libraries: ClassVar = (*parser_libraries(), "tokenizers", "fastokens")

    editor: EditorName = Field("llama.cpp", description="Whose prompts to write.")
    window: int | None = Field(
        None,
        ge=32,
        description="Its setting that clips a prompt: `--batch-size`, `maxPromptTokens` or "
        "`max_input_length`. By default the usual one, or less to fit `max_tokens`.",
    )
    holes: dict[HoleKind, NonNegativeFloat] = Field(
        {"rest_of_line": 6, "line": 4, "lines": 3, "node": 4, "random": 1, "empty": 2},
        validate_default=True,
        description="How often each kind is drawn, relative to the others.",
    )
    samples: int | None = Field(
        10_000, gt=0, description="The budget: files and commits are thinned to about so many."
    )
    lines_per_sample: int = Field(
        25, gt=0, description="A file gives one sample for so many lines that are not blank."
    )
    max_per_file: int = Field(16, gt=0, description="The most samples from one file.")
    max_per_commit: int = Field(
        4, gt=0, description="With `history`: the most samples of the lines that one commit added."
    )
    context: Share = Field(0.8, description="The share of samples that get chunks of other files.")
    keep_files: bool = Field(False, description="Keep the files beside their samples.")

    #: By split, the share of its possible samples that the budget pays for, if it binds.
    _shares: dict[str, float] = PrivateAttr({})

    @field_validator("holes")
    @classmethod
    def _has_a_kind(cls, holes: dict[HoleKind, float]) -> dict[HoleKind, float]:
        if not any(holes.values()):
            raise ValueError("give some kind of hole a weight, such as {line: 1}")
        return dict(sorted(holes.items()))

    def depends_on(self) -> Any:
        return [super().depends_on(), syntax_digest(), self._shares]

    def preload(self) -> None:
        self._editor.tokens.size(" ")

    @cached_property
    def _editor(self) -> Editor:
        assert self.window
        tokens = Tokens(self._codec if self._vocabulary else None, self.count_tokens)
        return EDITORS[self.editor](tokens, self.window)

    def _wanted(self, lines: int) -> int:
        """The samples of a file with so many lines, if there were no budget."""
        return min(-(-lines // self.lines_per_sample), self.max_per_file)

    def _thinned(self, wanted: int, split: str, chance: Random) -> int:
        return int(wanted * self._shares[split] + chance.random()) if self._shares else wanted
