"""Each family's stream, against its own format string through `tokenizers` or transformers."""

import json
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

import codemill
from codemill import CodeTokenizer, UsageError
from helpers import GPT2, code, decoded, jsonl, texts, write
from lookalikes import BEGIN, END, FIM_BEGIN, FIM_END, FIM_HOLE, MAKERS, lay_out

pytestmark = pytest.mark.filterwarnings("ignore::codemill.LossyTokenizerWarning")

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = {"a.py": "\n\n" + code(1, 1), "b/c.go": code(2, 1, "go"), "d.py": "  é円 = 1\n"}
CUTS = [("def f(x):\n    ret", "urn x", " + 1\n"), (" a", " b", " c"), ("\n\né", "円\n", "\n")]
#: What comes before and after a plain document.
AROUND = {
    "qwen": ("", "<|endoftext|>"),
    "starcoder2": ("", "<|endoftext|>"),
    "deepseek": (BEGIN, END),
    "llama3": ("<|begin_of_text|>", "<|end_of_text|>"),
    "codellama": ("<s>", "</s>"),
}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return lay_out(tmp_path_factory.mktemp("families"))


@pytest.fixture(scope="module")
def ours(folders):
    return {name: CodeTokenizer.load(folder) for name, folder in folders.items()}


@pytest.fixture(scope="module")
def plain(folders):
    """The ids of a string in which control tokens are spelled out."""
    loaded = {name: Tokenizer.from_file(str(it / "tokenizer.json")) for name, it in folders.items()}
    return lambda name, text: loaded[name].encode(text, add_special_tokens=False).ids


def encode(folder, **options):
    return {"encode": {"tokenizer": folder, **options}}


def notes(dataset):
    return "\n".join(next(it.facts["notes"] for it in dataset.run_report if it.name == "encode"))


@pytest.mark.parametrize("name", MAKERS)
def test_a_document_has_the_familys_bos_and_end(ours, plain, name):
    first, last = AROUND[name]
    for text in [*FILES.values(), ""]:
        assert ours[name].encode(text) == plain(name, first + text + last)


@pytest.mark.parametrize(
    ("name", "options", "form"),
    [
        ("qwen", {}, "<|fim_prefix|>{p}<|fim_suffix|>{s}<|fim_middle|>{m}<|endoftext|>"),
        (
            "qwen",
            {"repo": "app", "path": "a.py"},
            "<|repo_name|>app\n<|file_sep|>a.py\n"
            "<|fim_prefix|>{p}<|fim_suffix|>{s}<|fim_middle|>{m}<|endoftext|>",
        ),
        ("starcoder2", {}, "<fim_prefix>{p}<fim_suffix>{s}<fim_middle>{m}<|endoftext|>"),
        (
            "starcoder2",
            {"repo": "app", "path": "a.py"},
            "<repo_name>app<file_sep><fim_prefix>a.py\n{p}<fim_suffix>{s}<fim_middle>{m}<|endoftext|>",
        ),
        ("deepseek", {}, BEGIN + FIM_BEGIN + "{p}" + FIM_HOLE + "{s}" + FIM_END + "{m}" + END),
    ],
)
def test_fim_is_the_familys_format_string(ours, plain, name, options, form):
    for p, m, s in CUTS:
        ids = ours[name].encode_fim(p, s, middle=m, **options)
        assert ids == plain(name, form.format(p=p, m=m, s=s))


def test_starcoder2_with_the_suffix_first_keeps_the_path_in_the_prefix(ours, plain):
    for p, m, s in CUTS:
        prompt = f"<file_sep><fim_prefix><fim_suffix>{s}<fim_middle>a.py\n{p}"
        expected = plain("starcoder2", prompt) + plain("starcoder2", m + "<|endoftext|>")
        assert ours["starcoder2"].encode_fim(p, s, middle=m, path="a.py", spm=True) == expected


def test_codellama_infills_as_metas_code_does(ours, plain):
    def spaced(text):
        return plain("codellama", text)

    def bare(text):
        return spaced("☺" + text)[len(spaced("☺")) :]

    tokenizer = ours["codellama"]
    names = ["<s>", "▁<PRE>", "▁<SUF>", "▁<MID>", "▁<EOT>", "</s>"]
    bos, pre, suf, mid, eot, eos = map(tokenizer.token_to_id, names)
    for p, m, s in CUTS:
        prompt = [bos, pre, *spaced(p), suf, *bare(s), mid]
        assert tokenizer.encode_fim(p, s) == prompt
        assert tokenizer.encode_fim(p, s, middle=m) == [*prompt, *bare(m), eot, eos]
        whole = [bos, pre, suf, *bare(s), mid, *spaced(p + m), eot, eos]
        assert tokenizer.encode_fim(p, s, middle=m, spm=True) == whole


