"""Turns documents into requests, and redacts all that goes into them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from textwrap import dedent
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from codemill import CodemillError
from codemill.documents import CONTENT, GENERATED, GENERATED_BY, KIND
from codemill.options import map_strings, plain
from codemill.syntax import UnparsableError, find_spans, parsed_language
from codemill.tokenizer import strict_template, template_variables
from codemill.toolkit import chances, digest
from codemill_stages._shared.judging import EVERY
from codemill_stages._shared.samples import estimated_tokens, kinds
from codemill_stages.generate.options import Question
from codemill_stages.redact import Redact

TOO_LONG = "too long"
#: The text of any other kind is no piece of code by itself.
_CODE_KINDS = ("file", "sample", GENERATED)


class Request(NamedTuple):
    #: Of its document in the table, and that document's columns, with `text` as it was sent.
    row: int
    document: Mapping[str, Any]
    prompt: str
    tokens: int
    #: Where its reply is stored, and where the server's verdict that it is too long is. The second
    #: depends on `max_prompt_tokens`, so a change to that asks again.
    keys: tuple[str, str]


@dataclass(frozen=True)
class Prompts:
    question: Question
    redactors: Sequence[Redact]
    #: Only documents whose chance is below this are asked about.
    cutoff: int = EVERY

    @property
    def columns(self) -> list[str]:
        return [*self.question.columns_read(), *([KIND, GENERATED_BY] * self.question.makes)]

    def chances(self, table: pa.Table) -> np.ndarray:
        return chances(table, self.question.seed or 0, "generate")

    def are_eligible(self, table: pa.Table) -> np.ndarray:
        if not self.question.makes:
            return np.ones(len(table), bool)
        return np.isin(kinds(table).to_numpy(), _CODE_KINDS)

    def are_drawn(self, table: pa.Table) -> np.ndarray:
        return np.asarray(self.are_eligible(table) & (self.chances(table) < self.cutoff))

    def requests(self, table: pa.Table) -> Iterator[Request]:
        """With those that `fits` refuses."""
        rows = np.flatnonzero(self.are_drawn(table))
        template = strict_template(self.question.prompt)
        for row, document in zip(rows.tolist(), self.redacted(table.take(rows)), strict=True):
            for text in _functions(document) if self.question.per == "function" else [None]:
                values = dict.fromkeys(self.columns) | document | ({"text": text} if text else {})
                try:
                    prompt = template.render(values)
                except Exception as error:
                    raise CodemillError(
                        f"the prompt of generate fails on {values['repo']}/{values['path']}: "
                        f"{error}. Change the prompt."
                    ) from None
                key = digest(body(self.question, prompt))
                keys = key, digest(key, self.question.max_prompt_tokens)
                yield Request(row, values, prompt, estimated_tokens(prompt), keys)

    def fits(self, request: Request) -> bool:
        return request.tokens <= self.question.max_prompt_tokens

    def redacted(self, table: pa.Table) -> list[dict[str, Any]]:
        """Its rows, with no secret in any column that the prompt can show."""
        for redactor in self.redactors if len(table) else ():
            for name, column in redactor.apply(table.combine_chunks()).columns.items():
                table = table.set_column(table.column_names.index(name), name, column)
        others = template_variables(self.question.prompt) - {*CONTENT}
        return [
            row | {name: self.clean(plain(row[name])) for name in others & row.keys()}
            for row in table.to_pylist()
        ]

    def clean(self, value: Any) -> Any:
        """JSON values with each string redacted as plain text."""
        for redactor in self.redactors:
            value = map_strings(redactor.plain_text, value)
        return value


def body(question: Question, prompt: str) -> dict[str, Any]:
    """What is sent, which is also all that tells one stored reply from another."""
    fields: dict[str, Any] = {
        "model": question.model,
        "messages": [{"role": "user", "content": prompt}],
        "max_tokens": question.max_tokens,
    }
    if schema := question.json_schema:
        named = {"name": "reply", "schema": schema}
        fields["response_format"] = {"type": "json_schema", "json_schema": named}
    fields |= sorted(question.parameters.items())
    return {name: value for name, value in fields.items() if value is not None}


def _functions(document: Mapping[str, Any]) -> Iterator[str]:
    """Those that lie in no other function. A method loses its indentation."""
    if not (language := parsed_language(document["language"])):
        return
    source, reached = document["text"].encode(), 0
    try:
        spans = find_spans(source, language, ["func"])
    except UnparsableError:
        return
    for start, end, _ in spans:
        if start >= reached:
            before = source[source.rfind(b"\n", 0, start) + 1 : start]
            indent = before[: len(before) - len(before.lstrip())]
            yield dedent((indent + source[start:end]).decode()) + "\n"
            reached = end
