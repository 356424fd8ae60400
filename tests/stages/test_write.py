"""Text out, a version as a source, and text from tokens."""

import datetime
import json
import shutil
from typing import ClassVar

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import codemill
from codemill.cli import building, inspecting, tokens
from helpers import ROOT, TRAIN, by_name, code, contents, corpus, jsonl, tasks_run, write

FILES = corpus(2, 8) | {"r0/odd.py": "x = '\u2028 <eos> é'\n", "r1/__init__.py": ""}
SAMPLE = {"path": "s.py", "prompt": "Add  two\n  numbers", "code": code(5), "task": "generate"}
TURNS = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]


class Rate(codemill.DocumentStage):
    writes: ClassVar = {
        "length": pa.int32(),
        "score": pa.float32(),
        "long": pa.bool_(),
        "words": pa.list_(pa.string()),
        "seen": pa.timestamp("ms"),
    }

    least: int = 0

    def process(self, doc):
        if (length := len(doc.text)) < self.least:
            return codemill.Drop("short", f"{length} < {self.least}")
        return {
            "length": length,
            "score": length / 4 if length else float("nan"),
            "long": length > 300,
            "words": doc.text.split()[:2],
            "seen": datetime.datetime(2020, 1, 2),
        }


def run(sources, output, *stages, **options):
    recipe = codemill.Recipe(sources, stages, output)
    return codemill.run(recipe, **{"workers": 0, "progress": False} | options)


def rows_of(path):
    if path.suffix == ".jsonl":
        return list(map(json.loads, path.read_text().splitlines()))
    return pq.read_table(path).to_pylist()


def rows_in(folder, split="*"):
    return [row for path in sorted(folder.glob(f"**/{split}-0*")) for row in rows_of(path)]


def texts(rows):
    return {f"{it['repo']}/{it['path']}": it["text"] for it in rows}


def said(command, *arguments):
    result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture(scope="module")
def repos(tmp_path_factory):
    return [write(tmp_path_factory.mktemp("repos"), FILES) / "*"]


@pytest.fixture(scope="module")
def clean(repos, tmp_path_factory):
    split = {"split": {"validation": 0.3}}
    return run(repos, tmp_path_factory.mktemp("text") / "clean", Rate(), split, "write", name="v1")


@pytest.mark.parametrize("format", ["parquet", "jsonl"])
def test_files_hold_every_text_and_copy_however_the_work_is_cut(repos, tmp_path, format):
    def built(size):
        stages = [{"ingest": {"partition_size": size}}, Rate(), {"split": {"validation": 0.3}}]
        stages += [{"mix": {"by": "long", "repeats": {True: 3}}}]
        last = {"write": {"format": format, "max_bytes": 2000}}
        return run(repos, tmp_path / str(size), *stages, last)

    dataset = built(700)
    assert contents(dataset) == contents(built(10**6))
    rows = rows_in(dataset.path)
    assert texts(rows) == texts(codemill.texts(dataset)) == FILES
    assert {it["split"] for it in rows_in(dataset.path, "validation")} == {"validation"}
    for name, text in FILES.items():
        own = [it for it in rows if f"{it['repo']}/{it['path']}" == name]
        repeated = len(text) > 300 and own[0]["split"] == "train"
        assert [it["copy"] for it in own] == ([0, 1, 2] if repeated else [0])
        assert (own[0]["length"], own[0]["words"]) == (len(text), text.split()[:2])
    for path in (dataset.path / format).iterdir():
        assert 0 < sum(len(it["text"].encode()) for it in rows_of(path)) <= 2000
    assert codemill.verify(dataset, deep=True) == []
    assert codemill.reproduce(dataset, tmp_path / "again", workers=0, progress=False).reproduced


def test_columns_keep_their_types_and_the_commands_show_them(clean):
    schema = pq.read_schema(clean.path / "parquet" / "train-00000.parquet")
    assert {name: schema.field(name).type for name in Rate.writes} == Rate.column_types
    (row,) = codemill.why(clean, "odd.py")
    stored = pq.read_table(clean.path / row["place"]["file"]).to_pylist()[row["place"]["offset"]]
    assert stored["text"] == FILES["r0/odd.py"]
    assert f"length = {len(stored['text'])}, long = false" in said(
        inspecting.why, clean.path, "odd.py"
    )
    assert said(tokens.show, clean.path, "r0/f0.py", "--text") == FILES["r0/f0.py"]
    assert "From files to text" in codemill.report(clean).read_text()
    assert codemill.list_versions(clean.path)[0].documents == len(FILES)


