"""The `generate` stage: a language model's reply to each document, as a column or a document.

It draws the documents, has every request answered and stored (`asking.py`), and only then makes its
result of what is stored (`results.py`). So the result does not depend on how the server behaved.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from pydantic import PrivateAttr

from codemill import Batch, CodemillError, Context, Partition, Stage, UsageError
from codemill.documents import GENERATED_BY, KIND
from codemill.syntax import syntax_digest
from codemill.toolkit import digest, latest_counts, writes_of
from codemill_stages._shared.judging import Judge, cutoffs
from codemill_stages.decontaminate import Decontaminate
from codemill_stages.generate.asking import ask_all
from codemill_stages.generate.options import Question, Server
from codemill_stages.generate.prompts import Prompts
from codemill_stages.generate.results import UNUSABLE, ApplyReplies
from codemill_stages.redact import Redact

_NEEDED = ("openai", "jsonschema")


class Generate(Judge, Server, Question):
    """Ask a model on an OpenAI-compatible server about each document."""

    may_read: ClassVar = (*Judge.may_read, KIND, GENERATED_BY)
    libraries: ClassVar = ApplyReplies.libraries

    #: The recipe's own, wherever they stand.
    _redactors: list[Redact] = PrivateAttr([])
    #: Those that come earlier, and so would not see the new documents.
    _benchmarks: list[Decontaminate] = PrivateAttr([])

    @property
    def makes_documents(self) -> bool:  # type: ignore[override]
        return self.makes

    def also_reads(self) -> Sequence[str]:
        return self.columns_read()

    def also_writes(self) -> Sequence[str]:
        return self.columns_written()

    def bind(self, earlier: Sequence[Stage]) -> Self:
        if not all(map(find_spec, _NEEDED)):
            raise UsageError(
                "generate needs its client. Install it: pip install 'codemill[generate]'"
            )
        if self.json_schema:
            _check_schema(self.json_schema)
        written = {name for stage in earlier for name in writes_of(stage)}
        if self.column in written and not self.makes:
            raise UsageError(f"an earlier stage writes {self.column!r}. Set another `column`.")
        bound = self.model_copy()
        bound._redactors = [stage for stage in earlier if isinstance(stage, Redact)]
        bound._benchmarks = [
            own for own in earlier if isinstance(own, Decontaminate) and self.makes
        ]
        return bound

    def bind_later(self, later: Sequence[Stage]) -> Self:
        bound, found = self.model_copy(), [own for own in later if isinstance(own, Redact)]
        bound._redactors = [*self._redactors, *found] or [Redact()]
        return bound

    def depends_on(self) -> Any:
        others: list[Stage] = [*self._redactors, *self._benchmarks]
        return [syntax_digest(), [own.model_dump() | {**own.input_digests()} for own in others]]

    def judge(self, partitions: Sequence[Partition], context: Context) -> Sequence[Partition]:
        batches, documents = context.batches(partitions), sum(map(len, partitions))
        prompts = Prompts(self, self._redactors)
        for cap, size_of in ((self.sample, _one_each), (self.budget, _most_tokens)):
            if cap:
                senders = [partial(_sized, batch, prompts, size_of) for batch in batches]
                found = cutoffs(senders, cap, documents, context)
                prompts = replace(prompts, cutoff=found.get(0, prompts.cutoff))
        if context.scale:
            self._estimate(batches, prompts, context.scale, context)
            return partitions
        replies = ask_all(batches, prompts, self, min(self.sample or documents, documents), context)
        recipe = self.model_dump(mode="json"), self.depends_on()
        applying = ApplyReplies(inputs=digest(recipe, prompts.cutoff, replies))
        applying._prompts, applying._replies = prompts, context.replies
        applying._benchmarks = self._benchmarks
        done = context.map(applying, partitions)
        context.record(model=self.model, column=self.column)
        self._check_outcome(latest_counts(done))
        return done

    def _check_outcome(self, counts: Counter[str]) -> None:
        if self.budget and not counts["requests"]:
            raise UsageError("generate's `budget` pays for no document. Raise it.")
        faults = [
            f"{counts[name]:,} {name[len(UNUSABLE) :]}"
            for name in sorted(counts)
            if name.startswith(UNUSABLE)
        ]
        if faults and not counts["_usable"]:
            raise CodemillError(
                f"generate has {UNUSABLE}{', '.join(faults)}. Check the prompt, `max_tokens`, "
                "`max_prompt_tokens` and the size of the server's context."
            )

    def _estimate(
        self, batches: Sequence[Batch], prompts: Prompts, scale: float, context: Context
    ) -> None:
        """Count the requests for a part of the input, and scale them up as far as the caps let."""
        found = context.call(partial(_census, batch, prompts) for batch in batches)
        documents, requests, tokens = map(sum, zip(*found, strict=True))
        most = tokens + requests * self.max_tokens
        caps = ((self.sample, documents), (self.budget, most))
        scale = min([scale, *(cap / used for cap, used in caps if cap and used)])
        counts = {"requests": requests, "prompt_tokens": tokens, "reply_tokens": most - tokens}
        context.record(_cost={name: round(count * scale) for name, count in counts.items()})


def _check_schema(schema: dict[str, Any]) -> None:
    import jsonschema

    try:
        jsonschema.Draft202012Validator.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise UsageError(f"`json_schema` is no JSON schema: {error.message}.") from None
    if '"$ref":' in (text := json.dumps(schema)) or '"$dynamicRef":' in text:
        raise UsageError("`json_schema` cannot refer to other schemas. Write each `$ref` out.")


def _one_each(table: pa.Table, prompts: Prompts) -> np.ndarray:
    return prompts.are_eligible(table).astype(np.int64)


def _most_tokens(table: pa.Table, prompts: Prompts) -> np.ndarray:
    sizes = np.zeros(len(table), np.int64)
    for request in filter(prompts.fits, prompts.requests(table)):
        sizes[request.row] += request.tokens + prompts.question.max_tokens
    return sizes


def _sized(
    batch: Batch, prompts: Prompts, size_of: Callable[[pa.Table, Prompts], np.ndarray]
) -> Iterator[pa.Table]:
    for table in batch.tables(prompts.columns):
        sizes = size_of(table, prompts)
        columns = {"number": table["number"], "size": sizes, "chance": prompts.chances(table)}
        yield pa.table(columns | {"group": np.zeros(len(table), np.uint8)}).filter(sizes > 0)


def _census(batch: Batch, prompts: Prompts) -> tuple[int, int, int]:
    """Count the documents that are drawn, their requests, and the tokens in those."""
    documents = requests = tokens = 0
    for table in batch.tables(prompts.columns):
        documents += int(prompts.are_drawn(table).sum())
        for request in filter(prompts.fits, prompts.requests(table)):
            requests, tokens = requests + 1, tokens + request.tokens
    return documents, requests, tokens
