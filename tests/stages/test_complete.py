"""Completion samples: their holes, their context, and the prompts that each client would send."""

import json
import re
import struct
from collections import Counter

import pytest

import codemill
from codemill import UsageError
from codemill.tokenizer import Codec, load
from codemill_stages.complete.prompts import Tokens
from helpers import SAMPLE, TRAIN, cli, code, jsonl, text_rows, write
from histories import History
from llama import ask, llama_server, write_gguf
from lookalikes import lay_out

TOKEN = "ghp_" + "k3Jd8sLq0Zx7Vb2Nm5Rt9Yw4Ce6Ua1Hf8PgT"
CUTOFF = {"split": {"by": "date", "cutoff": "2024-01-01"}}
ALL_HELD_OUT = {"split": {"validation": ["pantry", "throttle", "almanac"]}}
#: Each line of `main.py` can only be completed from `lib/util.py`, in one way.
TWO_FILES = {
    "app/main.py": "total = double(2)\n",
    "app/lib/util.py": "def double(x):\n\n    return x + x  # total\n",
}


@pytest.fixture(scope="module")
def families(tmp_path_factory):
    """SentencePiece joins any two pieces that make a token, so a converted one lists all pairs."""
    folders = lay_out(tmp_path_factory.mktemp("families"))
    spec = json.loads((file := folders["codellama"] / "tokenizer.json").read_text())
    vocab = spec["model"]["vocab"]
    pairs = ([token[:at], token[at:]] for token in vocab for at in range(1, len(token)))
    spec["model"]["merges"] = [pair for pair in pairs if vocab.keys() >= {*pair}]
    file.write_text(json.dumps(spec))
    return folders


def complete(**options):
    return {"complete": {"lines_per_sample": 2, "context": 1} | options}


def encode(folder):
    return {"encode": {"tokenizer": str(folder)}}


def as_text(mill, sources, *stages, **options):
    recipe = codemill.Recipe(sources, [*stages, "write"], options.pop("output", mill.output))
    return codemill.run(recipe, **{"workers": 0, "progress": False} | options)


def with_history(history):
    history.write()
    return [{"path": history.folder, "history": True}]


def text_of(rows):
    return "".join(row["prompt"] + row["text"] for row in rows)


def samples(dataset, split=None):
    """Each one's row of the index, with its `ids`, its `prompt` and its `middle`."""
    rows = {row["id"]: row for row in dataset.index().to_pylist()}
    for doc in dataset.documents(split):
        sample = dataset.tokenizer.decode_sample(doc.ids, doc.loss_start)
        yield rows[doc.id] | {"ids": doc.ids, "prompt": sample.prompt, "middle": sample.code}


@pytest.fixture(scope="module")
def packed(families, tmp_path_factory):
    stages = [ALL_HELD_OUT, complete(max_per_file=8), encode(families["qwen"])]
    recipe = codemill.Recipe([SAMPLE / "*"], [*stages, {"shard": {"row_length": 1024}}])
    return codemill.run(recipe, tmp_path_factory.mktemp("packed"), workers=0, progress=False)


def test_a_sample_is_whole_in_a_row_and_only_its_middle_and_end_are_learned(packed):
    tokenizer, found = packed.tokenizer, [*samples(packed)]
    assert len(found) == len(packed.index()) > 100
    assert not any(report.dropped for report in packed.run_report[-2:])
    for sample in found:
        ids, start = sample["ids"].tolist(), sample["loss_start"]
        assert sample["offset"] % 1024 + len(ids) <= 1024
        assert tokenizer.id_to_token(ids[start - 1]) == "<|fim_middle|>"
        assert ids[start:] == [
            *tokenizer._vocabulary.reference.encode(sample["middle"]).ids,
            tokenizer.token_to_id("<|endoftext|>"),
        ]