def test_a_changed_prompt_changes_the_content(tmp_path):
    def content(prompt):
        source = write(tmp_path, {"s.jsonl": jsonl([SAMPLE | {"prompt": prompt}])}) / "s.jsonl"
        return run([source], tmp_path / "out", "write").manifest["content"]

    assert content("one") != content("two")


def test_damaged_text_is_never_read(repos, tmp_path):
    dataset = run(repos, tmp_path / "out", {"write": {"format": "jsonl"}})
    path = dataset.path / "jsonl" / "train-00000.jsonl"
    path.write_bytes(path.read_bytes().replace(b"return", b"nruter", 1))
    assert codemill.verify(dataset) == [f"{path} does not match its checksum"]
    with pytest.raises(codemill.CodemillError, match="is not its recorded text"):
        run([dataset.path], tmp_path / "next", "write")


def test_diff_explains_a_changed_threshold(repos, tmp_path):
    low, high = (run(repos, tmp_path, Rate(least=it), "write") for it in (1, 120))
    gone = {name: len(text) for name, text in FILES.items() if 1 <= len(text) < 120}
    found = codemill.diff(low, high)
    assert list(found.recipe.values()) == [(1, 120)]
    assert {it.document: (it.change, it.stage, it.reason, it.detail) for it in found.causes} == {
        name: ("removed", "rate", "short", f"{length} < 120") for name, length in gone.items()
    }
    lines = said(inspecting.diff, high.path, low.path)
    assert (
        f"{len(gone)} no longer dropped by rate: short (changed: {next(iter(found.recipe))})"
        in lines
    )
    assert f"+ r0/odd.py ({gone['r0/odd.py']} < 120)" in lines


@pytest.mark.parametrize("formats", [["npy"], ["parquet"]])
def test_tokens_give_their_text_back(repos, tmp_path, formats):
    samples = write(tmp_path, {"s.jsonl": jsonl([SAMPLE])}) / "s.jsonl"
    stages = [Rate(), "tag", {"fim": {"rate": 0.5}}, "indent", TRAIN]
    stages += [{"encode": {"repo_context": True}}, {"mix": {"repeats": {"go": 2}}}]
    shard = {"formats": formats, "row_length": 64, "long_samples": "cut", "max_tokens": 640}
    dataset = run([*repos, samples], tmp_path / "out", *stages, {"shard": shard})
    exported = rows_in(codemill.export(dataset, "parquet", text=True).path)
    again = rows_in(run([dataset.path], tmp_path / "next", "write").path)
    for rows in exported, again:
        assert len(rows) == len(FILES) + 1
        assert texts(rows) == FILES | {"s/s.py": SAMPLE["code"]}
        assert {(it["prompt"], it["task"]) for it in rows} == {
            (None, None),
            (SAMPLE["prompt"], "generate"),
        }
    assert all(it["length"] == len(it["text"]) for it in exported)


def test_conversations_pass_through_text_and_not_through_tokens(tmp_path):
    rows = [{"messages": TURNS}, {"path": "a.py", "text": code(1)}]
    source = write(tmp_path, {"chat.jsonl": jsonl(rows)}) / "chat.jsonl"
    text = run([source], tmp_path / "text", {"write": {"format": "jsonl"}})
    assert json.loads(rows_in(text.path)[0]["conversation"])["messages"] == TURNS
    direct, indirect = (
        run([it], tmp_path / "tokens", TRAIN, "encode", "shard") for it in (source, text.path)
    )
    assert direct.manifest["content"]["tokens"] == indirect.manifest["content"]["tokens"]
    assert [it["templated"] for it in codemill.texts(direct)] == [True, False]
    after = run([direct.path], tmp_path / "next", "write")
    assert after.manifest["stages"][0]["reasons"] == {"conversation": 1}


