"""Sources in a bucket, against a real server. The reference is a build of the same files on disk."""

import bz2
import glob
import gzip
import json
import lzma
import os
import shutil
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from proxy import FAULTS, every

import codemill
import seaweed
from codemill import CodemillError, UsageError
from codemill.recipe.plan import make_plan
from codemill.store.originals import originals
from codemill.store.paths import store_path
from helpers import TRAIN, cli, code, commit, corpus, git, jsonl, tasks_run, write
from seaweed import upload

pytestmark = pytest.mark.heavy

FOLDER = {
    ".gitignore": "build/\n*.gen.py\n",
    "LICENSE": "SPDX-License-Identifier: MIT",
    "build/a.py": "ignored",
    "src/.gitignore": "!kept.gen.py\n",
    "src/kept.gen.py": code(1),
    "src/lost.gen.py": "ignored",
    "src/__init__.py": "",
    "src/__pycache__/a.py": "ignored",
    "src/é 100% #1+[a]&~.py": code(2),
    "notes.zip": "unopened",
    "blog/entries/01/post.py": code(5),
}


def rows(name, count=60):
    return [
        {"repo": f"{name}/{n % 2}", "path": f"{n}.py", "text": code(f"{name}{n}"), "stars": n}
        for n in range(count)
    ]


def lines(name):
    return jsonl(rows(name)).encode()


def run(sources, output, *ending, workers=0, cache_dir=None, **options):
    stages = [{"ingest": {"partition_size": "4k"} | options}, *(ending or ["write"])]
    recipe = codemill.Recipe(sources if isinstance(sources, list) else [str(sources)], stages)
    cache_dir = cache_dir and str(cache_dir)
    return codemill.run(recipe, str(output), workers=workers, progress=False, cache_dir=cache_dir)


