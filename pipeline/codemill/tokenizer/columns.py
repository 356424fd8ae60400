"""A partition's columns as annotated documents, for the stages that make tokens."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from codemill.documents import utf8
from codemill.syntax.spans import spans_from_column
from codemill.tokenizer.format.grammar import AnnotatedText, Middle

#: What the stream is made from, and the annotations that earlier stages may have added.
STREAM_READS = ("text", "language", "go_version", "prompt", "task", "conversation")
STREAM_MAY_READ = ("spans", "indent_unit", "fim")


def for_stream(table: pa.Table) -> pa.Table:
    """Take from a partition's table whatever must not reach the token stream.

    The Go version comes with the tags, a sample is no file of a repository, and the turns of a
    conversation are never annotated.
    """
    if "spans" not in table.column_names:
        table = table.drop_columns("go_version")
    for kind, lacks in (("prompt", ("repo", "path")), ("conversation", STREAM_MAY_READ)):
        if table[kind].null_count < len(table):
            rows = pa.array(np.arange(len(table)), mask=np.asarray(table[kind].is_valid()))
            for name in set(lacks).intersection(table.column_names):
                table = table.drop_columns(name).append_column(name, table[name].take(rows))
    return table


def fims_from_table(table: pa.Table) -> list[Middle | None]:
    if "fim" not in table.column_names:
        return [None] * len(table)
    return [value and Middle(**value) for value in table["fim"].to_pylist()]


def annotated(table: pa.Table) -> list[AnnotatedText]:
    """The header has the Go version if the recipe tags, and `repo` and `path` if the table does."""

    def column(name: str) -> list[str | None]:
        return table[name].to_pylist() if name in table.column_names else [None] * len(table)

    tagged = "spans" in table.column_names
    docs = list(
        map(
            AnnotatedText,
            utf8(table["text"]),
            column("language"),
            spans_from_column(table["spans"]) if tagged else [None] * len(table),
            column("indent_unit"),
            fims_from_table(table),
            column("go_version") if tagged else [None] * len(table),
            column("repo"),
            column("path"),
            column("prompt"),
            column("task"),
        )
    )
    for doc, conversation in zip(docs, column("conversation"), strict=True):
        if conversation is not None:  # its turns are never annotated
            doc.spans = doc.unit = doc.fim = None
    # A sample is no file of a repository.
    return [it if it.prompt is None else replace(it, repo=None, path=None) for it in docs]