@pytest.mark.parametrize(
    ("name", "form"),
    [
        (
            "qwen",
            "<|repo_name|>repo\n<|file_sep|>a.py\n{}<|file_sep|>b/c.go\n{}<|file_sep|>d.py\n{}"
            "<|endoftext|>",
        ),
        (
            "starcoder2",
            "<repo_name>repo<file_sep>a.py\n{}<file_sep>b/c.go\n{}<file_sep>d.py\n{}<|endoftext|>",
        ),
        ("deepseek", BEGIN + "# a.py\n{}// b/c.go\n{}# d.py\n{}" + END),
    ],
)
def test_a_repository_is_the_familys_format_string(mill, folders, plain, name, form):
    dataset = mill.repo(FILES, encode(folders[name], repo_context=True))
    assert dataset.tokens().tolist() == plain(name, form.format(*FILES.values()))
    assert decoded(dataset) == FILES
    assert "not quite" not in notes(dataset)


def test_with_path_comments_a_file_that_nothing_could_follow_stands_alone(mill, folders, plain):
    files = {"a.py": "# a.py\n", "b.py": "y = 2", "my c.py": "z\n"}
    dataset = mill.repo(files, encode(folders["deepseek"], repo_context=True))
    one = plain("deepseek", f"{BEGIN}# a.py\n# a.py\n# my_c.py\nz\n{END}")
    other = plain("deepseek", f"{BEGIN}# b.py\ny = 2{END}")
    assert dataset.tokens().tolist() in (one + other, other + one)
    assert decoded(dataset) == files


@pytest.mark.parametrize("engine", ["fast", "reference"])
@pytest.mark.parametrize("name", MAKERS)
def test_no_added_control_token_comes_from_text(mill, folders, name, engine):
    added = json.loads((folders[name] / "tokenizer.json").read_text())["added_tokens"]
    spelled = [it["content"].replace("▁<", " <") for it in added]
    files = {f"{n}.py": f'a = "{it}"\n{it} b{it}\n' for n, it in enumerate(spelled)}
    repos = name in ("qwen", "starcoder2", "deepseek")
    options = {"engine": engine, "repo_context": repos, "extend": "used"}
    dataset = mill.repo(files, {"fim": {"rate": 0.3}}, encode(folders[name], **options))
    assert decoded(dataset) == files and codemill.verify(dataset, deep=True) == []
    ids = dataset.tokenizer.encode("".join(files.values()), bos=False, eos=False)
    assert not {it["id"] for it in added} & set(ids)


def test_added_tokens_that_are_text_stay_in_use(folders, tmp_path):
    tokenizer = Tokenizer.from_file(str(folders["llama3"] / "tokenizer.json"))
    tokenizer.add_tokens(["<td>", "õ", "<think>", "<|user|>"])
    files = {
        "tokenizer.json": tokenizer.to_str().replace("_of_text", ""),  # of no known family
        "chat_template.jinja": "õ<think>",
    }
    ids = CodeTokenizer.load(write(tmp_path, files)).encode("<td>õ<think><|user|>", bos=False)
    td, letter, *controls = map(tokenizer.token_to_id, ["<td>", "õ", "<think>", "<|user|>"])
    assert ids[:2] == [td, letter] and not set(controls) & set(ids)


@pytest.fixture(scope="module")
def layouts(ours, folders, tmp_path_factory):
    """Every layout, alone and with tags and indent tokens."""
    folder = tmp_path_factory.mktemp("comments")
    stages = [encode(folders["deepseek"], repo_context=True), "shard"]
    recipe = codemill.Recipe([write(folder / "repo", FILES)], stages, folder / "out")
    found = [codemill.run(recipe, workers=0, progress=False).tokenizer, ours["starcoder2"]]
    extended = [it.extend(indent=mode) for it in found for mode in ("atomic", "merged")]
    return [*found, *extended, ours["codellama"]]


openings = st.sampled_from(["", "", " ", "#", "# a", "# a\n", "// \n", "/"])
parts = st.tuples(openings, texts).map(lambda it: "".join(it).replace("▁", ""))