def downloads(proxy, folder):
    """The objects that were asked for, from there."""
    paths = (unquote(path) for method, path, _ in proxy.seen if method == "GET" and "?" not in path)
    start = f"{folder}/".removeprefix("s3:/")
    return [it.removeprefix(start) for it in paths if it.startswith(start)]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A source of every kind."""
    folder = tmp_path_factory.mktemp("files")
    write(folder / "app", FOLDER | corpus(2, 6))
    for kind in ("zip", "gztar"):
        shutil.make_archive(folder / kind, kind, folder / "app")
    pq.write_table(pa.Table.from_pylist(rows("p")), folder / "p.parquet", row_group_size=7)
    pa.feather.write_feather(pa.Table.from_pylist(rows("a")), folder / "a.arrow", chunksize=7)
    pa.csv.write_csv(pa.Table.from_pylist(rows("c")), folder / "c.csv")
    pq.write_to_dataset(pa.Table.from_pylist(rows("h", 6)), folder / "hive", ["repo"])
    data = {
        "plain.jsonl": lines("plain"),
        "g.jsonl.gz": gzip.compress(lines("g")),
        "x.jsonl.xz": lzma.compress(lines("x")),
        "b.jsonl.bz2": bz2.compress(lines("b")),
        "z.jsonl.zst": pa.compress(lines("z"), "zstd", asbytes=True),
        "array.json": json.dumps(rows("array"), indent=1),
        "hive/_SUCCESS": "",
        "single.py": code(3),
        ".hidden/a.py": code(4),
    }
    return write(folder, data)


@pytest.fixture
def stored(files, bucket):
    upload(files, bucket / "in")
    return bucket / "in"


def test_every_kind_of_source_gives_the_local_version_through_faults(
    files, stored, bucket, proxy, tmp_path
):
    options = {"keep": "stars", "exclude_repos": "g/1", "on_error": "skip"}
    local = run(files / "*", tmp_path / "local", **options)
    os.environ["CODEMILL_STORE_TIMEOUT"] = "2"
    proxy.rule = every(11)
    remote = run(stored / "*", tmp_path / "remote", **options)
    assert remote.version == local.version and remote.ledger() == local.ledger()
    assert len({*local.ledger()["source"].to_pylist()} - {"(excluded)"}) == 15 and len(local) > 500
    assert sum(bool(fault) for *_, fault in proxy.seen) >= len(FAULTS)


def test_workers_read_ranges_and_a_rerun_downloads_nothing(files, stored, bucket, proxy, tmp_path):
    local = run(files / "*", tmp_path / "local")
    places = {"output": bucket / "out", "cache_dir": bucket / "cache"}
    assert run(stored / "*", **places, workers=1).version == local.version
    assert downloads(proxy, stored).count("plain.jsonl") > 4

    codemill.gc(str(bucket / "out"), cache_dir=str(bucket / "cache"))
    proxy.reset()
    again = run(stored / "*", **places)
    assert again.version == local.version and "ingest" not in tasks_run(again)
    assert set(downloads(proxy, stored)) == {"app/.gitignore", "app/src/.gitignore", "c.csv"}

    (stored / "plain.jsonl").write(jsonl(rows("new", 1)).encode() + lines("plain"))
    (stored / "app/src/kept.gen.py").write(code(1).upper().encode())
    edited = run(stored / "*", **places)
    assert (
        len(edited) == len(local) + 1
        and 2 <= tasks_run(edited)["ingest"] <= 5 < tasks_run(local)["ingest"] / 10
    )
    assert code(1).upper() in [it["text"] for it in codemill.texts(edited)]


def test_an_unchanged_object_is_read_again_only_for_what_the_cache_lacks(bucket, proxy, tmp_path):
    for n in range(12):
        packed = shutil.make_archive(
            tmp_path / f"in/p{n}", "gztar", write(tmp_path / "one", {"a.py": code(n, 1)})
        )
    (bucket / "d.jsonl").write(lines("d"))
    upload(tmp_path / "in", bucket)
    first = run(bucket / "*", tmp_path / "out")

    (bucket / "p5.tar.gz").put(store_path(tmp_path / packed))
    proxy.reset()
    second = run(bucket / "*", tmp_path / "out")
    assert second.version != first.version
    assert "p5.tar.gz" in downloads(proxy, bucket) and len(downloads(proxy, bucket)) < 6

    for entry in sorted((tmp_path / ".out.codemill/entries").glob("??/*"))[::2]:
        entry.unlink()
    assert run(bucket / "*", tmp_path / "out").version == second.version
    assert len(run(bucket / "*", tmp_path / "out", exclude_repos="d/1")) == len(second) - 30
    assert len(run(bucket / "*", tmp_path / "out", exclude_repos="d")) == 12


@pytest.mark.parametrize("name", ["d.jsonl", "d.jsonl.gz", "d.parquet", "d.zip", "d.tar"])
def test_requests_do_not_grow_with_the_documents_of_a_file(bucket, proxy, tmp_path, name):
    many, path = rows("d", 1500), tmp_path / name
    if name == "d.parquet":
        pq.write_table(pa.Table.from_pylist(many), path, row_group_size=20)
    elif "jsonl" in name:
        path.write_bytes((gzip.compress if name.endswith("z") else bytes)(jsonl(many).encode()))
    else:
        commit(tmp_path / "d", {it["path"]: it["text"] for it in many})
        git(tmp_path / "d", "archive", "-o", path, "HEAD")
    (bucket / name).put(store_path(path))
    dataset = run(bucket / name, tmp_path / "out", partition_size="200k")
    assert len(dataset) == 1500
    assert len(downloads(proxy, bucket)) <= 6 * (tasks_run(dataset)["ingest"] + 1) < 100


@pytest.mark.parametrize("change", ["overwritten", "deleted"])
@pytest.mark.parametrize("name", ["plain.jsonl", "p.parquet", "a.arrow", "zip.zip", "gztar.tar.gz"])
def test_an_object_that_changes_during_a_run_stops_it(files, bucket, proxy, tmp_path, name, change):
    """Before its last request, when all else has been read. Nor is it taken for damage."""
    (source := bucket / name).put(store_path(files / name))
    run(source, tmp_path / "first", on_error="skip")
    left = [len(downloads(proxy, bucket))]

    def rule(method, path):
        left[0] -= (is_read := method == "GET" and path.endswith(name))
        if is_read and not left[0]:
            source.unlink() if change == "deleted" else source.write(b"other" * 10**5)

    proxy.rule = rule
    with pytest.raises(CodemillError, match=f"{name} (changed|was deleted) .* Run again"):
        run(source, tmp_path / "out", on_error="skip")
    assert not (tmp_path / "out/latest").exists()


@pytest.mark.parametrize(
    "pattern", ["*", ".*", "*.jsonl*", "*/src/*.py", "**/*.py", "app/**", "**/r[01]", "*/nothing"]
)
def test_globs_match_as_pythons_do(files, stored, pattern):
    expected = glob.glob(pattern, root_dir=files, recursive=True)
    found = [it.location.removeprefix(f"{stored}/") for it in originals(f"{stored}/{pattern}")]
    assert found == sorted(it for it in expected if it != "app/")


def test_lists_name_what_is_beside_them_or_elsewhere(files, stored, bucket, tmp_path):
    local = run([str(files / it) for it in ("app", "*.gz", "p.parquet")], tmp_path / "out")
    (bucket / "lists/all.txt").write(f"../in/app\n{stored}/*.gz\n{files}/p.parquet".encode())
    write(tmp_path, {"all.txt": f"{stored}/app/\n{stored}/*.gz # both\n{stored}/p.parquet\n"})
    for source in (bucket / "lists/all.txt", tmp_path / "all.txt"):
        assert run(source, tmp_path / "out").version == local.version


@pytest.mark.parametrize("ending", [["write"], [TRAIN, "encode", "shard"]])
def test_a_version_in_a_bucket_is_a_source(files, bucket, tmp_path, ending):
    for output in (tmp_path / "first", bucket / "first"):
        first = run(files / "p.parquet", output, *ending, keep="stars")
    options = {"keep": "stars", "exclude_repos": "p/1"}
    local = run(tmp_path / "first", tmp_path / "local", **options)
    assert len(local) == 30
    for name in ("first", "first/latest", f"first/{first.version[:6]}"):
        remote = run(bucket / name, tmp_path / "remote", workers=int(name == "first"), **options)
        assert remote.version == local.version


def test_output_inside_the_source_is_not_read_and_the_version_rebuilds(files, stored, tmp_path):
    local = run(files / "app", tmp_path / "out")
    for output in ("out", "out", "other"):
        built = run(stored / "app", stored / "app" / output, cache_dir=stored / "app/cache")
        assert built.version == local.version
    assert codemill.reproduce(built, tmp_path / "again", workers=0, progress=False).reproduced


def test_checkouts_are_read_as_they_lie(bucket, tmp_path, caplog):
    for name in ("mine", "theirs"):
        commit(tmp_path / f"in/{name}", {"a.py": code(name)})
    git(tmp_path / "in/theirs", "remote", "add", "origin", "git@example.com:ann/tool.git")
    upload(tmp_path / "in", bucket / "in")
    local = run(
        [{"path": str(tmp_path / "in"), "worktree": True}], tmp_path / "out", exclude_repos="ann"
    )
    assert run(bucket / "in", tmp_path / "out", exclude_repos="ann").version == local.version
    assert len(local) == 1 and "in/mine is read as its files lie" in caplog.text
    with pytest.raises(UsageError, match="git cannot read commits from"):
        run([{"path": f"{bucket}/in/mine", "rev": "main"}], tmp_path / "out")


def test_a_bare_repository_is_not_taken_for_a_folder_of_hooks(bucket, tmp_path):
    commit(tmp_path / "work", {"a.py": code(1)})
    git(tmp_path, "clone", "--bare", "work", "in/app.git")
    upload(write(tmp_path / "in", {"lib/b.py": code(2)}), bucket / "in")
    for source in (bucket / "in", bucket / "in/*"):
        with pytest.raises(CodemillError, match="cannot read a bare repository"):
            run(source, tmp_path / "out")
        ledger = run(source, tmp_path / "out", on_error="skip").ledger()
        assert sorted(ledger["reason"].to_pylist(), key=str) == [None, "broken"]


def test_opt_outs_find_archives_as_on_a_disk_even_from_the_cache(bucket, tmp_path):
    for folder in ("new", "old"):
        files = write(tmp_path / folder, {"a.py": code(folder)})
        shutil.make_archive(tmp_path / "in" / folder / "tool", "zip", files)
    upload(tmp_path / "in", bucket / "in")
    local = run(tmp_path / "in/*/*", tmp_path / "local")
    assert local.provenance["origins"] == {"new/tool": [], "old/tool": []}
    for output in (tmp_path / "first", tmp_path / "cached"):
        remote = run(bucket / "in/*/*", output, cache_dir=tmp_path / "cache")
        assert remote.provenance["origins"] == local.provenance["origins"]
        assert [it.documents for it in codemill.holding(output, "ann/tool").versions] == [2]
    assert "ingest" not in tasks_run(remote)


def test_each_option_reaches_objects_that_are_not_read_again(files, bucket, tmp_path):
    names = ("p.parquet", "zip.zip")
    for name in names:
        (bucket / name).put(store_path(files / name))
    seen = set()
    for source, options in (
        ({}, {}),
        ({}, {"keep": "stars"}),
        ({}, {"exclude": "*1.py"}),
        ({}, {"languages": "go"}),
        ({"columns": {"repo": "stars"}}, {}),
    ):
        local, remote = (
            run([{"path": str(folder / it)} | source for it in names], tmp_path / out, **options)
            for folder, out in ((files, "local"), (bucket, "remote"))
        )
        assert remote.version == local.version
        seen.add(remote.manifest["content"]["index"])
    assert len(seen) == 5


@pytest.mark.parametrize("name", ["zip.zip", "gztar.tar.gz", "p.parquet", "g.jsonl.gz"])
def test_a_worker_without_keys_does_not_take_an_object_for_broken(
    files, bucket, tmp_path, monkeypatch, name
):
    def without_keys(*arguments, **options):
        raise UsageError("there are no credentials")

    (bucket / name).put(store_path(files / name))
    monkeypatch.setattr("obstore.store.S3Store.get", without_keys)
    with pytest.raises(CodemillError, match=r"^there are no credentials"):
        run(bucket / name, tmp_path / "out", on_error="skip")


def test_the_nodes_of_a_cluster_are_asked_for_each_bucket_that_is_read(files, stored, tmp_path):
    earlier = run(files / "single.py", stored.parent / "earlier")
    stages = [{"dedup": {"against": str(earlier.location)}}, "write"]
    plan = make_plan(codemill.Recipe([f"{stored}/*.zip", f"{stored}/app", str(files)], stages), {})
    assert list(plan.local_inputs()) == [files, stored / "app", earlier.location]


@pytest.mark.parametrize(
    ("source", "key", "message"),
    [
        ("s3://absent/in/*", seaweed.KEY, "there is no bucket s3://absent"),
        ("s3://corpus/in", "wrong", "refused access to s3://corpus/in"),
        ("s3://corpus/absent/*.jsonl", seaweed.KEY, "nothing is at s3://corpus/absent/*.jsonl"),
    ],
)
def test_what_cannot_be_read_is_one_line(proxy, tmp_path, source, key, message):
    environment = os.environ | {"AWS_ACCESS_KEY_ID": key}
    code = 2 if "nothing" in message else 1
    said = cli("build", source, "-o", tmp_path / "out", env=environment, code=code).stderr
    assert message in said and len(said.splitlines()) == 1 and seaweed.SECRET not in said


def test_an_archive_is_held_as_it_would_be_left_out(files, bucket, tmp_path):
    for name in ("pantry-main", "other"):
        (bucket / f"{name}.zip").write((files / "zip.zip").read_bytes())
    sources = [{"path": f"{bucket}/*.zip", "name": "web"}]
    without = run(sources, tmp_path / "without", exclude_repos="ada/pantry")
    assert {it["repo"] for it in codemill.texts(without)} == {"web/other"}
    run(sources, tmp_path / "all")
    (holder,) = codemill.holding(tmp_path / "all", "ada/pantry").versions
    assert list(holder.repos) == ["web/pantry-main"]