def test_holes_are_what_their_kinds_say(packed):
    kinds = Counter[str]()
    for sample in samples(packed, "validation"):
        before, middle, after = sample["text_before"], sample["middle"], sample["text_after"]
        file = SAMPLE / sample["repo"] / sample["hole_path"]
        assert before + middle + after == file.read_text("utf-8-sig")
        assert sample["hole_line"] == len(before.split("\n"))
        typed, ends_line = before.rpartition("\n")[2].strip(), after[:1] in "\n"
        assert {
            "rest_of_line": typed and ends_line and middle and "\n" not in middle,
            "line": not typed and ends_line and middle and "\n" not in middle,
            "lines": not typed and ends_line and "\n" in middle,
            "empty": typed and ends_line and not middle,
        }.get(sample["hole"], middle), sample
        kinds[sample["hole"]] += 1
    assert kinds.keys() == {"rest_of_line", "line", "lines", "node", "random", "empty"}


QWEN = "<|fim_prefix|>{}<|fim_suffix|>\n<|fim_middle|>"
STARCODER = QWEN.replace("|", "")
LINE, UTIL = TWO_FILES["app/main.py"].strip(), TWO_FILES["app/lib/util.py"]
COMMENTED = "# Path: lib/util.py\n# def double(x):\n#{}\n#     return x + x  # total\n"


@pytest.mark.parametrize(
    ("editor", "family", "prompt"),
    [
        # Continue's core/autocomplete/templating: AutocompleteTemplate.ts and formatting.ts.
        (
            "continue",
            "qwen",
            f"<|repo_name|>app\n<|file_sep|>util.py\n{UTIL}\n<|file_sep|>main.py\n"
            + QWEN.format(LINE),
        ),
        ("continue", "starcoder2", STARCODER.format(f"{COMMENTED.format(' ')}# main.py\n{LINE}")),
        ("continue", "codellama", f" <PRE> {COMMENTED.format(' ')}# main.py\n{LINE} <SUF>\n <MID>"),
        # Tabby's crates/tabby/src/services/completion/completion_prompt.rs.
        ("tabby", "qwen", QWEN.format(COMMENTED.format("") + LINE)),
        ("tabby", "starcoder2", STARCODER.format(COMMENTED.format("") + LINE)),
        # llama.vim ends both texts with a newline, and the server writes the two names.
        (
            "llama.cpp",
            "qwen",
            f"<|repo_name|>myproject\n<|file_sep|>lib/util.py\n{UTIL}<|file_sep|>filename\n"
            f"<|fim_prefix|>\n{LINE}<|fim_suffix|>\n\n<|fim_middle|>",
        ),
    ],
    ids=lambda value: value[:10],
)
def test_a_prompt_is_laid_out_as_the_client_does_it(mill, families, editor, family, prompt):
    stage = complete(editor=editor, holes={"empty": 1})
    dataset = mill.repos(TWO_FILES, stage, encode(families[family]))
    assert [own["prompt"] for own in samples(dataset) if own["hole_path"] == "main.py"] == [prompt]


def test_tabby_sends_twenty_lines_and_not_the_signs_that_end_the_cursors_line(mill):
    text = "".join(f"f{number}(x, [y]);\n" for number in range(100))
    stage = complete(editor="tabby", holes={"node": 1, "random": 1}, max_per_file=50)
    rows = text_rows(as_text(mill, [write(mill.folder / "app", {"a.js": text})], stage))
    inner = [row for row in rows if 20 < row["hole_line"] < 60]
    assert len(inner) > 10
    for row in inner:
        _, prefix, suffix, _ = re.split("<fim_[a-z]+>", row["prompt"])
        assert prefix + row["text"] + suffix in text
        assert (prefix.count("\n"), suffix.count("\n")) == (19, 20)
        assert re.match(r"\n|.*\w", suffix)


