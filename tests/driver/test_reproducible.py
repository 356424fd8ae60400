"""Same inputs, same bytes; and nothing is done twice, or left stale."""

import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import codemill
from codemill import UsageError
from helpers import (
    GPT2,
    SMALL,
    Mill,
    by_name,
    cli,
    cli_json,
    code,
    contents,
    corpus,
    tasks_run,
    write,
)

FILES = corpus(4, 15) | {"r0/copy.py": code(1000, 1), "r1/vendor/a.py": "x\n", "r2/README": "x"}
OPTIONS = {f"train.{name}": value for name, value in SMALL.items()} | {"split.validation": 0.2}
EVERYTHING = OPTIONS | {
    "train.sample_size": "9k",
    "fim.rate": 0.5,
    "mix.repeats": {"go": 1.5},
    "encode.repo_context": True,
    "shard.row_length": 128,
    "shard.packing": "best_fit",
    "shard.max_tokens": 4000,
    "shard.formats": ["npy", "arrow", "parquet", "megatron", "datatrove", "bin", "llmc"],
}


def build(folder, overrides=OPTIONS, output="out", **options):
    options = {"workers": 0, "progress": False} | options
    return codemill.build(folder / "repos/*", folder / output, overrides=overrides, **options)


def tokens(dataset):
    return dataset.manifest["content"]["tokens"]


@pytest.mark.parametrize("overrides", [OPTIONS, EVERYTHING], ids=["default", "everything"])
def test_same_inputs_same_bytes(tmp_path, overrides):
    write(tmp_path / "repos", FILES)
    expected = contents((first := build(tmp_path, overrides)).path)
    moved = tmp_path / "elsewhere [1]"
    write(moved / "repos", dict(reversed(FILES.items())))
    small = overrides | {"ingest.partition_size": "2k"}
    others = [
        build(moved, small, workers=2),
        build(moved, overrides, "warm", cache_dir=tmp_path / ".out.codemill"),
    ]
    assert set(tasks_run(others[1])) == {"shard"}
    assert [contents(it.path) for it in others] == [expected] * 2
    assert tokens(build(tmp_path, overrides | {"seed": 1})) != tokens(first)


