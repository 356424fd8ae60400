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
from codemill.tokenizer import (
    CODE,
    FILE_SEP,
    STREAM_MAY_READ,
    STREAM_READS,
    UNK,
    AnnotatedText,
    ChatEncoder,
    Codec,
    Conversation,
    ConversationError,
    Ids,
    Vocabulary,
    annotated,
)
from codemill.toolkit import Ints, sha256

WRITES = ("ids", "tokens", "text_bytes", "text_sha256", "file_start", "loss_start", "loss_ranges")
LIBRARIES = ("tokenizers", "fastokens", "jinja2")
_LOSSY = "the tokenizer loses some of it"


class EncodeDocuments(MapStage):
    reads: ClassVar[tuple[str, ...]] = ("text_sha256", *STREAM_READS)
    may_read: ClassVar = STREAM_MAY_READ
    writes: ClassVar = WRITES
    libraries: ClassVar = LIBRARIES

    tokenizer: InstanceOf[Artifact]
    fast: bool
    chat_samples: bool

    _codec: Codec = PrivateAttr()

    def input_digests(self) -> Mapping[str, str]:
        return {"tokenizer": self.tokenizer.digest}

    def setup(self) -> None:
        self._codec = Codec(Vocabulary.from_files(self.tokenizer.read()), fast=self.fast)

    @cached_property
    def _chat(self) -> ChatEncoder:
        return ChatEncoder(self._codec.vocabulary, self._codec.engine)

    @property
    def _schema(self) -> pa.Schema:
        ids = pa.large_list(pa.from_numpy_dtype(dtype_for(self._codec.vocabulary.size)))
        types = {"ids": ids, "text_sha256": pa.string(), LOSS_RANGES.name: LOSS_RANGES.type}
        return pa.schema([(name, types.get(name, pa.int64())) for name in WRITES])

    def apply(self, table: pa.Table) -> Result:
        is_chat = np.asarray(pc.is_valid(table["conversation"]))
        if self.chat_samples:
            is_chat = is_chat | np.asarray(pc.is_valid(table["prompt"]))
        if not is_chat.any():
            return self._files(table)
        kinds = ((self._files, ~is_chat), (self._conversations, is_chat))
        return _merged(
            [
                (np.flatnonzero(own), encode(table.filter(own)))
                for encode, own in kinds
                if own.any()
            ],
            self._schema,
        )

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
                "loss_start": ranges[0][0],
                "loss_ranges": [edge for it in ranges for edge in it],
            }
            unknown = np.count_nonzero(ids == self._codec.vocabulary.controls.get(UNK, -1))
            counts.update(remarks, lossy=int(decoded != text), unknown=int(unknown))
            if note := "; ".join(remarks + [_LOSSY] * (decoded != text)):
                notes[row] = note
        columns = {
            it.name: pa.array([row.get(it.name) for row in rows], it.type) for it in self._schema
        }
        return Result(columns, drops, notes, counts)

    def _files(self, table: pa.Table) -> Result:
        codec = self._codec
        vocabulary, controls = codec.vocabulary, codec.vocabulary.controls
        docs = annotated(table)
        ids, offsets = codec.encode(docs, check=True)
        hashes, notes, unknown = table["text_sha256"], {}, 0
        if vocabulary.loss:
            hashes = [sha256(codec.decode(row).encode()) for row in np.split(ids, offsets[1:-1])]
            pairs = zip(hashes, table["text_sha256"].to_pylist(), strict=True)
            notes = {row: _LOSSY for row, (a, b) in enumerate(pairs) if a != b}
            unknown = int(np.count_nonzero(ids == controls.get(UNK, -1)))
        if "path" not in self.reads:
            file_starts = np.zeros(len(table), np.int64)
        elif vocabulary.settings.layout.path_in_comment:
            file_starts = np.array([_may_be_followed(doc) for doc in docs], np.int64)  # past BOS
        else:
            file_starts = _position(ids, offsets, controls[FILE_SEP])
        code = controls[CODE] if table["prompt"].null_count < len(table) else None
        columns = {
            "ids": pa.LargeListArray.from_arrays(offsets, ids.astype(dtype_for(vocabulary.size))),
            "tokens": np.diff(offsets),
            "text_bytes": pc.binary_length(table["text"]).cast(pa.int64()),
            "text_sha256": hashes,
            "file_start": file_starts,
            "loss_start": _position(ids, offsets, code, after=True),
            "loss_ranges": pa.nulls(len(table), LOSS_RANGES.type),
        }
        return Result(columns, notes=notes, counts={"lossy": len(notes), "unknown": unknown})


class EncodeWithContext(EncodeDocuments):
    """Each file is encoded as a repository of one. `shard` trims what the files of one share."""

    reads: ClassVar = ("repo", "path", *EncodeDocuments.reads)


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
    tables = [pa.table(dict(it.columns)).cast(schema) for _, it in parts]
    table = pa.concat_tables(tables).take(np.argsort(np.concatenate([rows for rows, _ in parts])))
    return Result(
        dict(zip(table.column_names, table.columns, strict=True)),
        {int(rows[row]): drop for rows, it in parts for row, drop in it.drops.items()},
        {int(rows[row]): note for rows, it in parts for row, note in it.notes.items()},
        sum((Counter(it.counts) for _, it in parts), Counter()),
    )


def _may_be_followed(doc: AnnotatedText) -> bool:
    """Whether the next file's comment can come right after it, with no token between."""
    return doc.prompt is None and not doc.fim and doc.source.endswith(b"\n")


def _position(ids: Ids, offsets: Ints, control: int | None, *, after: bool = False) -> Ints:
    """Where a control token stands in each document, or 0."""
    positions = np.zeros(len(offsets) - 1, np.int64)
    if control is not None:
        found = np.flatnonzero(ids == control)
        owners = np.searchsorted(offsets, found, side="right") - 1
        positions[owners] = found - offsets[owners] + after
    return positions