def test_continue_keeps_whole_lines_within_its_shares_of_the_window(mill, families):
    stage = complete(editor="continue", window=200, holes={"empty": 1}, context=0)
    dataset = mill.repo({"a.py": "x\n" * 500}, stage, encode(families["qwen"]))
    inner = [own for own in samples(dataset) if 40 < own["hole_line"] < 460]
    # A line and a newline are a token each, of 60 before the cursor and of 40 after it.
    prefix, suffix = "\n".join("x" * 30), "\nx" * 20
    assert {own["prompt"] for own in inner} == {
        f"<|fim_prefix|>{prefix}<|fim_suffix|>{suffix}<|fim_middle|>"
    }


@pytest.mark.parametrize("keep_end", [False, True])
@pytest.mark.parametrize("name", ["cafe", "cafe\u0301"], ids=["plain", "decomposed"])
def test_a_clipped_text_has_the_ids_that_were_kept(families, name, keep_end):
    codec = Codec(load(str(families["qwen"])))
    text = "".join(f"{name} = {number}\n" for number in range(10)) + "x = 1\n" * 30
    text += text[: text.index("x")]
    clipped, count = Tokens(codec, None).clipped(text, 150, keep_end=keep_end)
    whole, kept = (codec.engine.encode([it])[0].tolist() for it in (text, clipped))
    assert count == 150 and kept == (whole[-150:] if keep_end else whole[:150])


def test_a_control_tokens_spelling_in_a_file_stays_text(mill, families):
    files = {f"{name}.py": f'{name} = "<|fim_middle|> <|file_sep|> marker"\n' * 4 for name in "ab"}
    dataset = mill.repo(files, complete(), encode(families["qwen"]))
    middle = dataset.tokenizer.token_to_id("<|fim_middle|>")
    assert {own["ids"].tolist().count(middle) for own in samples(dataset)} == {1}


def test_context_is_kept_redacted_and_never_more_held_out(mill):
    shared = "shared_name = common_word(other_word)\n"
    files = {f"f{number}.py": f"only_{number}_x = 1\n{shared * 3}" for number in range(20)}
    files |= {"vendor/lib.py": "vendored_word = 1\n" + shared, "key.py": f'{shared}k = "{TOKEN}"\n'}
    stages = "filter", "redact", {"split": {"validation": 0.3, "test": 0.3}}, complete()
    dataset = as_text(mill, [write(mill.folder / "app", files)], *stages)
    rows = {split: text_rows(dataset, split) for split in ("train", "validation", "test")}
    own = {split: {row["hole_path"] for row in rows[split]} for split in rows}
    assert sum(map(len, own.values())) == 21 and all(own.values())
    seen = {
        split: {f"f{number}.py" for number in re.findall(r"only_(\d+)_x", text_of(rows[split]))}
        for split in rows
    }
    assert seen["train"] <= own["train"] and not seen["validation"] & own["test"]
    assert seen["validation"] & own["train"]
    everything = text_of(text_rows(dataset))
    assert "REDACTED" in everything and not re.search(f"{TOKEN}|vendored_word", everything)


def test_context_follows_imports_and_the_prefix_but_never_the_middle(mill):
    files = {
        "main.py": "import imported\nfirst = retrieved_word(1)\nlast = answer_word(2)\n",
        "imported.py": "UNRELATED = 1\n",
        "lexical.py": "def retrieved_word(n): pass\n",
        "answer.py": "def answer_word(n): pass\n",
    }
    stage = complete(holes={"line": 1}, lines_per_sample=1, seed=1)
    dataset = as_text(mill, [write(mill.folder / "app", files)], stage)
    rows = [row for row in text_rows(dataset) if row["hole_path"] == "main.py"]
    parents = {row["hole_line"]: codemill.why(dataset, row["path"])[0]["made_from"] for row in rows}
    assert {line: {*names} - {"app/main.py"} for line, names in parents.items()} == {
        1: set(),
        2: {"app/imported.py"},
        3: {"app/imported.py", "app/lexical.py"},
    }


