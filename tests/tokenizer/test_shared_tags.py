"""Languages beyond the five in streams and vocabularies, and the queries that a tokenizer holds."""

import json
import pickle
import re

import pytest

import codemill
from codemill import CodeTokenizer, DocumentStage, UsageError
from codemill.tokenizer.decoding import line_of
from codemill.tokenizer.display import fragments
from helpers import ROOT, SMALL, decoded, jsonl, write

OLD = ROOT / "tests/fixtures/format-1/bytes-only"
SAMPLES = {
    path.stem: re.sub("«[a-z]+ |»", "", path.read_text("utf-8"))
    for path in sorted((ROOT / "tests/syntax/samples").iterdir())
}
RUST, CLEAN = "fn f() {\n    g();\n}\n", "def f():\n    pass\n"
STUMBLES = "class Box[T = int]:\n    pass\n"
KINDS = ["file", "pkg", "func", "type", "class", "test", "comment"]
SHARED = ["<language>", *(tag for kind in KINDS for tag in (f"<{kind}>", f"</{kind}>"))]
ATOMIC = {"indent": {"mode": "atomic"}}


class FolderIsLanguage(DocumentStage):
    reads, writes = ("path",), ("language",)

    def process(self, doc):
        return {"language": doc.path.partition("/")[0]}


def build(mill, texts, *stages, **options):
    files = {f"{language}/a.py": text for language, text in texts.items()}
    return mill.repo(files, FolderIsLanguage(), *stages, **options)


def streams(dataset):
    show = dataset.tokenizer.decode
    return {doc.language: show(doc.ids, show_controls=True) for doc in dataset.documents()}


def assert_one_encoder(dataset):
    tokenizer = dataset.tokenizer
    for doc in dataset.documents():
        assert doc.ids.tolist() == tokenizer.encode(tokenizer.decode(doc.ids), doc.language)


def shown(tokenizer, *arguments, **options):
    return tokenizer.decode(tokenizer.encode(*arguments, **options), show_controls=True)


def settings(tokenizer, folder):
    tokenizer.save(folder)
    return json.loads((folder / "codemill.json").read_text())


def notes(dataset, stage):
    (facts,) = (it["facts"] for it in dataset.manifest["stages"] if it["name"] == stage)
    return " ".join(facts.get("notes", ()))


@pytest.fixture(scope="module")
def wide():
    return CodeTokenizer.train([(RUST, "rust")], indent="atomic", **SMALL)


def test_the_stream_of_a_new_language(wide):
    body = "<file><func>fn f() {<NL><INDENT>g();<NL><DEDENT>}</func><NL></file><eos>"
    assert shown(wide, RUST, "Rust") == f"<bos><language>rust\n<indent:4>{body}"
    assert shown(wide, "x", "ruby", tags=False) == "<bos><indent:2>x<eos>"
    first = wide.token_to_id("<language>")
    assert wide.pieces(range(first, first + 15)) == SHARED
    assert next(fragments(wide, [first + 14])) == [("</comment>", "tag")]

    sample = wide.encode_sample("Do.", RUST, "rust", task="fix")
    header = "<bos><PROMPT><language>rust\n<task:fix>Do.<CODE><indent:4>"
    assert wide.decode(sample, show_controls=True) == header + body
    assert wide.decode_sample(sample) == ("rust", "fix", "Do.", RUST)
    assert wide.decode_sample(wide.encode_sample("a\nb", "", "c++")) == ("c++", None, "a\nb", "")


def test_prompts_offsets_and_streaming(wide):
    ids, offsets = wide.encode_with_offsets(RUST, "rust", repo="r", path="a.rs")
    assert "".join(RUST[start:end] for start, end in offsets) == RUST.replace("    ", "")
    decoder = wide.decoder()
    assert "".join(map(decoder.feed, ids)) + decoder.finish() == RUST
    name = ids.index(wide.token_to_id("<language>")) + 1
    assert [line_of(wide.decoder(), ids, at) for at in (name, len(ids) - 4)] == [None, 3]

    prompt, whole = wide.encode_prompt("fn f() {\n", "rust"), wide.encode(RUST, "rust")
    assert prompt == whole[: len(prompt)]
    assert wide.decoder(prompt).feed(whole[len(prompt) :]) == "    g();\n}\n"
    assert wide.decode(wide.encode_fim("fn f(", ") {}", "rust", middle="a: u8")) == "fn f(a: u8) {}"
    with pytest.raises(UsageError, match="Did you mean 'kotlin'"):
        wide.encode("", "kotlim")


