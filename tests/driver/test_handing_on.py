"""What travels with an output: no unredacted text, no excluded name and no absolute path."""

import errno
import os
import shutil
import zipfile
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import codemill
from codemill import UsageError
from codemill.dataset.manifest import read_sealed, write_sealed
from helpers import (
    ROOT,
    cache_of,
    cached_bytes,
    code,
    commit,
    contents,
    git,
    jsonl,
    tasks_run,
    write,
)

QUIET = {"workers": 0, "progress": False}
SECRET = "q7Vm2Kx9" + "Tb4Rw8Zn3Hc6"
TOKENIZER = ROOT / "tests/fixtures/format-1/bytes-only"


def run(sources, output, *stages, **options):
    return codemill.run(codemill.Recipe(sources, [*stages, "write"], output), **QUIET, **options)


def files_with(folder, *words):
    """By name or by content, with Parquet decoded."""
    found = []
    for path in filter(Path.is_file, folder.rglob("*")):
        data = path.read_bytes() + str(path.relative_to(folder)).encode()
        if path.suffix == ".parquet":
            data += str(pq.read_table(path).to_pylist()).encode()
        found += [(path.name, word) for word in words if str(word).encode() in data.lower()]
    return found


class Listed(codemill.DocumentStage):
    """Takes a path without declaring it as a `Location`."""

    file: str

    def process(self, doc):
        return None


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Every excluded name has `heron` in it, and each comes in by another way."""
    folder = tmp_path_factory.mktemp("project")
    files = {"heron_plan.py": code(9), ".gitignore": "*.log\n", "heron.log": "x"}
    write(folder / "repos/heron-plain", files)
    write(folder, {"repos/shop/a.py": code(1), "asked/heron.txt": "heron-idle\nheron-rows/*\n"})
    (folder / "repos/heron-empty").mkdir()
    for name in ("repos/heron-renamed", "repos/all/heron-inner", "repos/all/open", "url/heron-url"):
        commit(folder / name, {"b.py": code(name)})
    git(folder / "repos/heron-renamed", "remote", "add", "origin", "git@example.com:heronry/x.git")
    with zipfile.ZipFile(folder / "repos/heron-zip.zip", "w") as archive:
        archive.writestr("heron.py", code(3))
    rows = [
        {"repo": repo, "path": f"{repo}.py", "text": code(repo)} for repo in ("heron-rows/x", "a/b")
    ]
    write(folder, {"repos/rows.jsonl": jsonl(rows), "repos/heron-data.jsonl": '{"text": "x"}\n{\n'})
    write(
        folder,
        {
            "repos/broken.git/HEAD": "x",
            "repos/broken.git/refs/x": "",
            "repos/broken.git/objects/x": "",
        },
    )
    write(folder, {"repos/cut.parquet": "x", "bench.jsonl": jsonl([{"text": code(7, 9)}])})
    commit(folder / "url/fetched", {"c.py": code(4)})
    entries = ["heron-[pezdiu]*", "heronry", str(folder / "asked/heron.txt")]
    stages = [
        {"ingest": {"exclude_repos": entries, "on_error": "skip"}},
        {"decontaminate": {"benchmarks": folder / "bench*.jsonl"}},
        Listed(file=str(folder / "bench.jsonl")),
        "tag",
        {"indent": {"mode": "atomic"}},
        {"encode": {"tokenizer": shutil.copytree(TOKENIZER, folder / "tokenizer")}},
        "shard",
    ]
    urls = [f"file://{folder}/url/{name}" for name in ("heron-url", "fetched", "missing")]
    recipe = codemill.Recipe([folder / "repos/*", *urls], stages)
    return folder, recipe, codemill.run(recipe, folder / "out", profile=True, **QUIET)


def test_no_file_names_an_excluded_repository_or_an_absolute_path(project, tmp_path):
    folder, _, dataset = project
    codemill.report(dataset)
    codemill.export(dataset, "parquet", folder / "out/text", text=True)
    assert files_with(folder / "out", "heron", folder, ROOT) == []
    assert {doc.repo for doc in dataset.documents()} == {"shop", "all/open", "a/b", "fetched"}
    assert dataset.manifest["stages"][0]["reasons"] == {"excluded repo": 10, "broken": 3}
    assert dataset.ledger()["reason"].to_pylist().count("excluded repo") == 10


def test_a_glob_stays_as_it_is_even_if_this_machine_has_such_a_path(tmp_path):
    stage = {"filter": {"ignore_linguist": ["/usr/lib"]}}
    dataset = run([write(tmp_path / "app", {"a.py": code(1)})], tmp_path / "out", stage)
    assert dataset.manifest["recipe"]["stages"][1]["filter"]["ignore_linguist"] == ["/usr/lib"]


def test_why_finds_an_excluded_repository_by_its_name(project):
    dataset = project[2]
    for path in ("repos/Heron-Plain/heron_plan.py", "heron-rows/x", "all/heron-inner/b.py"):
        assert [row["reason"] for row in codemill.why(dataset, path)] == ["excluded repo"]
    assert codemill.why(dataset, "heron-other/a.py") == []


def test_a_version_is_rebuilt_with_neither_its_cache_nor_its_list(project, tmp_path):
    moved = shutil.copytree(project[0], tmp_path / "moved", ignore=shutil.ignore_patterns(".out*"))
    shutil.rmtree(moved / "asked")
    again = codemill.reproduce(moved / "out", tmp_path / "again", **QUIET)
    assert (again.reproduced, again.differences) == (True, [])
    assert contents(again.dataset.path) == contents(project[2].path)
    assert files_with(tmp_path / "again", "heron") == []

    less = codemill.reproduce(moved / "out", overrides={"ingest.exclude_repos": "shop"}, **QUIET)
    changes = codemill.diff(project[2], less.dataset)
    assert (changes.added, list(changes.recipe)) == ([], ["ingest.exclude_repos"])
    assert [(cause.document, cause.reason) for cause in changes.causes] == [
        ("shop/a.py", "excluded repo")
    ]


def test_a_version_that_is_built_from_another_does_not_name_what_it_excludes(tmp_path):
    for name in ("heron", "shop", "heron-bare"):
        commit(tmp_path / name, {"a.py" if name != "heron-bare" else "a.xyz0": code(name)})
        git(tmp_path / name, "remote", "add", "origin", f"https://example.com/{name}/{name}")
    first = run([tmp_path / "*"], tmp_path / "first")
    second = run([first.path], tmp_path / "second", {"ingest": {"exclude_repos": "heron*"}})
    assert codemill.reproduce(second, **QUIET).reproduced
    assert files_with(tmp_path / "second", "heron") == []


def test_far_paths_are_known_only_to_the_private_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "alice"))
    source = write(tmp_path / "alice/clients/shop", {"a.py": code(1)})
    dataset = run([source], out := tmp_path / "srv/out", cache_dir=tmp_path / "alice/cache")
    assert files_with(out, "alice", "clients") == []
    copy = shutil.copytree(out, tmp_path / "backup/of/out")
    assert codemill.reproduce(copy, **QUIET).reproduced
    assert tmp_path / "alice/cache" in codemill.delete_versions(out, holding="x").caches
    shutil.rmtree(cache_of(out))
    with pytest.raises(UsageError, match="--moved shop=PATH") as refusal:
        codemill.reproduce(dataset, **QUIET)
    key = str(refusal.value).split("--moved ")[-1].partition("=")[0]
    assert codemill.reproduce(dataset, moved={key: source.parent}, **QUIET).reproduced


def test_a_copy_without_provenance_is_whole(project, tmp_path):
    dataset = project[2]
    copy = shutil.copytree(dataset.path, tmp_path / "copy", ignore=shutil.ignore_patterns("prov*"))
    write(copy, {".gitattributes": "x", ".cache/huggingface/download/x": "x"})
    assert codemill.verify(copy, deep=True) == []
    assert codemill.diff(copy, dataset) == codemill.diff(dataset, dataset)
    assert codemill.trace(copy, "train", 5).path and codemill.report(copy, tmp_path / "page.html")
    rest = run([copy], tmp_path / "next", {"ingest": {"exclude_repos": "shop"}})
    assert len(rest) == len(dataset) - 1
    with pytest.raises(UsageError, match=r"has no provenance\.json"):
        codemill.reproduce(copy)


class Watching(codemill.OutputStage):
    """Looks at the output as a kill would leave it, with text in scratch and in the draft."""

    output: str

    def write(self, partitions, folder, context):
        write(context.scratch, {"text": SECRET})
        write(folder, {"own/text": "x"})
        assert os.listdir(self.output) == [".codemill-lock"]
        return codemill.Output("own")


def test_a_run_keeps_its_text_beside_the_output_where_git_and_backups_skip_it(tmp_path):
    commit(tmp_path, {"app/conf.py": f'DB_PASSWORD = "{SECRET}"\n'})
    stages = ["redact", Watching(output=str(out := tmp_path / "out"))]
    codemill.run(codemill.Recipe([tmp_path / "app"], stages, out), **QUIET)
    assert SECRET.encode() in cached_bytes(out) and files_with(out, SECRET.lower()) == []
    assert git(tmp_path, "status", "--porcelain") == "?? out/"
    assert (cache_of(out) / "CACHEDIR.TAG").read_text().startswith("Signature: 8a477f597d28d1727")
    assert cache_of(out).stat().st_mode & 0o077 == 0
    whole = run([{"path": tmp_path, "worktree": True}], tmp_path / "other")
    assert whole.ledger()["path"].to_pylist() == ["app/conf.py"]


@pytest.fixture
def app(tmp_path):
    return [write(tmp_path / "app", {"a.py": code(1)})]


def test_the_cache_goes_home_if_it_cannot_lie_beside_the_output(app, tmp_path, monkeypatch):
    def replace(source, target, real=os.replace):
        if ("/home/" in str(source)) != ("/home/" in str(target)):
            raise OSError(errno.EXDEV, "another file system")
        real(source, target)

    monkeypatch.setenv("CODEMILL_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(os, "replace", replace)
    cache_of(tmp_path / "out").write_text("in the way")
    assert codemill.verify(run(app, tmp_path / "out")) == []
    assert len([*tmp_path.glob("home/builds/*/entries")]) == 1
    assert codemill.gc(tmp_path / "out", keep=0).freed_files


def test_an_output_inside_another_keeps_its_cache_outside_both(app, tmp_path):
    run(app, tmp_path / "out")
    assert set(tasks_run(run(app, tmp_path / "out/inner"))) == {"write"}
    assert not [*(tmp_path / "out").rglob("entries")]
    for output in ("out", "out/inner"):
        with pytest.raises(UsageError, match="would lie in the output"):
            run(app, tmp_path / output, cache_dir=tmp_path / "out/cache")


@pytest.mark.parametrize("mover", ["run", "gc"])
def test_a_cache_inside_the_output_is_moved_out(app, tmp_path, mover):
    run(app, out := tmp_path / "out")
    (out / ".cache").mkdir()
    for name in ("entries", "runs", "fetched-by-codemill"):
        (cache_of(out) / name).rename(out / ".cache" / name)
    write(out, {".cache/mine": "x"})
    if mover == "gc":
        codemill.gc(out)
    assert tasks_run(run(app, out)) == {}
    assert os.listdir(out / ".cache") == ["mine"]


def test_gc_finds_every_cache_and_what_killed_runs_left(app, tmp_path):
    shared = write(tmp_path / "shared", {"mine.txt": "x"})
    for cache in (None, shared, tmp_path / "own"):
        run(app, tmp_path / "out", cache_dir=cache)
    write(next(shared.glob("work/[0-9a-f]*")), {".codemill-tmp-killed/scratch/text": SECRET})
    codemill.gc(tmp_path / "out", keep=0)
    assert not [*tmp_path.glob("*/entries/??/*")] and files_with(shared, SECRET.lower()) == []
    assert not (shared / "CACHEDIR.TAG").exists() and (shared / "entries/CACHEDIR.TAG").exists()


@pytest.mark.parametrize(
    ("output", "release"), [("format-1/plain", "e5b99ad"), ("format-2/text", "349348c")]
)
def test_a_rebuild_under_another_release_says_what_to_install(output, release, caplog):
    with pytest.raises(UsageError, match="no longer at"):
        codemill.reproduce(ROOT / "tests/fixtures" / output)
    assert f"commit {release}" in caplog.text and " numpy==2.4.6 " in caplog.text


def test_a_rebuild_that_differs_says_which_libraries_to_install(app, tmp_path):
    path = run(app, tmp_path / "out").path / "provenance.json"
    stored = read_sealed(path)
    write_sealed(path, stored | {"libraries": stored["libraries"] | {"pyarrow": "1.0"}})
    write(app[0], {"b.py": code(2)})
    assert "pyarrow==1.0" in codemill.reproduce(path.parent, **QUIET).differences[-1]


def test_diff_fills_in_defaults(app, tmp_path):
    stages = [{"ingest": {"exclude_repos": "gone"}}, {"dedup": {"ngram": 7}}, "split"]
    new = run(app, tmp_path / "out", *stages)
    old = shutil.copytree(new.path, tmp_path / "old")
    stages = [{"ingest": {"edition": 1, "exclude_repos": ["gone"]}}, {"dedup": {}}, {"split": {}}]
    recipe = new.manifest["recipe"] | {"stages": [*stages, {"write": {}}], "edition": 1}
    write_sealed(old / "manifest.json", new.manifest | {"recipe": recipe})
    (old / "provenance.json").unlink()
    assert codemill.diff(old, new).recipe == {"dedup.ngram": (5, 7)}
    assert codemill.diff(new, old).recipe == {"dedup.ngram": (7, 5)}


@pytest.mark.parametrize(
    "ending",
    [
        ["write"],
        ["tag", {"indent": {"mode": "atomic"}}, {"encode": {"tokenizer": TOKENIZER}}, "shard"],
    ],
)
def test_a_version_as_a_source_keeps_the_marks_of_gitattributes(tmp_path, ending):
    marks = "api/* linguist-generated\nlibs/* linguist-vendored\nvendor/* -linguist-vendored\n"
    paths = ("api/a.py", "libs/b.py", "vendor/c.py", "d.py")
    app = write(tmp_path / "app", {".gitattributes": marks} | {path: code(path) for path in paths})
    raw = codemill.run(codemill.Recipe([app], ending, tmp_path / "raw"), **QUIET)
    later = codemill.texts(run([raw.path], tmp_path / "later", "filter"))
    assert {row["path"] for row in later} - {".gitattributes"} == {"vendor/c.py", "d.py"}