def test_files_with_no_split_are_trained_on_beside_a_version_that_has_one(mill):
    files = {
        f"r{n}/{name}.py": code(n + at) for n in range(16) for at, name in ((0, "a"), (50, "b"))
    }
    write(mill.folder / "repos", files)
    old, new = (mill.folder / "repos" / names for names in ("r?", "r??"))
    version = codemill.run(
        codemill.Recipe([old], [{"split": {"validation": 0.3}}, "write"], mill.folder / "old"),
        workers=0,
        progress=False,
    )
    rows = text_rows(as_text(mill, [version.path, new], complete()))
    assert {row["split"] for row in rows if len(row["repo"]) == 3} == {"train"}
    assert {row["split"] for row in rows if len(row["repo"]) == 2} == {"train", "validation"}


def test_why_and_trace_lead_to_the_file_and_its_context(mill, families):
    dataset = mill.repos(TWO_FILES, complete(holes={"empty": 1}), encode(families["qwen"]))
    assert "app/main.py#1" in codemill.why(dataset, "lib/util.py")[0]["made"]
    assert "; used in app/" in cli("why", dataset.path, "lib/util.py").stdout
    (place,) = codemill.why(dataset, "main.py#1")[0]["segments"]
    for offset in range(place["offset"], place["offset"] + place["length"], 7):
        found = codemill.trace(dataset, place["shard"], offset)
        assert {*found.made_from} == {"app/main.py", "app/lib/util.py"}


def test_an_opt_out_takes_a_repositorys_samples_with_it(mill):
    sources = [write(mill.folder / "repos", TWO_FILES | {"other/a.py": "total = 1\n"}) / "*"]
    assert "double" in text_of(text_rows(as_text(mill, sources, complete())))
    dataset = as_text(mill, sources, {"ingest": {"exclude_repos": ["app"]}}, complete())
    assert "double" not in text_of(rows := text_rows(dataset)) and rows


def test_a_budget_sets_how_many_there_are(mill, families):
    files, tokenizer = {f"{n}.py": code(n, 10) for n in range(5)}, encode(families["qwen"])
    assert len(mill.repo(files, complete(lines_per_sample=10), tokenizer)) == 5 * 4
    assert len(mill.repo(files, complete(max_per_file=3), tokenizer)) == 5 * 3
    thinned = mill.repo(files, complete(samples=30), tokenizer)
    assert 27 <= len(thinned) <= 33 and "up to 80 samples" in str(thinned.run_report[1].facts)
    dataset = mill.repo(files, complete(max_tokens=500), tokenizer, {"mix": {"budget": 5000}})
    assert 4500 <= sum(dataset.shard_sizes()) <= 5000


def test_a_small_budget_leaves_a_small_held_out_split_its_samples(mill):
    files = {f"large/{n}.py": code(n, 10) for n in range(60)} | {"small/a.py": code(99, 2)}
    sources = [write(mill.folder / "repos", files) / "*"]
    dataset = as_text(mill, sources, {"split": {"validation": "small"}}, complete(samples=30))
    assert len(text_rows(dataset, "validation")) == 4 and 20 <= len(dataset) <= 40


def test_the_summary_counts_documents_that_get_no_holes(mill):
    rows = jsonl([{"prompt": "Add.", "text": code(1)}])
    source = write(mill.folder, {"rows.jsonl": rows}) / "rows.jsonl"
    facts = as_text(mill, [source, SAMPLE / "throttle"], "complete").run_report[1].facts
    assert facts["documents that are no files and stay whole"] == 1


def test_a_budget_counts_the_holes_that_commits_have(mill):
    history, text = History(mill.folder / "app.git"), ""
    for number in range(100):
        history.commit("Add", {"a.py": (text := f"{text}word_{number} = {number}\n")})
    assert 70 <= len(as_text(mill, with_history(history), {"complete": {"samples": 80}})) <= 90


