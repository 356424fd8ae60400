"""Stages that make documents, and stages that take one repository at a time."""

from uuid import uuid4

import pyarrow as pa
import pytest

import codemill
from codemill import CodemillError, DocumentStage, Drop, Made, RepositoryStage, Result, UsageError
from helpers import code, corpus, jsonl, tasks_run, write

SMALL = {"ingest": {"partition_size": 1000}}


def build(mill, *stages, sources="repos/*", output="out", **options):
    recipe = codemill.Recipe([mill.folder / sources], [*stages, "write"], mill.folder / output)
    return codemill.run(recipe, **{"workers": 0, "progress": False} | options)


def by_name(dataset):
    return {f"{row['repo']}/{row['path']}": row for row in codemill.texts(dataset)}


class Functions(DocumentStage):
    """Replaces a file with its functions."""

    makes_documents = True

    def process(self, doc):
        return [*(Made(part) for part in doc.text.split("\n\n\n") if part), Drop("split up")]


class Contents(RepositoryStage):
    """Numbers the files of a repository, drops the last, and makes a list of them."""

    reads = ("repo", "path")
    writes = {"place": pa.int32()}  # noqa: RUF012
    makes_documents = True

    def apply(self, table):
        assert len(set(table["repo"].to_pylist())) == 1
        rows = range(len(table))
        listing = Made(
            "\n".join(table["path"].to_pylist()), rows, {"language": "text", "place": -1}
        )
        return Result(
            {"place": rows}, {rows[-1]: Drop("last", None)}, {0: "first"}, {"calls": 1}, [listing]
        )


class InParts(Contents):
    max_repository_bytes = 2100


def test_a_made_document_has_its_parents_facts_and_a_row_in_the_ledger(mill):
    rows = [
        {"repo": f"r{n}", "path": "a.py", "text": code(n, 2), "license": "MIT", "stars": n}
        for n in range(20)
    ]
    write(mill.folder, {"rows.jsonl": jsonl(rows)})
    stages = {"ingest": {"keep": "stars"}}, {"split": {"validation": 0.3}}, "signals"
    plain = by_name(build(mill, *stages, sources="rows.jsonl"))
    dataset = build(mill, *stages, Functions(), sources="rows.jsonl")
    made = by_name(dataset)
    assert sorted(made) == sorted(f"{name}#{n}" for name in plain for n in (1, 2))
    assert {row["split"] for row in made.values()} == {"train", "validation"}
    ledger = {row["id"]: row for row in dataset.ledger().to_pylist()}
    for name, row in made.items():
        parent = plain[name.partition("#")[0]]
        assert row["text"] in parent["text"] and "num_lines" in parent.keys() - row.keys()
        for column in ("split", "license", "language", "stars"):
            assert row[column] == parent[column]
        assert ledger[row["id"]]["parents"] == [parent["id"]]
        assert ledger[parent["id"]]["reason"] == "split up"
    assert dataset.manifest["stages"][-2]["facts"] == {"made": 40}
    assert codemill.verify(dataset, deep=True) == []


def test_a_repository_comes_whole_and_sorted(mill):
    write(mill.folder / "repos", corpus(3, 4) | {"r0/__pycache__/f0.pyc": "ignored"})
    dataset = build(mill, SMALL, Contents())
    found = by_name(dataset)
    for repo in ("r0", "r1", "r2"):
        assert found[f"{repo}/f0.py#1"]["text"] == "f0.py\nf1.go\nf2.js\nf3.py"
        places = {row["path"]: row["place"] for row in found.values() if row["repo"] == repo}
        assert places == {"f0.py": 0, "f1.go": 1, "f2.js": 2, "f0.py#1": -1}
    assert dataset.manifest["stages"][1]["facts"] == {"made": 3, "calls": 3}
    assert dataset.manifest["stages"][1]["reasons"] == {"last": 3}
    assert codemill.why(dataset, "r0/f0.py")[0]["detail"] == "contents: first"


