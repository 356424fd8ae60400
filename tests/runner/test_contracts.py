"""A kind of source and a kind of output from a user's own package, through public names alone."""

import csv
import json
import os
import sqlite3
import sys
from contextlib import closing
from typing import ClassVar

import pyarrow as pa
import pytest

import codemill
from codemill import CodemillError, UsageError
from helpers import by_name, cli, cli_json, code, corpus, ledger, tasks_run, write

PACKAGE = """
import csv, sqlite3
from functools import partial
import codemill

class Sqlite(codemill.FileReader):
    table: str

    def repositories(self, reading):
        query = f"select path, length(cast(text as blob)), rowid from {self.table}"
        rows = sqlite3.connect(reading.source.path).execute(query)
        yield codemill.Repository(self.table, [codemill.File(*row) for row in rows])

    def read(self, files, reading):
        store, query = sqlite3.connect(reading.source.path), f"select text from {self.table} where rowid = ?"
        return (store.execute(query, [it.handle]).fetchone()[0].encode() for it in files)

def save(partition, path):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows(map(dict.values, partition.read(Csv.reads).to_pylist()))

class Csv(codemill.OutputStage):
    reads = ("path", "language", "text")

    def write(self, partitions, folder, context):
        context.call(partial(save, it, folder / f"{n}.part") for n, it in enumerate(partitions))
        with open(folder / "all.csv", "wb") as file:
            for number in range(len(partitions)):
                file.write((part := folder / f"{number}.part").read_bytes())
                part.unlink()
        return codemill.Output("csv", summary={"columns": self.reads})
"""
POINTS = "[codemill.readers]\nsqlite = shop.mill:Sqlite\n[codemill.stages]\ncsv = shop.mill:Csv\n"
FILES = {"b.py": code(1), "a.go": code(2, language="go"), "copy.py": code(1), "notes.bin": "x"}


def test_a_package_adds_a_source_and_an_output(tmp_path):
    source = {"path": "code.db", "reader": "sqlite", "options": {"table": "app"}}
    recipe = {"sources": [source], "stages": ["dedup", "csv"], "output": "out"}
    installed = {
        "shop/__init__.py": "",
        "shop/mill.py": PACKAGE,
        "shop-1.dist-info/METADATA": "Name: shop\nVersion: 1\n",
        "shop-1.dist-info/entry_points.txt": POINTS,
    }
    write(tmp_path / "site-packages", installed)
    write(tmp_path, {"r.yaml": json.dumps(recipe)})
    with closing(sqlite3.connect(tmp_path / "code.db")) as store, store:
        store.execute("create table app (path, text)")
        store.executemany("insert into app values (?, ?)", FILES.items())
    at = {
        "cwd": tmp_path,
        "env": os.environ | {"PYTHONPATH": os.pathsep.join(["site-packages", *sys.path])},
    }

    assert "2 documents as csv in" in cli("run", "r.yaml", "--workers", 1, **at).stdout
    dataset = codemill.open_dataset(tmp_path / "out")
    with open(dataset.path / "all.csv", newline="") as file:
        assert [*csv.reader(file)] == [["a.go", "go", FILES["a.go"]], ["b.py", "python", code(1)]]
    assert (dataset.kind, dataset.manifest["format_version"]) == ("csv", 3)
    assert codemill.why(dataset, "copy.py")[0]["detail"] == "of app/b.py"
    assert codemill.verify(dataset, deep=True) == []
    assert "From files to csv" in codemill.report(dataset).read_text()
    assert codemill.list_versions(tmp_path / "out")[0].documents == 2
    for needs_tokens in (
        dataset.documents,
        dataset.tokens,
        lambda: codemill.export(dataset, "bin"),
    ):
        with pytest.raises(UsageError, match="holds csv files, and no tokens"):
            needs_tokens()
    again = ["-o", "again", "--set", "ingest.partition_size=500", "--workers", 0]
    assert cli_json("run", dataset.path, *again, **at)["reproduced"]

    write(
        tmp_path, {"site-packages/shop/mill.py": PACKAGE.replace(".encode()", ".upper().encode()")}
    )
    edited = cli_json("run", "r.yaml", "--workers", 0, **at)["path"]
    assert codemill.diff(dataset, edited).changed == ["app/a.go", "app/b.py"]


class Numbers(codemill.RowReader):
    needs_location = False

    count: int
    broken: int | None = None

    def blocks(self, reading):
        return (codemill.Block(n, first=n + 1) for n in range(self.count))

    def read(self, block, reading):
        if block.handle == self.broken:
            raise codemill.BrokenSourceError("no answer")
        return code(block.handle).encode()

    def rows(self, data, reading):
        yield {"content": data.decode(), "lang": "Python"}


