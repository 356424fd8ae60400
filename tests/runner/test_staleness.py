"""Ways in which a stage could depend on something that its cache key does not show."""

import glob
import json
import os
import py_compile
import subprocess
from pathlib import Path
from typing import ClassVar

import pytest

import codemill
from codemill import CodemillError
from codemill._util.files import locked
from helpers import COMMAND, TRAIN, cli_json, code, contents, corpus, decoded, write

STAGE = """
import codemill

class Short(codemill.DocumentStage):
    def process(self, doc):
        return codemill.Drop("long") if len(doc.text) > {} else None
"""
STAGES = [{"decontaminate": {"benchmarks": "bench"}}, "mine:Short", TRAIN, "encode", "shard"]


@pytest.fixture
def job(tmp_path):
    write(tmp_path / "repos", corpus(1, 12))
    recipe = json.dumps({"sources": ["repos/*"], "stages": STAGES})
    return write(
        tmp_path, {"r.yaml": recipe, "mine.py": STAGE.format(9999), "bench/a.py": code(77)}
    )


def version(job, output, process=False):
    return contents(cli_json("run", "r.yaml", "-o", output, cwd=job, process=process)["path"])


@pytest.mark.parametrize(
    "name, text",
    [("mine.py", STAGE.format(400)), ("bench/a.py", code(6, 7))],
    ids=["code", "input"],
)
def test_an_edit_after_planning_stops_the_run_and_spoils_nothing(job, name, text):
    before = (job / name).read_text()
    (job / "out").mkdir()
    command = [*COMMAND, "run", "r.yaml", "-o", "out", "--workers", "1"]
    with locked(job / "out"):  # which holds the run up once it has its plan
        run = subprocess.Popen(command, cwd=job, stderr=subprocess.PIPE, text=True)
        assert "Waiting for it" in run.stderr.readline()
        write(job, {name: text})
    assert "changed during the run" in run.communicate()[1] and run.returncode == 1
    write(job, {name: before})
    assert version(job, "out") == version(job, "cold")


class Meddling(codemill.RepositoryStage):
    """It edits its own list, as a user might while it runs."""

    reads: ClassVar = ("path",)
    words: codemill.Location

    def input_digests(self):
        return {"words": Path(self.words).read_text()}

    def apply(self, table):
        Path(self.words).write_text("another list")
        return codemill.Result()


def test_an_edit_while_a_repository_stage_runs_stops_the_run(mill):
    write(mill.folder, {"words.txt": "a list"})
    with pytest.raises(CodemillError, match="changed during the run"):
        mill.repo({"a.py": code(1)}, Meddling(words=str(mill.folder / "words.txt")))


def test_an_edit_that_pythons_bytecode_cache_misses(job):
    py_compile.compile(path := job / "mine.py", doraise=True)
    first, before = version(job, "out"), path.stat()
    path.write_text(STAGE.format(" 400"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    warm = version(job, "out", process=True)
    assert codemill.diff(
        *(job / "out" / it.version for it in codemill.list_versions(job / "out"))
    ).code == ["short"]
    path.touch()
    assert warm == version(job, "cold") and warm["index.parquet"] != first["index.parquet"]


class Inner(codemill.MapStage):
    reads: ClassVar = ("go_version",)

    def apply(self, table):
        return codemill.Result()


class Undeclared(codemill.GlobalStage):
    reads: ClassVar = ("text",)

    way: str

    def run(self, partitions, context):
        {
            "read": lambda: partitions[0].read(["go_version"]),
            "map": lambda: context.map(Inner(), partitions),
            "publish": lambda: context.publish("stats", {}),
            "artifact": lambda: context.artifact("sources"),
        }[self.way]()
        return partitions


@pytest.mark.parametrize(
    "way, where",
    [("read", "reads"), ("map", "reads"), ("publish", "publishes"), ("artifact", "uses")],
)
def test_a_global_stage_gets_only_what_it_declares(mill, way, where):
    with pytest.raises(CodemillError, match=f"does not declare .* Add that to `{where}`"):
        mill.repo({"a.go": "package a"}, Undeclared(way=way))


class Words(codemill.DocumentStage):
    writes: ClassVar = ("text",)

    lists: codemill.Location

    def process(self, doc):
        paths = sorted(glob.glob(self.lists, recursive=True))
        return {"text": " ".join(Path(it).stem + Path(it).read_text() for it in paths)}


def test_an_edit_or_a_new_name_deep_under_a_glob_is_seen(mill):
    stage = Words(lists=str(mill.folder / "lists/**/*.txt"))
    write(mill.folder, {"lists/x/a.txt": "1", "lists/x/y/z/b.txt": "2"})
    first = mill.repo({"a.py": "x"}, stage)
    write(mill.folder, {"lists/x/y/z/b.txt": "3"})
    assert decoded(mill.repo({}, stage)) == {"a.py": "a1 b3"}
    assert not codemill.reproduce(first, workers=0, progress=False).reproduced
    (mill.folder / "lists/x/a.txt").rename(mill.folder / "lists/x/c.txt")
    assert decoded(mill.repo({}, stage)) == {"a.py": "c1 b3"}


def test_an_edit_behind_a_link_in_a_folder_is_seen(tmp_path):
    write(tmp_path, {"real/a": "1", "lists/b": "2"})
    for name, target in (("linked", "real"), ("circle", "lists")):
        (tmp_path / "lists" / name).symlink_to(tmp_path / target)
    before = (stage := Words(lists=str(tmp_path / "lists"))).input_digests()
    write(tmp_path, {"real/a": "3"})
    assert stage.input_digests() != before