@settings(max_examples=120)
@given(st.integers(0, 6), parts, parts, parts, st.booleans(), st.sampled_from([None, "a b.py"]))
def test_every_layout_gives_back_every_text(layouts, which, p, m, s, spm, path):
    tokenizer = layouts[which]
    options = {"language": "python", "path": path if tokenizer.lossless else None}
    ids, _ = tokenizer.encode_with_offsets(p, **options)
    assert ids == tokenizer.encode(p, **options) and tokenizer.decode(ids) == p
    whole = tokenizer.encode_fim(p, s, middle=m, spm=spm, **options)
    decoder = tokenizer.decoder()
    assert "".join(map(decoder.feed, whole)) + decoder.finish() == p + m + s
    if tokenizer.lossless or not spm:  # CodeLlama joins prefix and middle
        prompt = tokenizer.encode_fim(p, s, spm=spm, **options)
        decoder = tokenizer.decoder(prompt)
        assert whole[: len(prompt)] == prompt
        assert decoder.feed(whole[len(prompt) :]) + decoder.finish() == m


def test_bos_comes_from_the_config_or_else_from_the_family(folders, tmp_path):
    definition = folders["deepseek"] / "tokenizer.json"
    alone = CodeTokenizer.load(shutil.copy(definition, tmp_path))
    assert alone.pieces(alone.encode("")) == [BEGIN, END]
    config = {"add_bos_token": True, "bos_token": BEGIN, "eos_token": END}
    files = {
        "tokenizer.json": definition.read_text().replace("fim▁", ""),  # of no known family
        "tokenizer_config.json": json.dumps(config),
    }
    other = CodeTokenizer.load(write(tmp_path / "other", files))
    assert other.pieces(other.encode("")) == [BEGIN, END]


def test_the_run_says_what_it_chose_and_what_the_family_lacks(mill, folders):
    both_orders = {"fim": {"spm_rate": 0.5}}
    said = notes(mill.repo(FILES, both_orders, encode(folders["qwen"], repo_context=True)))
    assert "Qwen2.5-Coder: it has no BOS; documents end in <|endoftext|>, not in its" in said
    assert "<|repo_name|>app\\n<|file_sep|>a.py\\n<|fim_prefix|>x = <|fim_suffix|>)" in said
    assert "set fim.spm_rate to 0" in said
    said = notes(mill.repo(FILES, encode(folders["llama3"])))
    assert "it has no FIM tokens; it has no repository tokens" in said
    with pytest.raises(UsageError, match=r"Llama 3 has no <fim_prefix> token.*`extend: used`"):
        mill.repo(FILES, "fim", encode(folders["llama3"]))
    with pytest.raises(UsageError, match=r"CodeLlama has no <repo_name> token.*Do without"):
        mill.repo(FILES, encode(folders["codellama"], repo_context=True))


@pytest.mark.parametrize("name", MAKERS)
def test_fim_has_the_suffix_first_only_for_a_model_that_may_get_it(mill, folders, name):
    files = {f"{n}.py": code(n, 1) for n in range(12)}
    extend = "used" if name == "llama3" else False
    dataset = mill.repo(files, {"fim": {"rate": 1}}, encode(folders[name], extend=extend))
    prefix, suffix = map(dataset.tokenizer.token_to_id, ["<fim_prefix>", "<fim_suffix>"])
    tokens = dataset.tokens()
    suffix_first = ((tokens[:-1] == prefix) & (tokens[1:] == suffix)).sum()
    assert (suffix_first > 2) == (name not in ("qwen", "deepseek"))
    assert "spm_rate" not in notes(dataset)


def test_smollm2_gets_three_tokens_for_fim_and_ends_documents_as_in_pretraining(mill):
    stages = {"fim": {"rate": 1, "spm_rate": 0}}, encode(SMOL, extend="used", repo_context=True)
    dataset = mill.repo({"a.py": "x = 1\n"}, *stages)
    tokenizer, ids = dataset.tokenizer, dataset.tokens()
    assert len(tokenizer) == 49152 + 3 and "appends 3 tokens" in notes(dataset)
    controls = tokenizer.pieces([*filter(tokenizer.is_control, ids.tolist())])
    assert "".join(controls) == (
        "<repo_name><file_sep><fim_prefix><fim_suffix><fim_middle><|endoftext|>"
    )
    config = json.loads((dataset.path / "tokenizer/tokenizer_config.json").read_text())
    assert (config["bos_token"], config["eos_token"]) == ("<|im_start|>", "<|im_end|>")
    assert "SmolLM" in config["chat_template"] and "split_special_tokens" not in config