@pytest.mark.parametrize("ending", [["write"], [TRAIN, "encode", "shard"]])
def test_a_users_column_is_not_taken_for_one_of_codemills(tmp_path, ending):
    rows = [{"path": f"{n}.py", "text": code(n), "kept": n, "templated": True} for n in (1, 2)]
    source = write(tmp_path, {"a.jsonl": jsonl(rows)}) / "a.jsonl"
    ingest = {"ingest": {"keep": ["kept", "templated"]}}
    old, new = (
        run([source], tmp_path / "out", ingest, {"select": {"where": f"kept > {n}"}}, *ending)
        for n in (0, 1)
    )
    assert codemill.diff(old, new).removed == ["a/1.py"]
    again = run([old.path], tmp_path / "next", ingest, "write")
    assert {(it["kept"], it["templated"]) for it in rows_in(again.path)} == {(1, True), (2, True)}


@pytest.mark.parametrize("ending", [["write"], [TRAIN, "encode", "shard"]])
def test_columns_that_are_named_like_renamed_ones_keep_their_names(tmp_path, ending):
    own = {"length": 1, "own_length": 2, "own_own_length": 3, "own_offset": 4, "own_copy": 5}
    source = write(tmp_path, {"a.jsonl": jsonl([{"text": code(1), "copy": 6} | own])}) / "a.jsonl"
    dataset = run([source], tmp_path / "out", {"ingest": {"keep": list(own)}}, *ending)
    (row,) = codemill.texts(dataset)
    assert {name: row[name] for name in own} == own and "offset" not in row
    with pytest.raises(codemill.CodemillError, match="copy may become own_copy"):
        run([source], tmp_path / "out", {"ingest": {"keep": ["copy", "own_copy"]}}, *ending)


@pytest.mark.parametrize("ending", [["write"], [TRAIN, "encode", "shard"]])
def test_a_column_with_another_name_or_type_makes_another_version(tmp_path, ending):
    source = write(tmp_path / "a", {"a.py": code(1)})
    for key, value in (("a", 1), ("b", 1), ("b", "1")):

        class Mark(codemill.DocumentStage):
            writes = (key,)

            def process(self, doc, values={key: value}):  # noqa: B006
                return values

        (row,) = codemill.texts(run([source], tmp_path / "out", Mark(), *ending))
        assert {name: row[name] for name in "ab" if name in row} == {key: value}


def test_a_users_column_does_not_hide_a_conversation(tmp_path):
    rows = [{"messages": TURNS, "templated": False}, {"text": code(1), "templated": True}]
    source = write(tmp_path, {"chat.jsonl": jsonl(rows)}) / "chat.jsonl"
    ingest = {"ingest": {"keep": "templated"}}
    dataset = run([source], tmp_path / "out", ingest, TRAIN, "encode", "shard")
    found = {(it["templated"], it["own_templated"]) for it in codemill.texts(dataset)}
    assert found == {(True, False), (False, True)}


@pytest.mark.parametrize("fixture", ["format-1/packed", "format-1/plain", "release-1/mixed"])
def test_a_released_version_is_a_source(fixture, tmp_path):
    old = codemill.open_dataset(ROOT / "tests" / "fixtures" / fixture)
    rows = rows_in(run([old.path.parent], tmp_path, "write").path)
    assert texts(rows) == by_name(old)
    facts = ("id", "commit", "language", "license", "go_version", "split")
    assert {tuple(map(it.get, facts)) for it in rows} == {
        tuple(getattr(doc, it) for it in facts) for doc in old.documents()
    }


def test_every_way_to_name_a_version_reads_the_same(clean, tmp_path):
    out = clean.path.parent
    copy = shutil.copytree(clean.path, tmp_path / "downloaded" / "clean")
    listed = write(tmp_path, {"all.txt": f"{out}/v1\n"}) / "all.txt"
    ways = [out, clean.path, out / "v1", out / "latest", {"path": out, "rev": "v1"}, copy, listed]
    built = [run([it], tmp_path / "next", "write") for it in ways]
    assert len({it.version for it in built}) == 1
    assert tasks_run(built[-1]) == {}
    assert built[0].manifest["recipe"]["sources"][0]["rev"] == clean.version
    train = run([{"path": out, "split": "train"}], tmp_path / "next", "write")
    assert texts(rows_in(train.path)) == texts(rows_in(clean.path, "train")) != FILES
    assert codemill.reproduce(train, workers=0, progress=False).reproduced
    with pytest.raises(codemill.UsageError, match="no version for 'v2'"):
        run([out / "v2"], tmp_path / "next", "write")


