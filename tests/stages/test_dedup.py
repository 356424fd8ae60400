import json
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from check_dedup import jaccard, mutated, named_match, shingle_set
from codemill import UsageError
from codemill.runner.context import StageContext
from codemill.store.exchange import FolderShelf
from codemill_stages._shared import shingles
from codemill_stages.dedup import exact, matching, minhash, near
from codemill_stages.dedup.components import Components
from helpers import by_name, code, jsonl, ledger, reasons, tasks_run, texts, write

LICENCE = "".join(
    f"# Copyright and licence, clause {word}: you may do this and that.\n"
    for word in code(9, 2).split()
)


@given(st.lists(texts, max_size=5), st.integers(1, 6))
def test_shingle_hashes_are_equal_where_plain_shingles_are(batch, width):
    hashed = [set(it.tolist()) for it in shingles.each([text.encode() for text in batch], width)]
    plain = [shingle_set(text, width) for text in batch]
    assert [[len(a & b) for a in hashed] for b in hashed] == [
        [len(a & b) for a in plain] for b in plain
    ]


def test_it_is_made_for_code(mill):
    files = {
        "greater.py": "def f(a, b):\n    return a > b\n",
        "less.py": "def f(a, b):\n    return a < b\n",
        "licensed_1.py": LICENCE + code(1, 1),
        "licensed_2.py": LICENCE + code(2, 1),
        "relicensed.py": "# SPDX-License-Identifier: MIT\n" + code(2, 1).replace("    ", "\t"),
        "documented_1.py": f'"""{code(3, 9)}License: MIT"""\n__all__ = []\n',
        "documented_2.py": f'"""{code(4, 9)}License: MIT"""\n__all__ = []\n',
        "short_1.py": "x\n",
        "short_2.py": "x\n",
        "only_licence_1.py": "# Copyright A\n",
        "only_licence_2.py": "# Copyright B\n",
    }
    dropped = {
        path: row["detail"]
        for path, row in ledger(mill.repo(files, "dedup")).items()
        if not row["kept"]
    }
    assert dropped == {
        "relicensed.py": "of repo/licensed_2.py (Jaccard 1.00)",
        "short_2.py": "of repo/short_1.py",
    }


def test_against_exact_jaccard(mill):
    chance, files = random.Random(0), {}
    for family in range(60):
        text = code(family, 12)
        for member in range(5):  # a chain, whose ends no longer resemble each other
            files[f"{family}-{chance.random()}.py"] = text
            text = mutated(text, chance.choice([0, 0.01, 0.03, 0.06]) if member else 0.01, chance)
    rows = ledger(mill.repo(files, {"ingest": {"partition_size": "50k"}}, "dedup"))
    sets = {path: shingle_set(text) for path, text in files.items()}
    kept = [path for path, row in rows.items() if row["kept"]]
    assert 70 < len(kept) < 200
    assert (
        max(jaccard(sets[a], sets[b]) for a in kept for b in kept if a < b and a[:2] == b[:2])
        < 0.85
    )
    for path in set(rows) - set(kept):
        match = named_match(rows[path]["detail"]).removeprefix("repo/")
        assert match in kept and match < path and jaccard(sets[path], sets[match]) >= 0.7


def test_the_survivor_is_from_the_earlier_source_then_path(mill):
    rows = [{"path": path, "text": code(1)} for path in ("z.py", "m.py")]
    write(
        mill.folder, {"b.jsonl": jsonl(rows), "a/a.py": code(1), "a/near.py": code(1) + "x = 1\n"}
    )
    assert list(by_name(mill.run([mill.folder / "b.jsonl", mill.folder / "a"], "dedup"))) == [
        "b/m.py"
    ]
    assert list(by_name(mill.run([mill.folder / "a", mill.folder / "b.jsonl"], "dedup"))) == [
        "a/a.py"
    ]


def test_samples_with_one_answer_and_two_prompts_both_stay(mill):
    rows = [
        {"prompt": prompt, "code": "pass"}
        for prompt in ("Do nothing.", "Skip this step.", "Do nothing.")
    ]
    assert len(mill.run([write(mill.folder, {"p.jsonl": jsonl(rows)}) / "p.jsonl"], "dedup")) == 2


def test_many_copies_take_a_bounded_number_of_comparisons_each():
    count, reads = 3000, []

    def distinct(document):
        reads.append(document)
        return np.array([document], np.uint32)

    alike = np.ones((count, 128), np.uint8), distinct, 0.7
    assert (
        list(matching.near_duplicates(np.arange(count), np.ones((count, 21), np.int32), *alike))
        == []
    )
    assert count < len(reads) <= 12 * count


@given(st.lists(st.lists(st.tuples(*[st.integers(0, 39)] * 2), max_size=15), max_size=4))
def test_components_are_those_of_merging_sets(rounds):
    components, plain = Components(40), [{node} for node in range(40)]
    for links in rounds:
        components.join(*np.array(links, np.uint32).reshape(-1, 2).T)
        for a, b in links:
            for node in (merged := plain[a] | plain[b]):
                plain[node] = merged
    assert components.roots().tolist() == [min(it) for it in plain]


def families(count):
    """Chains of near-copies and exact ones, a third of them under the same boilerplate."""
    chance, files = random.Random(1), {}
    for family in range(count):
        text = code(family, 4) + (code(-1, 8) if family % 3 == 0 else "")
        for _ in range(5):
            files[f"r{chance.randrange(3)}/{chance.random()}.py"] = text
            text = mutated(text, chance.choice([0, 0.01, 0.03]), chance)
    return files


