"""From a path to its fate, and from a token back to its file."""

import fnmatch
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import combinations
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from codemill._util.arrays import edges
from codemill.dataset.manifest import stages_of
from codemill.dataset.reader import (
    Dataset,
    DatasetLike,
    Document,
    documents_in,
    index_of,
    ledger_of,
    opened,
)
from codemill.dataset.shard import STEMS, shard_name
from codemill.dataset.tables import lineage
from codemill.dataset.text.files import TEXT_FORMATS, text_file
from codemill.dataset.text.pieces import TextPiece, need_text, text_pieces, user_columns
from codemill.documents import COMMIT_ID, LEDGER, ledger_name
from codemill.errors import UsageError
from codemill.repos import OPTED_OUT, excluded_in, hashed
from codemill.syntax.languages import NOTEBOOK, detect_language
from codemill.version_files import TEXT, TOKENS

_CONTEXT = 24  # tokens on either side
_COMPARED_NAMES = 50_000  # for a suggestion, which should take no more than a second


def _ledger_rows(dataset: Dataset, path: str) -> list[dict[str, Any]]:
    """Find a path's rows by the best match there is: the whole name, its end, a folder or glob."""
    wanted = "/" + re.sub(r"^(\.?/)+", "", path.replace("\\", "/")).rstrip("/")
    glob = re.compile(fnmatch.translate("*" + wanted)) if re.search(r"[*?]", wanted) else None
    tests: list[Callable[[str], Any]] = [
        wanted.endswith,  # as given on a command line, with folders before the repository's
        lambda name: name.endswith(wanted),
        lambda name: wanted + "/" in name or (glob and glob.match(name)),
    ]
    # Every match has the longest run of plain characters in the last part.
    plain = max(re.split(r"\[.*\]|[*?]", wanted[wanted.rindex("/") :]), key=len)

    def is_likely(repos: pa.ChunkedArray, paths: pa.ChunkedArray) -> pa.ChunkedArray:
        return pc.match_substring(pc.binary_join_element_wise("", repos, paths, "/"), plain)

    found: list[list[dict[str, Any]]] = [[] for _ in tests]
    for rows in ledger_of(dataset).passing(is_likely, "repo", "path"):
        names = pc.binary_join_element_wise("", rows["repo"], rows["path"], "/").to_pylist()
        for own, test in zip(found, tests, strict=True):
            own += rows.filter([bool(test(name)) for name in names]).to_pylist()
    return (
        next(filter(None, found), None)
        or _commit_rows(dataset, path)
        or _excluded_rows(dataset, path)
    )


def _commit_rows(dataset: Dataset, name: str) -> list[dict[str, Any]]:
    """The rows of a commit and of its samples, if this is the start of a commit's id."""
    if not (found := re.fullmatch(f"(?:(.+)/)?@?({COMMIT_ID})", name)):
        return []

    def is_it(commits: pa.ChunkedArray, paths: pa.ChunkedArray) -> pa.ChunkedArray:
        starts = pc.starts_with(paths, ledger_name("", found[2]))
        return pc.and_(starts, pc.starts_with(commits.fill_null(""), found[2]))

    rows = ledger_of(dataset).passing(is_it, "commit", "path").rows()
    return [row for row in rows if found[1] in (None, row["repo"])]


def _excluded_rows(dataset: Dataset, path: str) -> list[dict[str, Any]]:
    """The row that the ledger withholds, if the path leads through an excluded repository."""
    steps, excluded = path.replace("\\", "/").split("/"), set(excluded_in(dataset.provenance))
    for start, end in combinations(range(len(steps) + 1), 2):
        if hashed(repo := "/".join(steps[start:end])) in excluded:
            fate = {"kept": False, "stage": "ingest", "reason": OPTED_OUT, "detail": ""}
            names = {"repo": repo, "path": "/".join(steps[end:]) or "*"}
            return [dict.fromkeys(LEDGER.names) | names | fate]
    return []


def why(dataset: DatasetLike, path: str) -> list[dict[str, Any]]:
    """The ledger's rows for a file, folder or glob, with its `segments` and your `columns`.

    If stages made documents, each row also says what it was `made_from` and what was `made` of it.
    """
    dataset = opened(dataset)
    rows = _ledger_rows(dataset, path)
    for row in rows:
        row.update(segments=[], columns={})
    if lineage.has_made_documents(ledger := ledger_of(dataset)):
        for key, relatives_of in (("made_from", lineage.ancestors), ("made", lineage.descendants)):
            relatives = relatives_of(ledger, [row["id"] for row in rows if row["id"]])
            for row in rows:
                row[key] = lineage.names(relatives.get(row["id"], ()))
    kept = {row["id"]: row for row in rows if row["kept"]}
    index = index_of(dataset)
    users = user_columns(index.schema)
    for segment in index.where(id=kept).rows() if kept else ():
        row = kept[segment["id"]]
        row["columns"] = {name: segment[stored] for name, stored in users.items()}
        if dataset.kind == TOKENS:
            shard = shard_name(segment["split"], segment["shard"])
            place = {name: segment[name] for name in ("copy", "offset", "length")}
            row["segments"].append({"shard": shard, **place})
        elif dataset.kind == TEXT:
            format = dataset.manifest["summary"]["format"]
            row["place"] = {
                "file": text_file(format, segment["split"], segment["shard"]),
                "offset": segment["offset"],
                "unit": TEXT_FORMATS[format].unit,
                "copies": segment["copies"],
            }
    return rows


