"""The stages that choose among documents: mix, and the sample that `train` takes."""

from collections import Counter
from functools import partial
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from codemill import Output, OutputStage, Recipe, UsageError, run
from codemill.store.exchange import Shelf
from codemill.store.paths import store_path
from codemill.store.routing import free, shuffled
from codemill_stages._shared import running_sums
from codemill_stages.train.sample import balanced_sample, read_sample
from helpers import cache_of, code, corpus, jsonl, reasons, tasks_run, write


@pytest.mark.parametrize("bucket_rows", [96, 10_000])
def test_running_sums_are_exact_and_a_giant_group_spans_buckets(tmp_path, monkeypatch, bucket_rows):
    def call(functions):
        return [function() for function in functions]

    monkeypatch.setattr(running_sums, "BUCKET_ROWS", bucket_rows)
    shuffle = partial(shuffled, shelf=Shelf(store_path(tmp_path)), name="rows", call=call)
    context = SimpleNamespace(call=call, shuffle=shuffle, free=free)
    chance, count = np.random.default_rng(0), 2000
    columns = {
        "number": np.arange(count),
        "group": (chance.zipf(1.5, count) % 50).astype(np.uint64) << np.uint64(58),
        "late": chance.random(count) < 0.1,
        "chance": chance.permutation(count) * 256,
        "size": chance.integers(0, 9, count),
    }
    table = pa.table(columns)
    senders = [lambda: [table[:700], table[:0]], list, lambda: [table[700:]]]
    with running_sums.running_sums(senders, ["late", "chance"], count, context) as sums:
        tables = [table for rows in sums for table in rows()]
    assert max(map(len, tables)) < 2 * bucket_rows and not list(tmp_path.iterdir())
    rows = sorted(table.to_pylist(), key=lambda row: (row["group"], row["late"], row["chance"]))
    totals = Counter()
    for row in rows:
        row["before"] = totals[row["group"]]
        totals[row["group"]] += row["size"]
    expected = [row | {"total": totals[row["group"]]} for row in rows]
    assert pa.concat_tables(tables).to_pylist() == expected


def test_the_tokenizer_sees_the_training_split_only(mill):
    stage = {"split": {"validation": 0.3}}
    before = mill.repos(corpus(), stage)
    held_out = {f"{doc.repo}/{doc.path}": "zqxj " * 99 for doc in before.documents("validation")}
    after = mill.repos(held_out, stage)
    assert {f"{doc.repo}/{doc.path}" for doc in after.documents("validation")} == held_out.keys()
    assert after.version != before.version
    assert after.manifest["content"]["tokenizer"] == before.manifest["content"]["tokenizer"]


class Sampled(OutputStage):
    reads = ("id", "repo", "language", "text")
    cap: int

    def write(self, partitions, folder, context):
        sample, _ = balanced_sample(partitions, self.cap, 0, context)
        tables = [read_sample(partition, ["repo"]) for partition in sample]
        return Output("sample", summary=Counter(pa.concat_tables(tables)["repo"].to_pylist()))


@pytest.mark.parametrize("bucket_rows", [256, 10_000])
@pytest.mark.parametrize(("cap", "expected"), [(3300, [80, 80, 160, 10]), (1, [1])])
def test_the_training_sample_is_balanced_and_capped(mill, monkeypatch, bucket_rows, cap, expected):
    monkeypatch.setattr(running_sums, "BUCKET_ROWS", bucket_rows)
    repos = {"a": ("py", 900), "b": ("py", 100), "c": ("go", 500), "d": ("js", 10)}
    rows = [
        {"repo": repo, "path": f"{n}.{suffix}", "text": "x = 12345\n"}
        for repo, (suffix, count) in repos.items()
        for n in range(count)
    ]
    source = write(mill.folder, {"rows.jsonl": jsonl(rows)}) / "rows.jsonl"
    stages = [{"ingest": {"partition_size": "30k"}}, Sampled(cap=cap)]
    dataset = run(Recipe([source], stages, mill.output), workers=0, progress=False)
    assert [count for _, count in sorted(dataset.manifest["summary"].items())] == expected


def written(dataset, by="language", split="train"):
    tokens = Counter()
    for doc in dataset.documents(split, copies=True):
        tokens[getattr(doc, by)] += len(doc.ids)
    return tokens


FILES = corpus(4, 45)


@pytest.mark.parametrize("budget", [None, 150_000])
def test_shares_are_reached_in_tokens_and_reported(mill, budget):
    shares = {"go": 0.6, "python": 0.1}
    dataset = mill.repos(
        FILES, {"split": {"validation": 0.1}}, {"mix": {"shares": shares, "budget": budget}}
    )
    tokens = written(dataset)
    achieved = {name: round(count / tokens.total(), 4) for name, count in tokens.items()}
    assert achieved == dataset.manifest["stages"][-2]["facts"]["shares"]
    assert achieved == pytest.approx(shares | {"javascript": 0.3}, abs=0.02)
    assert budget is None or 0.99 * budget < tokens.total() <= budget
    assert (max(doc.copy for doc in dataset.documents(copies=True)) > 0) == bool(budget)
    assert (
        len(list(dataset.documents("validation", copies=True)))
        == dataset.manifest["stages"][1]["facts"]["validation"]
    )
    assert len(list(dataset.documents())) == len(dataset)


def test_repeats_by_source_a_cap_and_a_budget(mill):
    plain = written(mill.repos(FILES), "repo")
    repeated = written(
        mill.repos({}, {"mix": {"by": "source", "repeats": {"r0": 3, "r1": 0.5, "r2": 0}}}), "repo"
    )
    assert repeated == pytest.approx(
        {"r0": 3 * plain["r0"], "r1": plain["r1"] / 2, "r3": plain["r3"]}, abs=400
    )
    capped = mill.repos({}, {"mix": {"max_repo_tokens": 3000}})
    assert all(2500 < count <= 3000 for count in written(capped, "repo").values())
    assert "repository cap" in reasons(capped).values()
    assert 9000 < written(mill.repos({}, {"mix": {"budget": "10k"}})).total() <= 10_000


def test_an_edit_to_one_file_changes_few_layers_of_a_mix(mill):
    def entries():
        stages = [{"ingest": {"partition_size": "8k"}}, {"mix": {"repeats": {"go": 0.5}}}, "write"]
        dataset = run(
            Recipe([mill.folder / "repos"], stages, mill.output), workers=0, progress=False
        )
        return dataset, set(cache_of(mill.output).glob("entries/*/*"))

    write(mill.folder / "repos", FILES)
    first, before = entries()
    write(mill.folder / "repos", {"r0/f1.go": code(0, 9, "go")})
    assert tasks_run(first)["ingest"] > 10 > len(entries()[1] - before)


def test_a_mix_that_cannot_be_meant_is_refused(mill):
    with pytest.raises(UsageError, match=r"no language 'pyton'\. Did you mean 'python'"):
        mill.repo({"a.py": code(1)}, {"mix": {"shares": {"pyton": 1}}})
    with pytest.raises(UsageError, match="leaves no training document"):
        mill.repo({}, {"mix": {"budget": 1}})
    with pytest.raises(UsageError, match="would repeat python"):
        mill.repo({}, {"mix": {"shares": {"python": 1}, "budget": "1G"}})