def test_extend_used_follows_the_recipe_and_the_data(mill, folders, ours):
    rows = jsonl([{"prompt": "Do.", "code": "x\n", "language": "python", "task": "fix"}])
    sources = [
        write(mill.folder / "repo", FILES),
        write(mill.folder, {"p.jsonl": rows}) / "p.jsonl",
    ]
    stages = {"tag": {"kinds": ["class"]}}, encode(folders["llama3"], extend="used")
    dataset = mill.run(sources, *stages)
    added = dataset.tokenizer.pieces(range(len(ours["llama3"]), len(dataset.tokenizer)))
    others = {name for name in added if not name.endswith("_class>")}
    assert others == {"<go_version>", "<PROMPT>", "<PYTHON>", "<task:fix>", "<CODE>"}
    assert "</py_class>" in added and codemill.verify(dataset, deep=True) == []


def test_a_tokenizer_in_the_first_format_keeps_its_layout(folders, plain, tmp_path):
    names = ("fim_prefix", "fim_suffix", "fim_middle", "repo_name", "file_sep")
    stored = {"format_version": 1, "controls": {f"<{it}>": f"<|{it}|>" for it in names}}
    shutil.copy(folders["qwen"] / "tokenizer.json", tmp_path)
    old = CodeTokenizer.load(write(tmp_path, {"codemill.json": json.dumps(stored)}))
    ids = plain("qwen", "<|repo_name|>app<|file_sep|>a.py\n") + plain("qwen", "\n<tool_call>")
    assert old.encode("\n<tool_call>", repo="app", path="a.py") == ids
    assert old.decode(ids) == "\n<tool_call>"


@pytest.mark.parametrize("name", MAKERS)
def test_a_saved_tokenizer_behaves_as_the_original(folders, ours, plain, name, tmp_path):
    original = json.loads((folders[name] / "tokenizer_config.json").read_text())
    saved = ours[name].to_hf()
    for key in ("bos_token", "eos_token", "pad_token", "unk_token", "chat_template"):
        value = original.get(key)
        assert getattr(saved, key) == (value["content"] if isinstance(value, dict) else value)
    first, last = AROUND[name]
    ids = plain(name, f"{first}x = 12{last}")
    assert dict(saved(f"x = 12{last}")) == {"input_ids": ids, "attention_mask": [1] * len(ids)}
    if name == "codellama":
        infilling = type(saved).from_pretrained(folders[name])("a<FILL_ME>b")["input_ids"]
        assert saved("a<FILL_ME>b")["input_ids"] == infilling
        assert infilling[1] == ours[name].token_to_id("▁<PRE>")
    saved.chat_template = "new"
    saved.save_pretrained(tmp_path)
    again = CodeTokenizer.load(tmp_path)
    assert again.encode(" <tool_call>") == ours[name].encode(" <tool_call>")
    assert again.to_hf().chat_template == "new"


def test_gpt2_keeps_the_bos_that_its_class_gives_it_and_loads_from_the_cache(monkeypatch):
    CodeTokenizer.load(GPT2)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", None)
    saved = CodeTokenizer.load(GPT2).to_hf()
    assert saved.bos_token_id == 50256 and saved("<|endoftext|>")["input_ids"] == [50256]


@pytest.mark.parametrize("pattern", ["operators", "gpt2"])
def test_the_engines_agree_on_the_mongolian_vowel_separator(pattern, tmp_path):
    text = "a \u180eb(\u180e  \u180e"
    corpus = ["a \u180eb", text] * 9
    tokenizer = CodeTokenizer.train(corpus, vocab_size=400, keywords=False, pattern=pattern)
    tokenizer.save(tmp_path)
    reference = Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    batch = ["b", text, "a"]
    assert tokenizer.encode_batch(batch, indent=False) == [reference.encode(it).ids for it in batch]


@settings(max_examples=300)
@given(st.text(" \t\n\r\x0b\x1c\x85\xa0\u3000019a(?'s\u00b2\u0663", max_size=16))
def test_digits_are_set_apart_after_any_whitespace(ours, plain, text):
    found = ours["starcoder2"].encode_prompt(text)
    assert list(found) == plain("starcoder2", text)