@pytest.fixture(scope="module")
def dated(tmp_path_factory):
    history, body = History(tmp_path_factory.mktemp("dated") / "app.git"), code(1)
    history.commit("Start", {"a.py": body, "b.py": "def helper_word(): pass\n"})
    early = body + "one = helper_word()\n"
    history.commit("Early", {"a.py": early, "b.py": "def helper_word(): return SAME_COMMIT\n"})
    history.commit("Indent", {"a.py": early.replace("    return", "     return", 1) + "two = 2\n"})
    late = {"a.py": early + "two = 2\nLATER_A = one\n", "c.py": "LATER_C = helper_word()\n" + body}
    history.commit("Late", late, on="2025-01-01")
    return with_history(history)


def test_commits_give_the_lines_that_they_added_and_nothing_later_is_trained_on(mill, dated):
    dataset = as_text(mill, dated, CUTOFF, complete(max_per_commit=9))
    train, held_out = text_rows(dataset, "train"), text_rows(dataset, "validation")
    added = {row["text"]: row for row in train if row["hole"] == "commit"}
    assert {"one = helper_word()", "two = 2"} < added.keys() and len(added) == 5
    assert "LATER" not in text_of(train) and len(train) > len(added)
    (late,) = (row for row in held_out if row["text"] == "LATER_A = one")
    assert (late["hole"], late["hole_path"], late["language"]) == ("commit", "a.py", "python")
    assert late["text_before"].endswith("two = 2\n")

    sample = added["two = 2"]
    assert "def helper_word" in sample["prompt"]
    parents = codemill.why(dataset, sample["path"])[0]["made_from"]
    assert sorted(name.partition("@")[0] for name in parents) == ["app/", "app/a.py", "app/b.py"]


def test_a_commits_other_files_are_as_they_were_before_it(mill):
    history = History(mill.folder / "app.git")
    history.commit("Start", {"a.py": "shared_word()\n", "b.py": "shared_word = OLD\n"})
    history.commit("Both", {"a.py": "shared_word()\nadded()\n", "b.py": "shared_word = NEW\n"})
    rows = text_rows(as_text(mill, with_history(history), complete()))
    (sample,) = (row for row in rows if row["hole"] == "commit" and row["text"] == "added()")
    assert "OLD" in sample["prompt"] and "NEW" not in sample["prompt"]


def test_no_file_has_holes_in_two_splits(mill):
    history, files = History(mill.folder / "app.git"), dict.fromkeys("abcdefghij", "")
    for number in range(30):
        names = [[*files][(number + step) % 10] for step in (0, 1)]
        files |= {name: f"{files[name]}{name}_word = {number}\n" for name in names}
        history.commit("Add", {f"{name}.py": files[name] for name in names})
    dataset = as_text(mill, with_history(history), {"split": {"validation": 0.3}}, complete())
    train, held_out = text_rows(dataset, "train"), text_rows(dataset, "validation")
    names = {row["hole_path"][0] for row in held_out if row["hole"] == "commit"}
    assert names and not names & {*re.findall(r"(\w)_word", text_of(train))}


def test_it_shares_commits_with_edits(mill, dated):
    for stages in (("edits", complete()), (complete(), "edits")):
        rows = text_rows(as_text(mill, dated, *stages))
        assert {(row["kind"], row["hole"] == "commit") for row in rows} == {
            ("edit", False),
            ("completion", False),
            ("completion", True),
        }


def test_workers_and_partitions_change_nothing(mill, dated, families):
    sources, stages = (
        [SAMPLE / "throttle", *dated],
        (complete(samples=20), encode(families["qwen"])),
    )
    one = mill.run(sources, *stages)
    small = {"ingest": {"partition_size": 2000}}
    other = mill.run(sources, small, *stages, output=mill.folder / "other", workers=2)
    assert one.manifest["content"] == other.manifest["content"]