def test_every_language_goes_through_a_build(mill):
    stages = "tag", "indent", {"train": SMALL | {"sample_size": 1}}
    dataset = build(mill, SAMPLES, *stages)
    assert all("<func>" in it for it in streams(dataset).values())
    assert_one_encoder(dataset)
    fim = {"fim": {"rate": 1, "middle": "syntax"}}
    dataset = build(mill, SAMPLES, "tag", fim, ATOMIC)
    assert decoded(dataset) == {f"{name}/a.py": text for name, text in SAMPLES.items()}


def test_a_language_outside_the_sample_has_its_tags(mill):
    texts = {"python": CLEAN, "rust": RUST + "//" * 600_000}  # too large for the sample
    small = {"train": SMALL | {"sample_size": 100}}
    dataset = build(mill, texts, {"tag": {"kinds": "file"}}, small)
    assert dataset.manifest["stages"][-3]["facts"]["sample_bytes"] == len(CLEAN)
    assert streams(dataset)["rust"].startswith("<bos><language>rust\n<file>")


@pytest.mark.parametrize("rate", [0, 1])
def test_any_other_language_is_untagged(mill, rate):
    texts = {"python": CLEAN, "sql": "select\n  1\n", "My own": "a\n"}
    dataset = build(mill, texts, "tag", {"fim": {"rate": rate, "middle": "syntax"}}, "indent")
    assert decoded(dataset) == {f"{name}/a.py": text for name, text in texts.items()}
    assert rate or streams(dataset)["My own"] == "<bos><indent:4>a\n<eos>"


def test_a_sample_names_a_language_that_has_no_grammar(mill):
    rows = jsonl([{"prompt": "Do.", "code": "select 1\n", "path": "sql/a.py"}])
    source = [write(mill.folder, {"rows.jsonl": rows}) / "rows.jsonl"]
    for extend, language in (("used", "sql"), (False, None)):
        encode = {"encode": {"tokenizer": OLD, "extend": extend}}
        dataset = mill.run(source, FolderIsLanguage(), "tag", ATOMIC, encode)
        (doc,) = dataset.documents()
        assert dataset.tokenizer.decode_sample(doc.ids) == (language, None, "Do.", "select 1\n")
        assert ("no name for sql" in notes(dataset, "encode")) == (not extend)


def test_a_trained_tokenizer_tags_past_syntax_errors(mill, tmp_path):
    dataset = build(mill, {"python": STUMBLES}, "tag", "indent")
    assert "<py_class>" in streams(dataset)["python"]
    assert_one_encoder(dataset)
    stored = settings(dataset.tokenizer, tmp_path / "t")
    assert (stored["format_version"], len(stored["languages"])) == (3, 20)


def test_a_tokenizer_goes_by_the_queries_that_it_holds(mill, wide, tmp_path):
    texts, folder = {"rust": RUST, "ruby": "x\n"}, tmp_path / "edited"
    stored, stages = settings(wide, folder), ("tag", ATOMIC, {"encode": {"tokenizer": folder}})
    assert "<func>fn" in streams(build(mill, texts, *stages))["rust"]
    assert "grammar" not in stored["languages"]["rust"]

    stored["languages"]["rust"] |= {"query": "(call_expression) @test", "grammar": "os:abort"}
    stored["languages"]["ruby"]["indent_unit"] = "\t"
    (folder / "codemill.json").write_text(json.dumps(stored))
    dataset = build(mill, texts, *stages)  # with the same cache
    assert "<file>fn f() {<NL><INDENT><test>g();</test>" in streams(dataset)["rust"]
    assert "<indent:tab>" in streams(dataset)["ruby"]
    assert_one_encoder(dataset)
    copy = pickle.loads(pickle.dumps(CodeTokenizer.load(folder)))
    assert shown(copy, RUST, "rust") == streams(dataset)["rust"]

    stored["languages"] = {"moon": stored["languages"]["ruby"], "ruby": {}}
    (folder / "codemill.json").write_text(json.dumps(stored))
    for language, message in (("moon", "not installed"), ("ruby", "damaged")):
        with pytest.raises(codemill.CodemillError, match=message):
            CodeTokenizer.load(folder).encode("", language)


