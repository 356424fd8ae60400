"""A partition's columns as annotated documents, for the stages that make tokens."""

from dataclasses import replace

import pyarrow as pa

from codemill.documents import utf8
from codemill.syntax.spans import spans_from_column
from codemill.tokenizer.format.grammar import AnnotatedText, Middle

#: What the stream is made from, and the annotations that earlier stages may have added.
STREAM_READS = ("text", "language", "go_version", "prompt", "task", "conversation")
STREAM_MAY_READ = ("spans", "indent_unit", "fim")

MIDDLES = pa.struct([("start", pa.int32()), ("end", pa.int32()), ("spm", pa.bool_())])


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
