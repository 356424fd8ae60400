"""Makes columns and documents of the stored replies. It never asks a server."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, ClassVar

import pyarrow as pa
from pydantic import PrivateAttr

from codemill import Drop, Made, MapStage, Replies, Result
from codemill.documents import GENERATED, GENERATED_BY, KIND, USED, column_or_nulls
from codemill.syntax import parser_libraries
from codemill_stages._shared.samples import kinds
from codemill_stages.decontaminate import Decontaminate
from codemill_stages.generate.prompts import TOO_LONG, Prompts, Request
from codemill_stages.generate.reading import UnusableError, value_of
from codemill_stages.redact import Redact

UNUSABLE = "no usable reply: "
_SAMPLE = pa.schema(dict.fromkeys(["text", "prompt", "language", "conversation"], pa.string()))


class ApplyReplies(MapStage):
    reads: ClassVar = ("text",)
    libraries: ClassVar = (*Redact.libraries, *parser_libraries())

    #: A digest of the replies, and of all that shapes what is made of them.
    inputs: str

    _prompts: Prompts = PrivateAttr()
    _replies: Replies = PrivateAttr()
    _benchmarks: Sequence[Decontaminate] = PrivateAttr(())

    def also_reads(self) -> Sequence[str]:
        return self._prompts.columns

    def also_writes(self) -> Sequence[str]:
        return self._prompts.question.columns_written()

    def setup(self) -> None:
        self._benchmarks = [stage.model_copy() for stage in self._benchmarks]
        for stage in self._benchmarks:
            stage.setup()

    def apply(self, table: pa.Table) -> Result:
        question, requests = self._prompts.question, [*self._prompts.requests(table)]
        sent = [*filter(self._prompts.fits, requests)]
        counts = Counter({"requests": len(sent), "not asked about": len(table)})
        counts["not asked about"] -= len({request.row for request in requests})
        faults = [(own.row, TOO_LONG) for own in requests if not self._prompts.fits(own)]
        answers = []
        for request, reply in zip(
            sent, self._replies.read([own.keys for own in sent]), strict=True
        ):
            counts.update(
                dict(zip(("prompt tokens", "reply tokens"), reply.get("tokens", ()), strict=False))
            )
            try:
                answers.append((request, value_of(reply, request.document, question)))
            except UnusableError as error:
                faults.append((request.row, str(error)))
        columns, made = {}, list[Made]()
        if question.makes:
            made, contaminated = self._documents(answers)
            faults += contaminated
            earlier = column_or_nulls(table, GENERATED_BY, pa.string())
            columns = {KIND: kinds(table), GENERATED_BY: earlier}
        else:
            values = {request.row: self._prompts.clean(value) for request, value in answers}
            columns[question.column] = pa.array(
                map(values.get, range(len(table))), question.column_type
            )
        counts.update(UNUSABLE + reason.partition(",")[0] for _, reason in faults)
        counts["_usable"] = len(requests) - len(faults)
        notes = _notes(faults)
        replaced = {document.parents[0] for document in made} if question.replace else ()
        drops = {row: Drop(USED + "new text", notes.pop(row, "")) for row in replaced}
        return Result(columns, drops, notes, counts, made)

    def _documents(
        self, answers: Sequence[tuple[Request, str]]
    ) -> tuple[list[Made], list[tuple[int, str]]]:
        """Redact and decontaminate the new documents, which come too late for those stages."""
        question = self._prompts.question
        rows = [{**request.document, question.column: value} for request, value in answers]
        rows = self._prompts.redacted(pa.Table.from_pylist(rows, _SAMPLE))
        drops: dict[int, Drop] = {}
        for stage in self._benchmarks if rows else ():
            drops |= stage.apply(pa.Table.from_pylist(rows, _SAMPLE)).drops
        marks: dict[str, Any] = {KIND: GENERATED, GENERATED_BY: question.model}
        made = [
            Made(row["text"], [answers[place][0].row], marks | {"prompt": row["prompt"]})
            for place, row in enumerate(rows)
            if place not in drops
        ]
        return made, [(answers[place][0].row, ", ".join(drop)) for place, drop in drops.items()]


def _notes(faults: Sequence[tuple[int, str]]) -> dict[int, str]:
    reasons = defaultdict[int, Counter[str]](Counter)
    for row, reason in faults:
        reasons[row][reason] += 1
    return {
        row: UNUSABLE
        + ", ".join(reason + f" ({count} times)" * (count > 1) for reason, count in own.items())
        for row, own in reasons.items()
    }