def test_a_file_counts_for_the_same_wherever_its_partition_starts(mill):
    files = {f"f{n}.py": f"\nfirst_{n} = 1\nsecond = 2\nthird = 3" for n in range(40)}
    sources, notes = [write(mill.folder / "app", files)], set()
    for size in (10, 10**6):
        dataset = as_text(mill, sources, {"ingest": {"partition_size": size}}, complete(samples=9))
        notes.update(dataset.manifest["stages"][1]["facts"]["notes"])
    assert len(notes) == 1


def test_a_version_is_rebuilt_with_the_same_id(mill):
    dataset = mill.repos(TWO_FILES, "complete")
    assert codemill.reproduce(dataset, workers=0, progress=False).reproduced


def test_a_trained_tokenizer_gets_its_own_tokens(mill):
    dataset = mill.run([SAMPLE / "throttle"], complete(max_per_file=2), {"train": TRAIN["train"]})
    for sample in samples(dataset):
        assert sample["prompt"].endswith("<fim_middle>")
        assert sample["ids"][-1] == dataset.tokenizer.eos_id


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        (["complete", "tag"], "neither `tag` nor `indent`"),
        (["complete", "filter"], "Move filter before complete"),
        (["complete", "redact"], "Move redact before complete"),
        (["complete", "split"], "Move split before complete"),
        (["complete", "complete"], "once"),
        ([complete(holes={"line": 0})], "give some kind of hole a weight"),
    ],
)
def test_a_recipe_that_would_mislead_is_refused(mill, stages, message):
    with pytest.raises(UsageError, match=message):
        mill.repos(TWO_FILES, *stages)


def test_text_is_not_redacted_only_after_it_was_copied_into_samples(mill):
    with pytest.raises(UsageError, match="Move redact before complete"):
        as_text(mill, [SAMPLE / "throttle"], "complete", "redact")


def as_llama_vim_sends(sample):
    """With all the lines that the plug-in takes, so that the server has to clip them."""
    *above, typed = sample["text_before"].split("\n")
    rest, *below = sample["text_after"].removesuffix("\n").split("\n")
    return {
        "input_prefix": "\n".join(above[-256:]) + "\n",
        "prompt": typed if (typed + rest).strip() else "",
        "input_suffix": f"{rest}\n" + "\n".join(below[:64]) + "\n",
        "input_extra": json.loads(sample["infill"])["input_extra"],
    }


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("family", "model"),
    [
        ("HuggingFaceTB/SmolLM2-135M", {"pre": "smollm"}),
        ("qwen", {"pre": "qwen2"}),
        ("starcoder2", {"pre": "starcoder"}),
        ("codellama", {"pre": None, "eos": "</s>", "bos": "<s>"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_real_server_builds_the_same_ids(mill, families, family, model):
    tokenizer = {"encode": {"tokenizer": str(families.get(family, family)), "extend": "used"}}
    stage = complete(window=256, max_tokens=1024, max_per_file=4, context=0.8)
    dataset = mill.run([SAMPLE / "*"], ALL_HELD_OUT, stage, tokenizer)
    gguf = write_gguf(mill.folder / "model.gguf", dataset.path / "tokenizer", **model)
    found = [*samples(dataset, "validation")]
    assert len(found) > 40
    with llama_server(gguf, "--batch-size", 256, "--slot-save-path", f"{mill.folder}/") as url:
        for sample in found:
            for request in (as_llama_vim_sends(sample), json.loads(sample["infill"])):
                ask(f"{url}/infill", request | {"n_predict": 1, "grammar": 'root ::= "a"'})
                ask(f"{url}/slots/0?action=save", {"filename": "slot"})
                state = (mill.folder / "slot").read_bytes()  # a magic number, a version, the ids
                ids = struct.unpack_from(f"<{struct.unpack_from('<I', state, 8)[0]}i", state, 12)
                assert [*ids] == sample["ids"][: sample["loss_start"]].tolist(), sample["path"]
