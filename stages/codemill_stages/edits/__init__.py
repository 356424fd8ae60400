"""The `edits` stage: each commit becomes a sample, in which only its change is learned."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import ClassVar, Self

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, PrivateAttr

from codemill import Drop, Made, MapStage, Result, Stage, UsageError
from codemill.documents import CHANGES, EDIT, KIND, USED
from codemill.edits import Style, applied
from codemill.options import Share
from codemill.reasons import FILES_OFF
from codemill.syntax import language_type
from codemill_stages._shared.commits import (
    COMMIT_MAY_READ,
    COMMIT_READS,
    Commit,
    CommitStage,
    changed_lines,
    commits_in,
)
from codemill_stages._shared.plan import tokenizer_plan
from codemill_stages._shared.samples import CLEANERS, SampleStage, kinds
from codemill_stages.edits.diffs import Diff, as_saved
from codemill_stages.edits.styles import next_edit, whole_change

_LINE_TOKENS = 4  # the least that a changed line takes on average, which spares a hopeless diff
_CONTROL_TOKENS = 16  # around a sample, and in a chat template
_TASKS = {
    "optimize": re.compile(r"\b(perf(ormance)?|optimi[sz]\w*|faster|speed ?up)\b", re.I),
    "fix": re.compile(r"\b((bug|hot)?fix\w*|bugs?|typos?|correct(s|ed)?|crash\w*)\b", re.I),
}
#: Words of a message, but for the names of files, references and what any commit could say.
_WORD = re.compile(
    r"\S*\w[./]\w\S*|\b(?:(?:updat|chang|clos|creat|remov|delet)(?:e[sd]?|ing)|(?:fix|add)(?:e?s|ed)?"
    r"|wip|misc|minor|more|some|stuff|small|tweaks?|bugs?|the|and|for|to|of|in|gh|issue)\b"
    r"|([^\W\d_]{2,})",
    re.I,
)
_NOT_KEPT = Drop(FILES_OFF)


class Edits(MapStage, CommitStage, SampleStage):
    """Make a sample of each commit from `history`: its message and files, and then its change."""

    kind: ClassVar = EDIT
    reads: ClassVar = (*COMMIT_READS, "prompt", "conversation")
    may_read: ClassVar = (*COMMIT_MAY_READ, KIND, "style")
    writes: ClassVar = {KIND: pa.string(), "style": pa.string()}

    style: Style = Field(
        "search_replace", description="Blocks, a patch for `git apply`, or one rewritten window."
    )
    files: bool = Field(True, description="Keep the files beside the samples.")
    min_words: int = Field(
        0, ge=0, description="That a message must have, not counting file names and `fix` or `wip`."
    )
    no_edit_share: Share = Field(
        0.1, description="For `next_edit`: the share of samples that need no further edit."
    )

    #: Those of `CLEANERS` that do not come before it.
    _skipped: set[str] = PrivateAttr(set())

    def bind(self, earlier: Sequence[Stage]) -> Self:
        if not tokenizer_plan(earlier).has_history:
            raise UsageError("edits needs commits. Give a source `history: true`.")
        bound = self.model_copy()
        bound._skipped = {*CLEANERS} - {stage.name for stage in earlier}
        return bound

    def bind_later(self, later: Sequence[Stage]) -> Self:
        if late := next((stage.name for stage in later if stage.name in self._skipped), None):
            raise UsageError(
                f"{late} needs whole files, and a sample has only parts. Move {late} before edits."
            )
        return super().bind_later(later)

    def apply(self, table: pa.Table) -> Result:
        verdicts, made = {}, []
        for found in commits_in(table):
            row, outcome = (found.row, self._sample(found)) if isinstance(found, Commit) else found
            if isinstance(outcome, Made):
                made.append(outcome)
            verdicts[row] = outcome if isinstance(outcome, Drop) else Drop(USED + "an edit")
        columns = {KIND: kinds(table), "style": pa.nulls(len(table), pa.string())}
        if "style" in table.column_names:
            columns["style"] = table["style"]
        drops = self.spent(table, verdicts)
        if not (self.files or CHANGES in table.column_names):
            is_file = pc.equal(columns[KIND], "file")
            drops = dict.fromkeys(pc.indices_nonzero(is_file).to_pylist(), _NOT_KEPT)
        return Result(columns, drops, made=made)

    def _sample(self, commit: Commit) -> Made | Drop:
        if sum(map(bool, _WORD.findall(commit.message))) < self.min_words:
            return Drop("short message")
        if self.style == "diff":
            if isinstance(saved := as_saved(commit), Drop):
                return saved
            commit = saved
        lines = [changed_lines(change) for change in commit.changes]
        if (count := sum(len(own) for own in lines)) * _LINE_TOKENS > self.budget:
            return Drop("huge", f"{count:,} lines change, and max_tokens is {self.budget:,}")
        diffs = [Diff.of(change) for change in commit.changes]
        if (count := sum(len(diff.hunks) for diff in diffs)) * _LINE_TOKENS > self.budget:
            return Drop("huge", f"{count:,} places change, and max_tokens is {self.budget:,}")
        if all(diff.only_swaps_secrets() for diff in diffs):
            return Drop("redacted", "only secrets or encodings change")
        chance = self._chance(commit.id)
        if self.style == "next_edit":
            draft = next_edit(commit, diffs, chance, chance.random() >= self.no_edit_share)
        else:
            draft = whole_change(commit, diffs, chance, self.style)
        if isinstance(draft, Drop):
            return draft
        room = self.budget - _CONTROL_TOKENS - self.count_tokens([draft.answer])[0]
        fitting = (own for own in draft.prompts if self.count_tokens([own])[0] <= room)
        if room <= 0 or not (prompt := next(fitting, None)):
            return Drop("huge", f"it does not fit max_tokens {self.budget:,}")
        if applied(self.style, prompt, draft.answer, draft.before) != draft.after:
            return Drop("no replay", f"{self.style} cannot write this change")
        languages = Counter[str | None]()
        for diff, own in zip(diffs, lines, strict=True):
            languages[diff.language] += len(own)
        language = max(
            languages, key=lambda own: (language_type(own) == "programming", languages[own])
        )
        columns = {"prompt": prompt, "task": self._task(commit.message), "language": language}
        return Made(draft.answer, [commit.row], columns | {KIND: self.kind, "style": self.style})

    def _task(self, message: str) -> str:
        if self.style == "next_edit":
            return "complete"
        subject = message.partition("\n")[0]
        return next((task for task, words in _TASKS.items() if words.search(subject)), "generate")