def similar_paths(dataset: Dataset, path: str) -> list[str]:
    """A few of the files seen, as `repo/path`, whose names are closest to that of `path`."""
    by_name: dict[str, str] = {}
    for batch in ledger_of(dataset).select("repo", "path"):
        for repo, own in zip(*batch.to_pydict().values(), strict=True):
            by_name.setdefault(own.rpartition("/")[2].lower(), f"{repo}/{own}")
        if len(by_name) > _COMPARED_NAMES:
            break
    return [
        by_name[close] for close in get_close_matches(Path(path).name.lower(), by_name, cutoff=0.8)
    ]


def find_document(dataset: Dataset, path: str | None) -> Document:
    """Find a document of a version of tokens, by default the first."""
    return _document(dataset, _one_id(dataset, path), 0) if path else next(dataset.documents())


def _document(dataset: Dataset, id: str, copy: int) -> Document:
    return next(documents_in(dataset, index_of(dataset).where(id=[id], copy=copy).read()))


def find_text(dataset: Dataset, path: str | None) -> dict[str, Any]:
    """Find a document of a text version, by default the first."""
    need_text(dataset)
    index = index_of(dataset).where(id=[_one_id(dataset, path)]).read() if path else None
    piece = TextPiece(dataset, index) if index else next(text_pieces(dataset, 1))
    return dict(piece.read().to_pylist()[0])


def _one_id(dataset: Dataset, path: str) -> str:
    rows = _ledger_rows(dataset, path)
    if not (kept := [row for row in rows if row["kept"]]):
        fate = "{stage} dropped it: {reason}".format(**rows[0]) if rows else "no such file was seen"
        raise UsageError(f"{path} is not in this version: {fate}.")
    if len(names := list(dict.fromkeys(lineage.names(kept)))) > 1:
        raise UsageError(
            f"{path} could be {len(names)} documents. Give one, such as: {', '.join(names[:5])}"
        )
    return str(kept[0]["id"])


@dataclass(frozen=True)
class Trace:
    repo: str
    commit: str | None
    path: str
    #: None for a token of the header.
    line: int | None
    #: Among the document's ids.
    position: int
    token_id: int
    token: str
    #: The stream around the token, with control tokens shown.
    before: str
    after: str
    #: The text of its line and of the three on either side, by number.
    context: dict[int, str]
    #: Set if the lines are those of a text that is no longer the file's.
    caveat: str | None = None
    #: For a document that a stage made: those that it came from, as `repo/path`.
    made_from: list[str] = field(default_factory=list)


def _place(dataset: Dataset, shard: str, offset: int) -> tuple[str, int, int]:
    splits = {name: split for split, stem in STEMS.items() for name in (split, stem)}
    found = re.fullmatch(rf"({'|'.join(splits)})(?:-(\d+))?(?:\..*)?", Path(shard).name)
    if not found:
        raise UsageError(f"{shard} is not a shard. Give its file, or a name such as train-00000.")
    split = splits[found[1]]
    starts = edges(dataset.shard_sizes(split))
    if found[2]:
        number, size = int(found[2]), len(dataset.tokens(split, int(found[2])))
    else:  # `train.bin`, or the split as `Windows` sees it
        number, size = int(starts.searchsorted(offset, "right")) - 1, starts[-1]
    if not 0 <= offset < size:
        raise UsageError(
            f"{shard} has offsets 0 to {size - 1:,}, and no {offset:,}. They count tokens."
        )
    return split, number, offset if found[2] else offset - int(starts[number])


def trace(dataset: DatasetLike, shard: str | Path, offset: int) -> Trace:
    """The source behind a token. `shard` is a file or its name; `train` counts across shards."""
    from codemill.tokenizer.decoding import line_of

    dataset = opened(dataset)
    split, number, offset = _place(dataset, str(shard), offset)

    def holds(starts: pa.ChunkedArray, lengths: pa.ChunkedArray) -> pa.ChunkedArray:
        return pc.and_(pc.less_equal(starts, offset), pc.greater(pc.add(starts, lengths), offset))

    here = index_of(dataset).where(shard=number).passing(holds, "offset", "length")
    if not (segment := next(here.where(split=split).rows(), None)):
        raise UsageError(f"the token at {offset:,} is padding, which comes from no file.")
    doc = _document(dataset, segment["id"], segment["copy"])
    at, tokenizer = segment["document_offset"] + offset - segment["offset"], dataset.tokenizer
    line = line_of(tokenizer.decoder(), doc.ids, at)
    lines = dict(enumerate(tokenizer.decode(doc.ids).removesuffix("\n").split("\n"), start=1))
    line = line and min(line, len(lines))
    return Trace(
        repo=doc.repo,
        commit=doc.commit,
        path=doc.path,
        line=line,
        position=at,
        token_id=int(doc.ids[at]),
        token=tokenizer.pieces(doc.ids[at : at + 1])[0],
        before=tokenizer.decode(doc.ids[max(at - _CONTEXT, 0) : at], show_controls=True),
        after=tokenizer.decode(doc.ids[at + 1 : at + 1 + _CONTEXT], show_controls=True),
        context={n: text for n, text in lines.items() if abs(n - (line or 1)) <= 3},
        caveat=_caveat(dataset, doc),
        made_from=lineage.names(lineage.ancestors(ledger_of(dataset), [doc.id]).get(doc.id, ())),
    )


def _caveat(dataset: Dataset, doc: Document) -> str | None:
    # Where no provenance lists them, only a user's stage can have moved a line.
    of_users = [name for name, _ in stages_of(dataset.manifest) if ":" in name]
    rewriters = dataset.provenance.get("rewriters", of_users)
    if detect_language(doc.path) == NOTEBOOK:
        rewriters = ["ingest", *rewriters]
    as_read = ledger_of(dataset).where(id=[doc.id], source_sha256=doc.text_sha256)
    if not rewriters or any(as_read.select("id")):
        return None
    return f"{' or '.join(rewriters)} may have moved lines: these count in the changed text"
