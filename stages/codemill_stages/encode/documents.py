"""The workers' part: the documents of a partition to ids."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import InstanceOf, PrivateAttr

from codemill import Artifact, Drop, MapStage, Result, UsageError
from codemill.dataset import LOSS_RANGES, dtype_for
from codemill.documents import EDIT, KIND
from codemill.tokenizer import (
    CODE,
    FILE_SEP,
    STREAM_MAY_READ,
    STREAM_READS,
    UNK,
    ChatEncoder,
    Codec,
    Conversation,
    ConversationError,
    Ids,
    Vocabulary,
    are_marked,
    as_marked,
    ends_of_middle,
    for_stream,
    left_plain,
    ready_for_chat,
    uses_in,
)
from codemill.toolkit import Ints, sha256
from codemill_stages._shared.samples import are_of
from codemill_stages.encode.examples import ExampleCutter
from codemill_stages.fim import FIM_STARTS, Fim

WRITES = ("ids", "tokens", "text_bytes", "text_sha256", "file_start", "loss_start", "loss_ranges")
LIBRARIES = ("tokenizers", "fastokens", "jinja2")
PLAIN_EDITS, LEFT_PLAIN = "plain edits", "left plain"
_LOSSY = "the tokenizer loses some of it"
_NO_SAMPLE_TOKENS = (
    "some rows have a prompt and an answer, and this tokenizer has no tokens to mark them. For an "
    "Instruct model, `--set encode.chat_samples=true` writes them with its chat template. For a "
    "base model, `--set encode.extend=used` appends <PROMPT> and <CODE>, or `encode.roles` names "
    "two of its own tokens for them."
)


class EncodeDocuments(MapStage):
    """Encode each document. A file with repository context becomes a repository of one file."""

    reads: ClassVar = ("text_sha256", *STREAM_READS)
    may_read: ClassVar = (*STREAM_MAY_READ, KIND)
    writes: ClassVar = WRITES
    libraries: ClassVar = LIBRARIES

    tokenizer: InstanceOf[Artifact]
    fast: bool
    chat_samples: bool
    repo_context: bool
    #: If the recipe has FIM: how to choose a middle, and the row that an example has to fit.
    fim: Fim | None = None
    row_length: int | None = None

    _codec: Codec = PrivateAttr()

    def also_reads(self) -> Sequence[str]:
        return ("repo", "path") * self.repo_context + ("id",) * bool(self.row_length)

    def also_writes(self) -> Sequence[str]:
        return (FIM_STARTS.name,) if self.fim else ()

    def input_digests(self) -> Mapping[str, str]:
        return {"tokenizer": self.tokenizer.digest}

    def depends_on(self) -> Any:
        return self.fim and self.fim.depends_on()

    def setup(self) -> None:
        self._codec = Codec(Vocabulary.from_files(self.tokenizer.read()), fast=self.fast)

    def preload(self) -> None:
        self._codec.engine.encode([""])

    @cached_property
    def _chat(self) -> ChatEncoder:
        return ChatEncoder(ready_for_chat(self._codec.vocabulary), self._codec.engine)

    @property
    def _schema(self) -> pa.Schema:
        ids = pa.large_list(pa.from_numpy_dtype(dtype_for(self._codec.vocabulary.size)))
        types = {"ids": ids, "text_sha256": pa.string(), LOSS_RANGES.name: LOSS_RANGES.type}
        fields = [(name, types.get(name, pa.int64())) for name in WRITES]
        return pa.schema([*fields, FIM_STARTS] if self.fim else fields)

    def apply(self, table: pa.Table) -> Result:
        is_chat = np.asarray(table["conversation"].is_valid())
        if self.chat_samples:
            is_chat = is_chat | _are_plain_samples(table)
        if not is_chat.any():
            return self._files(table)
        kinds = ((self._files, ~is_chat), (self._conversations, is_chat))
        parts = [
            (np.flatnonzero(own), encode(table.filter(own))) for encode, own in kinds if own.any()
        ]
        return _merged(parts, self._schema)

    def _conversations(self, table: pa.Table) -> Result:
        scripts, drops = {}, {}
        for row, doc in enumerate(table.select(["text", "prompt", "conversation"]).to_pylist()):
            try:
                scripts[row] = self._chat.write(_conversation(**doc))
            except ConversationError as error:
                drops[row] = Drop("chat template", str(error))
        chats = dict(zip(scripts, self._chat.encode([*scripts.values()], check=True), strict=True))
        rows: list[dict[str, Any]] = [{}] * len(table)
        notes, counts = {}, Counter[str](conversations=len(chats))
        for row, (ids, ranges, text) in chats.items():
            decoded, remarks = self._codec.decode(ids), scripts[row].remarks
            rows[row] = {
                "ids": ids.astype(dtype_for(self._codec.vocabulary.size)),
                "tokens": len(ids),
                "text_bytes": len(decoded.encode()),
                "text_sha256": sha256(decoded.encode()),
                "file_start": 0,
                "loss_start": max(ranges[0][0], 1),  # above 0 marks what no row may cut
                "loss_ranges": [edge for answer in ranges for edge in answer],
            }
            counts.update(remarks, lossy=int(decoded != text), **self._unknown(ids))
            if note := "; ".join(remarks + [_LOSSY] * (decoded != text)):
                notes[row] = note
        columns = {
            field.name: pa.array([row.get(field.name) for row in rows], field.type)
            for field in self._schema
        }
        return Result(columns, drops, notes, counts)

    def _files(self, table: pa.Table) -> Result:
        """Files and samples, in one call to the engine."""
        vocabulary, counts = self._codec.vocabulary, Counter[str]()
        if CODE not in vocabulary.controls and (is_sample := _are_plain_samples(table)).any():
            if not are_of(table, [EDIT])[is_sample].all():
                raise UsageError(_NO_SAMPLE_TOKENS)
            # An edit's prompt ends with a heading, so it can do without the tokens.
            table, counts[PLAIN_EDITS] = as_marked(table, is_sample), int(is_sample.sum())
        docs, firsts = for_stream(table), np.arange(len(table) + 1)
        if self.fim and self.row_length:
            docs, firsts = ExampleCutter(docs, self._codec, self.fim, self.row_length).run()
        ids, starts, suspects = self._codec.encode_checked(docs, dtype_for(vocabulary.size))
        offsets = starts[firsts]
        counts.update(self._unknown(ids))
        counts["samples"] = len(table) - table["prompt"].null_count
        code = vocabulary.controls.get(CODE) if counts["samples"] else None
        loss_starts = _position(ids, offsets, code, after=True)
        if (marked := are_marked(table)).any():
            loss_starts[marked] = np.diff(offsets)[marked] - self._learned(table.filter(marked))
        columns = {
            "ids": pa.LargeListArray.from_arrays(offsets, ids),
            "tokens": np.diff(offsets),
            "text_bytes": pc.binary_length(table["text"]).cast(pa.int64()),
            "text_sha256": table["text_sha256"],
            "file_start": np.zeros(len(table), np.int64),
            "loss_start": loss_starts,
            "loss_ranges": pa.nulls(len(table), LOSS_RANGES.type),
        }
        if self.repo_context:  # a file in several examples stands alone
            file_starts = self._file_starts(docs.take(firsts[:-1]), ids, offsets)
            columns["file_start"] = file_starts * (np.diff(firsts) == 1) * ~marked
        if self.fim:
            within = starts[:-1] - np.repeat(offsets[:-1], np.diff(firsts))
            plain = docs["fim"].take(firsts[:-1]).combine_chunks().is_null()
            columns[FIM_STARTS.name] = pa.ListArray.from_arrays(firsts, within, mask=plain)
            counts["cut into FIM examples"] = int((np.diff(firsts) > 1).sum())
            counts["too long for FIM"] = int(plain.true_count - table["fim"].null_count)
        notes = {}
        if len(suspects):
            columns["text_sha256"] = hashes = table["text_sha256"].to_pylist()
            for row in np.unique(firsts.searchsorted(suspects, "right") - 1).tolist():
                own, start = ids[offsets[row] : offsets[row + 1]], loss_starts[row]
                text = (
                    self._codec.decode_sample(own, start).code if start else self._codec.decode(own)
                )
                if (decoded := sha256(text.encode())) != hashes[row]:
                    hashes[row], notes[row] = decoded, _LOSSY
        counts["lossy"] = len(notes)
        if vocabulary.settings.tags or counts["samples"]:
            uses = uses_in(table).items()
            counts[LEFT_PLAIN] = sum(n for use, n in uses if any(left_plain(vocabulary, {use: n})))
        return Result(columns, notes=notes, counts=counts)

    def _learned(self, samples: pa.Table) -> Ints:
        """How many ids follow each marked prompt."""
        _, offsets = self._codec.engine.encode(samples["text"].to_pylist())
        return np.diff(offsets) + len(ends_of_middle(self._codec.vocabulary.controls))

    def _file_starts(self, docs: pa.Table, ids: Ids, offsets: Ints) -> Ints:
        """How many ids a file loses if it follows another of its repository.

        That is -1 if it loses none, and 0 if it may not follow one.
        """
        vocabulary = self._codec.vocabulary
        if not vocabulary.settings.layout.path_in_comment:
            separator = vocabulary.controls[FILE_SEP]
            return np.where(ids[offsets[:-1]] == separator, -1, _position(ids, offsets, separator))
        # No token ends a file here, so only after a plain line can the next one's comment come.
        followed = pc.and_(pc.ends_with(docs["text"], "\n"), docs["prompt"].is_null())
        followed = pc.and_(followed, docs["fim"].is_null()) if self.fim else followed
        return np.where(followed, len(vocabulary.start_ids) or -1, 0)

    def _unknown(self, ids: Ids) -> dict[str, int]:
        """Counts from which the rate of unknown tokens follows."""
        vocabulary = self._codec.vocabulary
        if not (vocabulary.loss and UNK in vocabulary.controls):
            return {}
        return {"unknown": int((ids == vocabulary.controls[UNK]).sum()), "tokens": len(ids)}


class DropLongSamples(MapStage):
    """Drop the samples and conversations that no row can hold."""

    reads: ClassVar = ("tokens", "loss_start")

    row_length: int

    def apply(self, table: pa.Table) -> Result:
        is_sample = np.asarray(table["loss_start"]) > 0
        return _over(self.row_length, table, is_sample, "longer than a row")


class DropOverBudget(MapStage):
    """Drop the made samples that turn out longer than their stage had reckoned."""

    reads: ClassVar = ("tokens", KIND)

    kind: str
    max_tokens: int

    def apply(self, table: pa.Table) -> Result:
        return _over(self.max_tokens, table, are_of(table, [self.kind]), "over max_tokens")


def _over(limit: int, table: pa.Table, rows: np.ndarray, reason: str) -> Result:
    tokens = np.asarray(table["tokens"])
    long = np.flatnonzero(rows & (tokens > limit)).tolist()
    return Result(drops={row: Drop(reason, f"{tokens[row]:,} tokens") for row in long})


def _are_plain_samples(table: pa.Table) -> np.ndarray:
    """Whether each document has a prompt that is yet to be laid out."""
    found: np.ndarray = np.asarray(table["prompt"].is_valid()) & ~are_marked(table)
    return found


def _conversation(text: str, prompt: str | None, conversation: str | None) -> Conversation:
    if conversation is None:
        return Conversation.of_sample(prompt or "", text)
    found = Conversation.from_stored(conversation)
    if found.transcript() != text:
        raise UsageError(
            "a stage changed the `text` of a conversation and not its `conversation`, or the "
            "reverse. Have it leave alone the documents whose `conversation` is set."
        )
    return found


def _merged(parts: Sequence[tuple[Ints, Result]], schema: pa.Schema) -> Result:
    """One result from those for some of the rows each."""
    tables = [pa.table(dict(part.columns)).cast(schema) for _, part in parts]
    table = pa.concat_tables(tables).take(np.argsort(np.concatenate([rows for rows, _ in parts])))
    return Result(
        dict(zip(table.column_names, table.columns, strict=True)),
        {int(rows[row]): drop for rows, part in parts for row, drop in part.drops.items()},
        {int(rows[row]): note for rows, part in parts for row, note in part.notes.items()},
        sum((Counter(part.counts) for _, part in parts), Counter()),
    )


def _position(ids: Ids, offsets: Ints, control: int | None, *, after: bool = False) -> Ints:
    """Where a control token stands in each document, or 0."""
    positions = np.zeros(len(offsets) - 1, np.int64)
    if control is not None:
        found = np.flatnonzero(ids == control)
        owners = np.searchsorted(offsets, found, side="right") - 1
        positions[owners] = found - offsets[owners] + after
    return positions
