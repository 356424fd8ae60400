"""Shuffling, cutting, packing and the loader."""

import itertools
import pickle
import random
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import codemill
from codemill import Sampler, UsageError, Windows
from codemill.dataset import packing as layout
from codemill_stages.shard import ordering, placing
from helpers import (
    ATOMS,
    SAMPLE_TEXTS,
    Mill,
    by_name,
    code,
    corpus,
    decoded,
    jsonl,
    reasons,
    tasks_run,
    without_cut_samples,
    write,
)

lengths = st.lists(st.integers(1, 40), min_size=1, max_size=60).map(np.array)


def placed(sizes, arrangement, cuts):
    """Each shard as a list of (item, position in it), with None for padding."""
    stream = [None] * cuts[-1]
    for item, start, length, at, _ in zip(*layout.segments(sizes, arrangement), strict=True):
        assert stream[at : at + length] == [None] * length
        stream[at : at + length] = [(item, start + n) for n in range(length)]
    shards = [stream[start:end] for start, end in itertools.pairwise(cuts)]
    tokens = [token for shard in shards for token in shard if token]
    assert sorted(tokens) == [(item, n) for item, size in enumerate(sizes) for n in range(size)]
    assert all(any(shard) for shard in shards)
    return shards


@given(lengths, st.integers(1, 100))
def test_unpacked_shards_cut_only_what_cannot_fit(sizes, limit):
    shards = placed(sizes, layout.end_to_end(sizes), layout.even_cuts(sizes, limit))
    assert max(map(len, shards)) <= limit and all(map(all, shards))
    assert all(position == 0 or sizes[item] > limit for (item, position), *_ in shards)


def test_shards_are_even_so_that_none_is_a_runt():
    assert np.diff(layout.even_cuts(np.full(101, 10), 1000)).tolist() == [510, 500]