def test_a_row_reader_needs_no_path_and_is_cached_by_what_it_reads(mill):
    dataset = mill.run([{"reader": Numbers(count=2), "name": "n"}])
    assert by_name(dataset) == {"n/n:1": code(0), "n/n:2": code(1)}
    assert tasks_run(mill.run([{"reader": Numbers(count=2), "name": "n"}])) == {}
    assert codemill.reproduce(dataset, workers=0, progress=False).reproduced

    broken = [{"reader": Numbers(count=2, broken=1), "name": "n"}]
    with pytest.raises(CodemillError, match=r"no answer.*on_error=skip"):
        mill.run(broken)
    assert ledger(mill.run(broken, {"ingest": {"on_error": "skip"}}))["n:2"]["reason"] == "broken"


@pytest.mark.parametrize(
    "source, message",
    [
        ({"reader": "jsnol"}, "no reader 'jsnol'. Did you mean 'jsonl'"),
        ({"reader": f"{__name__}:Numbers", "options": {"cont": 1}}, "Did you mean 'count'"),
        ({"path": ".", "options": {"count": 1}}, "Name one with `reader`"),
        ({"reader": "codemill:Drop"}, "must subclass FileReader or RowReader"),
        ({"reader": "jsonl"}, "needs a `path`"),
    ],
)
def test_a_wrong_reader_is_refused_before_any_work(mill, source, message):
    with pytest.raises(UsageError, match=message):
        mill.run([source])
    assert not mill.output.exists()


def test_a_built_in_reader_can_be_named_for_a_file_whose_name_does_not_tell(mill):
    write(mill.folder, {"rows.txt": '{"text": "word"}\n'})
    dataset = mill.run([{"path": mill.folder / "rows.txt", "reader": "jsonl"}])
    assert [*by_name(dataset).values()] == ["word"]


class Careless(codemill.OutputStage):
    file: str = "notes"
    kind: str | None = "notes"

    def write(self, partitions, folder, context):
        (folder / self.file).write_text("mine")
        return self.kind and codemill.Output(self.kind)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"file": "index.parquet"}, "Write into a subfolder"),
        ({"kind": None}, "must return an Output"),
        ({"kind": "text"}, "that of the write stage"),
        ({"kind": "tokens"}, "that of the shard stage"),
    ],
)
def test_an_output_stage_that_breaks_its_contract_is_told_so(mill, options, message):
    recipe = codemill.Recipe([write(mill.folder / "r", {"a.py": "x"})], [Careless(**options)])
    with pytest.raises(CodemillError, match=message):
        codemill.run(recipe, mill.output, workers=0, progress=False)


class Score(codemill.DocumentStage):
    writes: ClassVar = {"score": pa.int8()}

    value: float = 1
    log: str | None = None

    def setup(self):
        self._bonus = 1
        if self.log:
            with open(self.log, "a") as file:
                print(os.getpid(), file=file)

    def process(self, doc):
        return {"score": self.value + self._bonus if doc.path == "f0.py" else None}


class Types(codemill.GlobalStage):
    reads: ClassVar = ("score",)

    def run(self, partitions, context):
        context.record(types=sorted({str(it.read(["score"])["score"].type) for it in partitions}))
        return partitions


def test_a_declared_type_holds_in_every_partition_and_setup_runs_once_in_each_worker(mill):
    log = mill.folder / "log"
    stages = {"ingest": {"partition_size": "1k"}}, Score(log=str(log)), Types()
    dataset = mill.repos(corpus(2), *stages, workers=2)
    assert dataset.run_report[2].facts == {"types": ["int8"]}  # also where all values are None
    workers = log.read_text().split()
    assert 1 <= len(workers) == len(set(workers)) <= 2 < tasks_run(dataset)["score"]
    mill.repos(corpus(2), *stages)
    assert log.read_text().split() == workers


@pytest.mark.parametrize("value", [0.5, 300])
def test_a_value_that_does_not_fit_its_column_is_refused(mill, value):
    with pytest.raises(CodemillError, match="the column 'score' is not of int8"):
        mill.repo({"f0.py": "x"}, Score(value=value))


class Constant(codemill.FileReader):
    needs_location = False

    text: str

    def repositories(self, reading):
        yield codemill.Repository(reading.source.name, [codemill.File("a.py", 1, key="same")])

    def read(self, files, reading):
        return [self.text.encode()]


def test_each_source_is_keyed_by_its_own_readers_options(mill):
    for texts in ("ab", "ba"):
        sources = [
            {"reader": Constant(text=it), "name": name}
            for it, name in zip(texts, "xy", strict=True)
        ]
        assert by_name(mill.run(sources)) == {"x/a.py": texts[0], "y/a.py": texts[1]}