class SetUpOnce(RepositoryStage):
    reads = ("path",)
    writes = ("set_up",)
    _mark: str = ""

    def setup(self):
        self._mark = uuid4().hex

    def apply(self, table):
        return Result({"set_up": [self._mark] * len(table)})


def test_a_worker_sets_up_once_for_all_repositories(mill):
    write(mill.folder / "repos", corpus(12, 1))
    assert len({row["set_up"] for row in codemill.texts(build(mill, SetUpOnce()))}) == 1


def test_a_large_repository_comes_in_runs_of_folders_and_a_large_folder_in_shares(mill):
    names = [
        "a/1.py",
        "a/b/1.py",
        "a/b/2.py",
        "c/1.py",
        "c/2.py",
        *(f"d/{n}.py" for n in range(12)),
    ]
    write(mill.folder / "repos/big", {name: f"x = {n}\n" for n, name in enumerate(names)})
    dataset = build(mill, InParts())
    parts = sorted(row["text"].split() for row in codemill.texts(dataset) if "#" in row["path"])
    assert parts[:2] == [names[:3], names[3:5]] and len(parts) == 5
    assert sorted(name for part in parts for name in part) == sorted(names)
    assert dataset.manifest["stages"][1]["facts"]["repositories_in_parts"] == 1


def test_a_document_of_several_parents_has_all_their_licences_and_is_held_out_with_any(mill):
    licenses = ["MIT", "Apache-2.0 OR GPL-2.0-only", None, *["MIT"] * 17]
    rows = [{"path": f"{n}.py", "text": code(n), "license": own} for n, own in enumerate(licenses)]
    write(mill.folder, {"rows.jsonl": jsonl(rows)})
    split = {"split": {"validation": 0.3, "by": "file"}}
    made = by_name(build(mill, split, Contents(), sources="rows.jsonl"))["rows/0.py#1"]
    assert made["license"] == "(Apache-2.0 OR GPL-2.0-only) AND LicenseRef-unknown AND MIT"
    assert made["split"] == "validation"


@pytest.mark.parametrize("stage", [Functions(), Contents(), InParts()], ids=lambda own: own.name)
def test_made_documents_are_cached_and_the_same_for_any_partitions_and_workers(mill, stage):
    write(mill.folder / "repos", corpus(5, 6))
    first = build(mill, stage, stage)
    assert len({row["id"] for row in first.ledger().to_pylist()}) == len(first.ledger())
    assert tasks_run(build(mill, stage, stage)) == {}
    assert build(mill, SMALL, stage, stage, output="other", workers=2).version == first.version


def test_an_edit_to_an_inherited_column_alone_reaches_the_made_documents(mill):
    for license in ("MIT", "Apache-2.0"):
        write(mill.folder, {"rows.jsonl": jsonl([{"text": code(1, 1), "license": license}])})
        (made,) = codemill.texts(build(mill, Functions(), sources="rows.jsonl"))
        assert made["license"] == license


class Undeclared(DocumentStage):
    def process(self, doc):
        return Made("x")


class Renaming(Undeclared):
    makes_documents = True

    def process(self, doc):
        return Made("x", columns={"repo": "another"})


class Joining(codemill.MapStage):
    reads = ("text",)
    makes_documents = True

    def apply(self, table):
        return Result(made=[Made("x", [0, 1])])


@pytest.mark.parametrize(
    "stages, error, message",
    [
        ([Undeclared()], CodemillError, "Declare makes_documents = True"),
        ([Renaming()], CodemillError, "cannot set 'repo'"),
        ([Joining()], CodemillError, "only a RepositoryStage can"),
        ([Functions(), "split"], UsageError, "Move split before functions"),
        (["signals", Functions(), {"select": {"where": "num_lines > 1"}}], UsageError, "Move functions before signals"),
    ],
)  # fmt: skip
def test_what_would_give_wrong_documents_is_refused(mill, stages, error, message):
    write(mill.folder / "repos", corpus(1, 2))
    with pytest.raises(error, match=message):
        build(mill, *stages)