def test_only_what_a_change_touches_runs_again(tmp_path):
    repos = write(tmp_path / "repos", FILES)
    options = OPTIONS | {"ingest.partition_size": "4k"}
    cold = tasks_run(build(tmp_path, options))
    assert cold["tag"] > 8
    assert tasks_run(build(tmp_path, options)) == {}

    before = (path := repos / "r1/f3.py").stat()
    path.write_text(edited := path.read_text().replace(">", "<"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    dataset = build(tmp_path, options)
    assert by_name(dataset)["r1/f3.py"] == edited
    assert [tasks_run(dataset)[it] for it in ("ingest", "filter", "tag")] == [1, 1, 1]

    write(repos, {"r11/a.py": code(77)})
    assert tasks_run(build(tmp_path, options))["tag"] <= 2
    assert set(tasks_run(build(tmp_path, options | {"shard.max_tokens": 999}))) == {"shard"}
    assert set(tasks_run(build(tmp_path, options | {"train.vocab_size": 650}))) == {
        "train",
        "encode",
        "shard",
    }
    assert set(tasks_run(build(tmp_path, options | {"filter.max_lines": 9999}))) == {
        "filter",
        "shard",
    }


edits = st.one_of(
    st.tuples(
        st.sampled_from(["r0/a.py", "r0/b.go", "r1/a.py", "r0/go.mod", "r1/.gitignore"]),
        st.sampled_from([None, code(1), code(1) + "x\n", code(2), "go 1.20\n", "a.py\n"]),
    ),
    st.sampled_from(
        [
            ("dedup.threshold", 1.0),
            ("tag.share", 0.5),
            ("indent.mode", "atomic"),
            ("seed", 1),
            ("fim.rate", 0.5),
            ("ingest.partition_size", 700),
            ("ingest.exclude", "b.*"),
            ("filter.min_letter_share", 0.5),
            ("mix.repeats", {"python": 2}),
        ]
    ),
)


@pytest.fixture(scope="module")
def cold_versions():
    """What a run with no cache gives, by its files and options. Many sequences start alike."""
    return {}


@settings(max_examples=12)
@given(st.lists(edits, min_size=2, max_size=5))
def test_any_sequence_of_edits_gives_the_same_version_warm_as_cold(cold_versions, steps):
    with tempfile.TemporaryDirectory() as name:
        repos, overrides = write(Path(name, "repos"), corpus(2, 3)), dict(OPTIONS)
        build(Path(name), overrides)
        for number, (key, value) in enumerate(steps):
            if "/" not in key:
                overrides[key] = value
            elif value is None:
                (repos / key).unlink(missing_ok=True)
            else:
                write(repos, {key: value})
            state = repr([sorted(contents(repos).items()), sorted(overrides.items())])
            if state not in cold_versions:
                cold_versions[state] = contents(build(Path(name), overrides, f"cold{number}").path)
            assert contents(build(Path(name), overrides).path) == cold_versions[state]


def test_a_dry_run_says_what_would_run_and_why(tmp_path):
    def forecast(**overrides):
        stages = codemill.dry_run(
            {"sources": [tmp_path / "repos/*"]}, tmp_path / "out", overrides=OPTIONS | overrides
        )
        return {it.name: f"{it.status}: {it.reason}" for it in stages}

    write(tmp_path / "repos", FILES)
    assert forecast()["ingest"].startswith("will run: it has not run here")
    assert not (tmp_path / "out").exists()
    build(tmp_path)
    assert set(forecast().values()) == {"cached: "}
    found = forecast(**{"dedup.threshold": 0.9})
    assert [found[it] for it in ("redact", "dedup", "tag")] == [
        "cached: ",
        "will run: changed threshold",
        "depends: on what comes before",
    ]
    write(tmp_path / "repos", {"r0/new.py": "x"})
    assert forecast()["ingest"].startswith("will run: its input changed")


def test_a_version_is_rebuilt_and_says_what_differs(tmp_path):
    write(tmp_path / "repos", FILES)
    original = build(tmp_path, EVERYTHING)
    assert cli_json("run", original.path, "-o", tmp_path / "again")["reproduced"]

    (tmp_path / "repos").rename(tmp_path / "moved")
    assert "--moved r0=PATH" in cli("run", original.path, code=2).stderr
    moved = ["--moved", f"{tmp_path}/repos={tmp_path}/moved", "--workers", 0]
    assert "Reproduced" in cli("run", f"out/{original.version[:5]}", *moved, cwd=tmp_path).stdout

    variant = cli("run", original.path, *moved, "--set", "redact=off").stdout
    assert "A variant of" in variant and "the code of" not in variant

    write(tmp_path / "moved", {"r2/f0.py": code(5)})
    assert "the source r2 has changed" in cli("run", original.path, *moved, code=1).stdout
    assert codemill.open_dataset(tmp_path / "out").version == original.version


@pytest.mark.parametrize("change", [{"seed": 7}, {"indent.mode": "atomic"}, {"tag": False}])
def test_a_variant_of_a_version_is_what_its_recipe_would_give(tmp_path, change):
    write(tmp_path / "repos", FILES)
    original = build(tmp_path)
    variant = codemill.reproduce(original, overrides=change, workers=0, progress=False).dataset
    assert variant.version == build(tmp_path, OPTIONS | change).version
    assert tokens(variant) != tokens(original)


def test_a_version_remembers_which_version_its_tokenizer_came_from(tmp_path):
    write(tmp_path / "repos", FILES)
    build(tmp_path)
    borrower = build(tmp_path, {}, "other", tokenizer=tmp_path / "out")
    build(tmp_path, OPTIONS | {"train.vocab_size": 600})
    assert codemill.reproduce(borrower, workers=0, progress=False).reproduced


def test_a_version_remembers_the_commit_of_a_hub_tokenizer(mill):
    dataset = mill.repo({"a.py": "x"}, {"encode": {"tokenizer": GPT2}})
    assert re.fullmatch(
        GPT2 + "@[0-9a-f]{40}", dataset.provenance["recipe"]["stages"][1]["encode"]["tokenizer"]
    )
    assert codemill.reproduce(dataset, workers=0, progress=False).reproduced


def test_rebuilding_names_a_library_that_has_changed(tmp_path, monkeypatch):
    write(tmp_path / "repos", FILES)
    original = build(tmp_path)
    real = codemill.driver.provenance.library_version
    monkeypatch.setattr(
        "codemill.driver.provenance.library_version",
        lambda name: "99" if name == "tokenizers" else real(name),
    )
    assert codemill.reproduce(original, workers=0).differences == [
        f"tokenizers was {real('tokenizers')} and is 99"
    ]


def test_its_own_output_is_never_input(tmp_path):
    write(tmp_path, {"a/x.py": code(1), "out/mine.py": code(2)})
    mill = Mill(tmp_path)
    mill.run([tmp_path / "a"], output=tmp_path / "earlier")
    for sources in ([tmp_path], [tmp_path / "*"]):
        first = mill.run(sources)
        assert (mill.run(sources).version, len(first.ledger())) == (first.version, 1)


@pytest.mark.parametrize("sources", ["repos", "repos/*"])
def test_a_repository_that_was_once_an_output_is_not_left_out_silently(mill, caplog, sources):
    write(mill.folder / "repos", FILES)
    mill.run([mill.folder / "repos/r0"], output=mill.folder / "repos/earlier")
    mill.run([mill.folder / sources])
    assert "left out" not in caplog.text
    mill.run([mill.folder / "repos/r0"], output=mill.folder / "repos/r1")
    mill.run([mill.folder / sources])
    assert "repos/r1 is left out, since it is an output folder" in caplog.text


def test_a_repeated_run_counts_once_for_gc(tmp_path):
    write(tmp_path / "repos", FILES)
    other = OPTIONS | {"train.vocab_size": 600}
    for options in (OPTIONS, other, other):
        latest = build(tmp_path, options)
    write(tmp_path / ".out.codemill/runs", {"run-9.json": "[]"})
    assert codemill.gc(latest.path, keep=2).freed_files == 0
    assert tasks_run(build(tmp_path)) == {}


def test_a_name_that_is_taken_leaves_latest_alone(tmp_path):
    write(tmp_path / "repos", FILES)
    first = build(tmp_path, name="v1")
    for name in ("v1", "exports"):
        with pytest.raises(UsageError, match=name):
            build(tmp_path, OPTIONS | {"seed": 1}, name=name)
    assert codemill.open_dataset(tmp_path / "out").version == first.version


def test_gc_frees_what_the_latest_run_did_not_use_and_nothing_of_the_users(tmp_path):
    write(tmp_path / "repos", FILES)
    old = build(tmp_path, OPTIONS | {"tag.share": 0.5})
    build(tmp_path)
    mine = {
        "notes.txt": "a",
        "../.out.codemill/notes.txt": "b",
        "../.out.codemill/entries/00/notes.txt": "c",
        "../.out.codemill/fetched-by-codemill/notes": "d",
    }
    write(tmp_path / "out", mine)
    planned = codemill.gc(tmp_path / "out", dry_run=True)
    assert planned.freed_bytes > 0
    assert codemill.gc(tmp_path / "out") == planned
    assert codemill.gc(tmp_path / "out").freed_files == 0
    assert tasks_run(build(tmp_path)) == {}
    assert codemill.gc(tmp_path / "out", keep=0).kept_files == 0
    assert all((tmp_path / "out" / name).exists() for name in mine)
    shutil.rmtree(tmp_path / ".out.codemill")
    assert codemill.verify(old, deep=True) == []


def test_a_file_of_the_users_called_latest_is_not_replaced(mill):
    write(mill.output, {"latest": "mine"})
    with pytest.raises(UsageError, match="in the way"):
        mill.repo({"a.py": "x"})
    assert (mill.output / "latest").read_text() == "mine"