@given(lengths, st.integers(2, 30), st.integers(30, 100), st.booleans())
def test_packed_rows(sizes, width, limit, best_fit):
    arrangement = layout.best_fit(sizes, width, 0) if best_fit else layout.end_to_end(sizes)
    shards = placed(sizes, arrangement, layout.row_cuts(arrangement.size, width, limit))
    assert all(len(shard) % width == 0 and len(shard) <= limit for shard in shards)
    rows = [shard[at : at + width] for shard in shards for at in range(0, len(shard), width)]
    if not best_fit:
        assert len(rows) == -(-sizes.sum() // width)
        return
    assert all(position == 0 or sizes[item] > width for (item, position), *_ in rows)
    rooms = []  # best-fit decreasing, plainly
    for size in sorted(
        (min(width, n - at) for n in sizes for at in range(0, n, width)), reverse=True
    ):
        rooms.remove(
            room := min((it for it in rooms if it >= size), default=None)
            or rooms.append(width)
            or width
        )
        rooms.append(room - size)
    assert len(rows) == len(rooms)


def all_tokens(dataset):
    return np.concatenate([dataset.tokens("train", n) for n in range(len(dataset.shard_sizes()))])


def whole_examples(tokenizer, rows):
    """How many FIM examples there are. Each must have its three parts and its end in one row."""
    names = {"<fim_prefix>": "P", "<fim_suffix>": "S", "<fim_middle>": "M"}
    letters = {tokenizer.token_to_id(name): letter for name, letter in names.items()}
    letters |= {tokenizer.eos_id: ".", tokenizer.token_to_id("<file_sep>"): "."}
    shown = ["".join(letters.get(id, "") for id in row.tolist()) for row in rows]
    assert set("".join(row.replace("PSM.", "") for row in shown)) <= {"."}
    return "".join(shown).count("PSM.")


@pytest.fixture(scope="module")
def saved_tokenizers(tmp_path_factory):
    folders = {}
    for tags, mode in itertools.product([True, False], [None, "merged", "atomic"]):
        options = {"vocab_size": 450, "keywords": False, "indent": mode} | (
            {} if tags else {"tags": []}
        )
        folders[tags, mode] = tmp_path_factory.mktemp("tokenizer")
        codemill.CodeTokenizer.train(SAMPLE_TEXTS, **options).save(folders[tags, mode])
    return folders


#: Every stream with every packing. A recipe with FIM always packs by `best_fit`.
COMBINATIONS = [
    (fim, *stream, packing)
    for fim in (None, "random", "syntax")
    for stream in itertools.product([False, True], [None, "merged", "atomic"], [False, True])
    for packing in ((None, "concat") if fim else (None, "concat", "best_fit"))
]


@pytest.mark.parametrize(("fim", "tags", "mode", "context", "packing"), COMBINATIONS)
def test_every_file_is_restored_through_every_combination(
    saved_tokenizers, fim, tags, mode, context, packing
):
    """Each combination gets texts of its own, and a seed of its own for the cuts."""
    chance = random.Random(str((fim, tags, mode, context, packing)))
    odd = ["".join(chance.choices(ATOMS, k=chance.randrange(40))) for _ in range(30)]
    files = corpus(2, 3) | {
        f"r{n % 2}/odd{n}.{['py', 'go', 'js'][n % 3]}": "x" + text for n, text in enumerate(odd)
    }
    rows = [{"repo": name[:2], "path": name[3:], "text": text} for name, text in files.items()]
    stages = [
        {"ingest": {"newlines": "keep"}},
        tags and "tag",
        fim and {"fim": {"middle": fim, "rate": 0.7}},
        mode and {"indent": {"mode": mode}},
        {"encode": {"tokenizer": saved_tokenizers[tags, mode], "repo_context": context}},
        {
            "shard": {"max_tokens": 200, "formats": "npy"}
            | ({"row_length": 48, "packing": packing} if packing else {})
        },
    ]
    with tempfile.TemporaryDirectory() as name:
        source = write(Path(name), {"d.jsonl": jsonl(rows)}) / "d.jsonl"
        dataset = Mill(Path(name)).run([source], *filter(None, stages), seed=chance.randrange(99))
        assert by_name(dataset) == files
        assert codemill.verify(dataset, deep=True) == []
        if fim and packing:
            assert whole_examples(dataset.tokenizer, all_tokens(dataset).reshape(-1, 48)) > 30
        doc = next(it for it in dataset.documents() if it.path == "f0.py" and it.repo == "r1")
        last = codemill.why(dataset, "r1/f0.py")[0]["segments"][-1]
        found = codemill.trace(dataset, last["shard"], last["offset"] + last["length"] - 1)
        assert (found.repo, found.path, found.token_id) == ("r1", "f0.py", doc.ids[-1])


@pytest.mark.parametrize("middle", ["random", "syntax"])
@pytest.mark.parametrize("context", [False, True])
def test_a_long_file_becomes_examples_that_nearly_fill_rows(
    mill, saved_tokenizers, middle, context
):
    files = {"long.py": code(1, 60), "line.js": "let é = '" + "円 " * 900 + "'"}
    files |= {f"{n}.py": code(n, 1) for n in range(12)} | {"n" * 200 + ".py": code(2, 9)}
    encode = {"tokenizer": saved_tokenizers[False, "merged"], "repo_context": context}
    stages = {"fim": {"rate": 1, "middle": middle}}, "indent", {"encode": encode}
    dataset = mill.repo(files, *stages, {"shard": {"row_length": 256}})
    tokenizer, index = dataset.tokenizer, dataset.index().to_pylist()
    assert decoded(dataset) == files
    count = whole_examples(tokenizer, dataset.tokens().reshape(-1, 256))
    assert count == sum(row["fim"] for row in index)
    assert {row["path"][0] for row in index if not row["fim"]} == ({"n"} if context else set())
    for path in ("long.py", "line.js"):
        assert np.median([row["length"] for row in index if row["path"] == path]) > 220
    ids = next(doc.ids for doc in dataset.documents() if doc.path == "long.py")
    examples = np.split(ids, np.flatnonzero(ids == tokenizer.eos_id)[:-1] + 1)
    assert all(tokenizer.decode(example).endswith("\n") for example in examples)
    last = codemill.why(dataset, "long.py")[0]["segments"][-1]
    found = codemill.trace(dataset, last["shard"], last["offset"] + last["length"] - 1)
    assert found.line > 6 * 56


def test_no_row_parts_an_answer_from_its_prompt(mill, saved_tokenizers):
    rows = [{"prompt": f"Write {n}.", "code": code(n, 1 if n else 9)} for n in range(12)]
    source = write(mill.folder, {"p.jsonl": jsonl([*rows, {"code": code(0, 9)}])}) / "p.jsonl"
    encode = {"encode": {"tokenizer": saved_tokenizers[False, None]}}
    dataset = mill.run([source], encode, {"shard": {"row_length": 200}})
    cut = {row["path"] for row in dataset.index().to_pylist() if row["document_offset"]}
    assert cut == {"p.jsonl:13"} and len(dataset) == 12
    assert reasons(dataset)["p.jsonl:1"] == "longer than a row"
    assert dataset.run_report[-1].facts["packing"] == "best_fit"


def test_the_pipeline_and_the_tokenizer_are_one_encoder(mill):
    files = corpus(1, 30)
    dataset = mill.repos(files, "tag", {"fim": {"middle": "syntax"}}, "indent")
    tokenizer, fims = dataset.tokenizer, 0
    prefix, suffix, middle = map(
        tokenizer.token_to_id, ["<fim_prefix>", "<fim_suffix>", "<fim_middle>"]
    )
    for doc in dataset.documents():
        ids, text = doc.ids.tolist(), files[f"r0/{doc.path}"]
        if prefix not in ids:
            assert ids == tokenizer.encode(text, doc.language)
        elif ids[3] != suffix:
            head, tail = (
                tokenizer.decode(ids[: ids.index(suffix)]),
                tokenizer.decode(ids[:2] + ids[ids.index(suffix) + 1 : ids.index(middle)]),
            )
            assert tokenizer.encode_fim(head, tail, doc.language) == ids[: ids.index(middle) + 1]
            assert (gap := text[len(head) : len(text) - len(tail)]) == gap.strip() != ""  # a node
            fims += 1
    assert 3 < fims < 13


def test_the_shuffle_is_global_and_seeded(mill):
    small = {"ingest": {"partition_size": "2k"}}, {"shard": {"max_tokens": 900}}
    orders = [
        [it.repo for it in mill.repos(corpus(4), *small, seed=seed).documents()] for seed in (0, 1)
    ]
    assert orders[0] != orders[1]
    assert sum(a != b for a, b in itertools.pairwise(orders[0])) > 25


@pytest.mark.parametrize("context", [False, True])
@pytest.mark.parametrize("packing", [None, "concat", "best_fit"])
def test_many_buckets_make_one_stream(mill, monkeypatch, saved_tokenizers, packing, context):
    files = corpus(12, 3) | {"r0/long.py": code(1, 90)}
    stages = [
        {"split": {"validation": 0.2, "test": 0.2}},
        {"encode": {"tokenizer": saved_tokenizers[False, None], "repo_context": context}},
        {"mix": {"repeats": {"go": 3}}},
        {"shard": {"max_tokens": 2000} | ({"row_length": 90, "packing": packing} if packing else {})},
    ]  # fmt: skip
    one = mill.repos(files, *stages)
    monkeypatch.setattr(placing, "BUCKET_SEGMENTS", {None: 5, "concat": 15, "best_fit": 3}[packing])
    many = mill.repos({}, *stages, output=mill.folder / "many")
    assert tasks_run(many)["shard"] > tasks_run(one)["shard"] + 8
    assert by_name(many) == files and codemill.verify(many, deep=True) == []
    if packing == "best_fit":
        cut = {row["document_offset"] % 90 for row in many.index().to_pylist()}
        assert many.manifest["tokens"] == one.manifest["tokens"] and (context or cut == {0})
        parted = {"ingest": {"partition_size": "4k"}}
        assert mill.repos({}, parted, *stages, output=many.path.parent).version == many.version
    else:
        assert all_tokens(many).tolist() == all_tokens(one).tolist()
        assert len(many.shard_sizes()) == len(one.shard_sizes())
        assert packing is None or many.version == one.version


def test_a_repository_that_outgrows_a_task_is_several_sequences(
    mill, monkeypatch, saved_tokenizers
):
    monkeypatch.setattr(ordering.PathOrder, "max_repository_bytes", 2100)
    files = {f"{folder}/{n}.py": f"{folder} = {n}\n" for folder in "abc" for n in range(4)}
    encode = {"tokenizer": saved_tokenizers[False, None], "repo_context": True}
    dataset = mill.repo(files, {"encode": encode})
    sequences = dataset.tokenizer.decode(dataset.tokens(), show_controls=True).split("<eos>")
    assert sorted(sequences[:-1]) == [
        "<bos><repo_name>repo"
        + "".join(f"<file_sep>{path}\n{files[path]}" for path in files if path[0] == folder)
        for folder in "abc"
    ]
    assert dataset.run_report[-1].facts == {"repositories_in_parts": 1}


def test_documents_are_read_only_views_and_may_be_larger_than_a_shard(mill):
    dataset = mill.repo({"big.py": code(1, 60), "small.py": "x\n"}, {"shard": {"max_tokens": 300}})
    docs = {doc.path: doc for doc in dataset.documents()}
    assert len(docs["big.py"].ids) > 900 and max(dataset.shard_sizes()) <= 300
    assert not docs["small.py"].ids.flags.owndata
    assert not any(doc.ids.flags.writeable for doc in docs.values())


@pytest.mark.parametrize("order", ["path", "random"])
def test_repository_context(mill, order):
    stages = (
        {"train": {"vocab_size": 500}},
        {"encode": {"repo_context": True}},
        {"shard": {"file_order": order}},
    )
    dataset = mill.repos(files := corpus(3, 9), *stages)
    sequences = dataset.tokenizer.decode(dataset.tokens(), show_controls=True).split("<eos>")
    assert sequences.pop() == "" and len(sequences) == 3
    assert len(np.load(dataset.path / "npy/offsets-train-00000.npy")) == 4
    for sequence in sequences:
        head, *parts = sequence.split("<file_sep>")
        found = dict(part.split("\n", 1) for part in parts)
        repo = head.removeprefix("<bos><repo_name>")
        assert found == {name[3:]: text for name, text in files.items() if name.startswith(repo)}
        assert (list(found) == sorted(found)) == (order == "path")


@pytest.mark.parametrize("row_length", [None, 32])
def test_the_loss_mask_covers_the_code_only(mill, row_length):
    rows = [
        {"prompt": f"Write number {n}. " * n, "code": code(n, 1), "language": "python"}
        for n in range(9)
    ]
    shard = {
        "row_length": row_length,
        "long_samples": "cut",
        "packing": "best_fit" if row_length else "concat",
        "formats": ["npy", "bin"],
    }
    dataset = mill.run([write(mill.folder, {"p.jsonl": jsonl(rows)}) / "p.jsonl"], {"shard": shard})
    tokens, mask = dataset.tokens(), np.load(dataset.path / "npy/mask-train-00000.npy")
    learned = [id for row in rows for id in dataset.tokenizer.encode(row["code"], bos=False)]
    assert sorted(tokens[mask]) == sorted(learned)
    assert "bin cannot carry the loss mask" in dataset.run_report[-1].facts["notes"][0]
    windows = Windows(dataset, 7)
    assert [window["loss_mask"].tolist() for window in windows] == [
        without_cut_samples(dataset, mask.tolist(), 7 * number, 7) for number in range(len(windows))
    ]
    whole = Windows(dataset, len(tokens))[0]
    assert whole["loss_mask"].tolist() == mask.tolist()


def test_windows_run_across_shards(mill):
    dataset = mill.repos(corpus(), {"shard": {"max_tokens": 500}})
    stream = np.concatenate([doc.ids for doc in dataset.documents()])
    positions = np.concatenate([np.arange(len(doc.ids)) for doc in dataset.documents()])
    windows = pickle.loads(pickle.dumps(Windows(dataset, 65, stride=64)))
    assert len(windows) == (len(stream) - 1) // 64
    for number, window in enumerate(windows):
        own = slice(64 * number, 64 * number + 65)
        assert window["input_ids"].dtype == np.int64
        assert window["input_ids"].tolist() == stream[own].tolist()
        assert window["position_ids"].tolist() == np.minimum(positions[own], np.arange(65)).tolist()
    with pytest.raises(UsageError, match="no validation documents"):
        Windows(dataset, 8, split="validation")


def test_the_sampler_is_seeded_disjoint_and_resumable():
    ranks = [Sampler(103, batch_size=5, seed=1, rank=rank, world_size=2) for rank in (0, 1)]
    first, second = ([list(sampler) for sampler in ranks] for _ in range(2))
    assert [len(it) for it in first] == [10, 10]
    assert len({index for batches in first for batch in batches for index in batch}) == 100
    assert first != second and first[0] != list(Sampler(103, 5, seed=2, world_size=2))
    assert list(Sampler(103, 5, seed=1, rank=1, world_size=2, step=13)) == second[1][3:]