def one_pass(files):
    """The ledger's details, from going through all files in one process."""
    firsts = {}
    for name in sorted(files):
        firsts.setdefault(files[name], name)
    names, texts = list(firsts.values()), [shingles.comparable(it) for it in firsts]
    table, rows = minhash.signatures(texts, 5), np.arange(len(names))
    sets, buckets = list(matching.shingle_sets(texts, 5)), minhash.buckets(table, rows, 6)
    alike = {
        names[a]: f"of {names[b]} (Jaccard {np.float32(value):.2f})"
        for a, b, value in matching.near_duplicates(rows, buckets, table, sets.__getitem__, 0.7)
    }
    copies = {name: firsts[text] for name, text in files.items() if firsts[text] != name}
    return alike | {name: alike.get(first, f"of {first}") for name, first in copies.items()}


@pytest.mark.parametrize("workers", [1, 7])
def test_any_division_of_the_work_gives_the_result_of_one_pass(mill, monkeypatch, workers):
    monkeypatch.setattr(StageContext, "workers", workers)
    for module, name in ((exact, "_SHARE"), (near, "KEY_SHARE"), (near, "_CANDIDATE_SHARE")):
        monkeypatch.setattr(module, name, (1, 10**6))
    monkeypatch.setattr(near, "_SPOOL_BYTES", 10_000)
    call = StageContext.call  # and every task runs twice
    monkeypatch.setattr(StageContext, "call", lambda it, fs: call(it, 2 * (fs := [*fs]))[len(fs) :])
    files = families(40)
    rows = mill.repos(files, {"ingest": {"partition_size": "10k"}}, "dedup").ledger().to_pylist()
    dropped = {f"{it['repo']}/{it['path']}": it["detail"] for it in rows if not it["kept"]}
    assert dropped == one_pass(files)
    assert 60 < len(dropped) < 160


def test_requests_to_the_shelf_do_not_grow_with_the_documents(mill, monkeypatch):
    requests, get = [], FolderShelf.get
    monkeypatch.setattr(FolderShelf, "get", lambda *it: requests.append(it[1]) or get(*it))
    mill.repo(families(40), "dedup")
    assert 0 < len(requests) < 20


def test_an_edit_signs_one_partition_again(mill, monkeypatch):
    stages = {"ingest": {"partition_size": "10k"}}, "dedup"
    mill.repo(files := families(12), *stages)
    assert tasks_run(mill.repo({}, *stages)) == {}
    signed, sign = [], minhash.signatures
    monkeypatch.setattr(minhash, "signatures", lambda *it: signed.append(it) or sign(*it))
    mill.repo({min(files): files[min(files)].swapcase()}, *stages)
    assert len(signed) == 1


SOLUTION = "    total = 0\n    for left, right in zip(xs, ys):\n        if left != right:\n            total += abs(left - right) * weight\n    return total / len(xs)\n"
HUMAN_EVAL = [
    {
        "task_id": "Eval/0",
        "prompt": "def add(x, y):\n",
        "canonical_solution": "    return x + y\n",
        "test": f"assert f({[*range(20)]})",
    },
    {"task_id": "Eval/1", "prompt": "def distance(xs, ys):\n", "canonical_solution": SOLUTION},
]


@pytest.mark.parametrize(
    ("name", "content", "task"),
    [
        ("b.jsonl", jsonl(HUMAN_EVAL), "b.jsonl Eval/1 (canonical_solution)"),
        (
            "b.json",
            json.dumps(
                [{"task_id": 7, "text": "Add.", "code": SOLUTION, "test_list": ["assert f()"]}],
                indent=1,
            ),
            "b.json 7 (code)",
        ),
        ("b.py", SOLUTION, "b.py"),
    ],
)
def test_decontamination_names_the_task_and_ignores_whitespace_and_trivia(
    mill, name, content, task
):
    files = {
        "copied.py": code(1)
        + "def d(xs, ys):\n"
        + SOLUTION.replace("    ", "\t").replace(" += ", "+=")
        + code(2),
        "trivial.py": f"def add(x, y):\n    return x + y\nDAYS = {[*range(20)]}\n",
        "idiom.py": "def f():\n    total = 0\n    for left, right in zip(xs, ys):\n        pass\n",
    }
    dataset = mill.repo(
        files, {"decontaminate": {"benchmarks": write(mill.folder, {name: content}) / name}}
    )
    assert reasons(dataset) == {"copied.py": "contaminated", "trivial.py": None, "idiom.py": None}
    assert ledger(dataset)["copied.py"]["detail"] == f"100% of {task}"


def test_an_edited_or_useless_benchmark_is_noticed(mill):
    stage = {"decontaminate": {"benchmarks": mill.folder / "b.jsonl"}}
    for seed in (1, 2):
        write(mill.folder, {"b.jsonl": jsonl([{"code": code(seed)}])})
        assert (
            reasons(mill.repo({"1.py": code(1), "2.py": code(2)}, stage))[f"{seed}.py"]
            == "contaminated"
        )
    write(mill.folder, {"b.jsonl": jsonl([{"body": "return x + y"}])})
    with pytest.raises(UsageError, match="hold no text of 24 tokens"):
        mill.repo({}, stage)