def test_a_rebuild_reads_the_version_that_was_read(repos, tmp_path):
    run(repos, tmp_path / "first", "write")
    second = run([tmp_path / "first"], tmp_path / "second", "write")
    run(repos, tmp_path / "first", Rate(least=200), "write")
    assert codemill.reproduce(second, tmp_path / "again", workers=0, progress=False).reproduced


def test_output_among_repositories_is_passed_over(clean, tmp_path):
    root = write(tmp_path / "repos", {"app/a.py": code(1), "app/manifest.json": "{}"})
    for place in ("old", "app/out"):
        shutil.copytree(clean.path.parent, root / place)
    assert texts(rows_in(run([root / "*"], tmp_path / "out", "write").path)) == {
        "app/a.py": code(1),
        "app/manifest.json": "{}",
    }
    assert building._meant([str(root / "app"), str(root / "old")]) == [str(root / "app")]
    assert building._meant([str(root / "old")]) == [str(root / "old")]
    with pytest.raises(codemill.UsageError, match="no source is left"):
        run([tmp_path / "out"], tmp_path / "out", "write")


def test_a_named_glob_is_one_group_in_a_mix(repos, tmp_path):
    other = write(tmp_path / "other", {"a.py": code(99)})
    mix = {"mix": {"by": "source", "repeats": {"web": 2}}}
    dataset = run([{"path": repos[0], "name": "web"}, other], tmp_path / "out", mix, "write")
    assert len(rows_in(dataset.path)) == 2 * len(FILES) + 1
    assert list(dataset.manifest["stages"][1]["facts"]["shares"]) == ["other", "web"]


def test_values_that_a_mix_does_not_name_are_thinned_together(repos, tmp_path):
    """Nearly every document has a length of its own, and half of one document is none."""
    budget = sum(map(len, FILES.values())) // 2
    dataset = run(repos, tmp_path, Rate(), {"mix": {"by": "length", "budget": budget}}, "write")
    written = sum(len(it["text"]) for it in rows_in(dataset.path))
    assert budget - max(map(len, FILES.values())) <= written <= budget


def test_mistakes_are_refused(repos, clean, tmp_path):
    with pytest.raises(codemill.UsageError, match="cannot group by words"):
        run(repos, tmp_path, Rate(), {"mix": {"by": "words"}}, "write")
    with pytest.raises(codemill.UsageError, match="mix needs 'stars'"):
        run(repos, tmp_path, {"mix": {"by": "stars"}}, "write")
    with pytest.raises(codemill.UsageError, match="Move `fim`"):
        run(repos, tmp_path, "tag", "fim", "write")
    with pytest.raises(codemill.UsageError, match="parquet or jsonl"):
        codemill.export(clean, "npy", text=True)


def test_workers_change_no_result(tmp_path):
    old, new = (ROOT / "tests" / "fixtures" / it for it in ("format-1/packed", "release-1/mixed"))
    assert codemill.verify(old, deep=True, workers=1) == []
    assert codemill.diff(old, new, workers=1) == codemill.diff(old, new, workers=0)
    alone, shared = (codemill.export(new, "jsonl", tmp_path / str(n), workers=n) for n in (0, 1))
    assert contents(alone.path) == contents(shared.path) != {}


@pytest.mark.heavy
@pytest.mark.parametrize("format", ["parquet", "jsonl", "tokens"])
def test_datasets_loads_a_version_as_it_is(repos, tmp_path, format):
    import datasets

    samples = write(tmp_path, {"s.jsonl": jsonl([SAMPLE | {"license": "MIT"}])}) / "s.jsonl"
    last = [{"write": {"format": format, "max_bytes": 2000}}]
    if format == "tokens":
        last = [TRAIN, "encode", {"shard": {"formats": ["parquet"]}}]
    dataset = run([*repos, samples], tmp_path / "out", Rate(), {"split": {"test": 0.3}}, *last)
    loaded = datasets.load_dataset(str(dataset.path), cache_dir=str(tmp_path / "cache"))
    rows = [row for split in loaded.values() for row in split]
    assert {"train", "test"} <= set(loaded)
    if format == "tokens":
        assert sorted(it["input_ids"] for it in rows) == sorted(
            it.ids.tolist() for it in dataset.documents()
        )
    else:
        assert texts(rows) == FILES | {"s/s.py": SAMPLE["code"]}
        assert loaded["train"].features["score"].dtype == "float32"
        assert all(it["words"] == it["text"].split()[:2] for it in rows)