@pytest.mark.parametrize(("extend", "added"), [(False, 0), ("used", 7), (True, 15)])
def test_a_tokenizer_of_the_first_release_keeps_its_tags(mill, extend, added):
    old, texts = CodeTokenizer.load(OLD), {"python": STUMBLES, "rust": RUST, "ruby": "x\n"}
    tag = {"tag": {"kinds": ["file", "func", "class"] if extend else KINDS}}
    dataset = build(mill, texts, tag, ATOMIC, {"encode": {"tokenizer": OLD, "extend": extend}})
    assert len(dataset.tokenizer) == len(old) + added
    assert "<py_class>" not in streams(dataset)["python"] == shown(old, STUMBLES, "python")
    assert ("<func>" in streams(dataset)["rust"]) == bool(extend)
    advice = "no tags for ruby, rust, which leaves 2 documents without.*encode.extend=used"
    assert bool(re.search(advice, notes(dataset, "encode"))) == (not extend)
    assert_one_encoder(dataset)


def test_extending_in_python(caplog):
    old = CodeTokenizer.load(OLD)
    assert old.encode("fun f() {}", "kotlin") == old.encode("fun f() {}")
    assert "no tags for kotlin" in caplog.text
    wider = old.extend(all_languages=True)
    assert (len(old.extend()), len(wider)) == (len(old), len(old) + 15)
    assert (len(old.languages), len(wider.languages)) == (5, 20)
    assert "<func>" in shown(wider, "fun f() {}", "kotlin")
    assert wider.encode(STUMBLES, "python") == old.encode(STUMBLES, "python")


@pytest.mark.parametrize("model", ["bpe", "word"])
def test_training_on_a_folder_keeps_to_the_size(tmp_path, model):
    files = {"a.rs": SAMPLES["rust"], "A.java": SAMPLES["java"], "a.md": "zyzzyva " * 99}
    size = 400 if model == "bpe" else 150
    trained = CodeTokenizer.train(files=write(tmp_path, files), model=model, vocab_size=size)
    assert len(trained) == size
    assert not any("zy" in it for it in trained.pieces(range(size)))


def test_a_vocabulary_too_small_for_the_shared_tokens_is_told_its_least_size():
    with pytest.raises(UsageError, match=r"at least \d+") as error:
        CodeTokenizer.train([(RUST, "rust")], vocab_size=345)
    least = int(re.search(r"at least (\d+)", str(error.value))[1])
    assert len(CodeTokenizer.train([(RUST, "rust")], vocab_size=least)) == least


def test_a_special_token_that_becomes_a_tag_is_named(caplog):
    CodeTokenizer.train("x", special_tokens="<test>", **SMALL)
    assert "your special tokens <test>" in caplog.text


def test_protected_words_come_from_a_file_only_by_its_own_option(mill):
    words = write(mill.folder, {"words": "warehouse\r\nBestand\r\n"}) / "words"
    for name in (str(words), "missing.txt"):
        with pytest.raises(UsageError, match="protected_words_file"):
            mill.repo({"a.py": CLEAN}, {"train": {"protected_words": name}})
    train = {"train": SMALL | {"protected_words_file": words}}
    first = mill.repo({}, train)
    assert first.tokenizer.token_to_id("warehouse") and first.tokenizer.token_to_id(" Bestand")
    words.write_text("pantry a_b")
    second = mill.repo({}, train)
    assert second.tokenizer.token_to_id("pantry") and second.version != first.version
    assert "cuts the protected words a_b," in notes(second, "train")
