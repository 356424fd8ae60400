"""Runs the examples in the manual, and checks its links and the commands that it mentions.

A block after `<!-- not run -->` needs more than a test has, and one after `<!-- needs torch -->` is
left to a heavy test that names its page.
"""

import functools
import re
import shutil
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path

import pytest

import api_reference
import codemill
import stage_reference
from codemill.cli import cli as commands
from helpers import ROOT, SAMPLE, cli, code
from histories import History
from llama import llama_server, write_smollm
from model_server import serving

README = ROOT / "README.md"
CURATING, EXTENDING = ROOT / "docs/curating.md", ROOT / "docs/extending.md"
GENERATING, HISTORY = ROOT / "docs/generating.md", ROOT / "docs/history.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^(?:<!-- (not run|needs torch) -->\n)?```(\w*)\n(.*?)^```", re.M | re.S)
RUNNABLE = ("sh", "python", "yaml")
COMMAND = re.compile(r"^ *(?:\$ )?(?:codemill|python3?|pip|make|curl|hf) \S.*", re.M)
each_page = pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name
)


def examples(page, torch=False):
    marks = ("", "needs torch") if torch else ("",)
    blocks = BLOCK.findall(page.read_text())
    return [(kind, text) for mark, kind, text in blocks if kind in RUNNABLE and mark in marks]


def prose(text):
    return BLOCK.sub("", text)


@pytest.fixture
def start(sample, tmp_path, monkeypatch):
    """A page starts with the sample in `repos`, built to `out`. A first line `# name.py` saves a block."""
    shutil.copytree(SAMPLE, tmp_path / "repos")
    shutil.copytree(ROOT / "data", tmp_path / "data")
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    shutil.copytree(sample.path.parent, tmp_path / "out")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")


def bash(script):
    done = subprocess.run(["bash", "-ec", script], capture_output=True, text=True)
    assert done.returncode == 0, script + done.stderr
    return done.stdout


def run_lines(script):
    """Bash works out the arguments of each `codemill`, which then runs in this process."""
    for line in script.replace("\\\n", "").splitlines():
        if line.startswith("codemill "):
            cli(*bash(r"printf '%s\0' " + line).split("\0")[1:-1])
        else:
            bash(line)


def run(blocks, shell=run_lines):
    names = {"__name__": "__main__"}
    for kind, text in blocks:
        if saved := re.match(r"# (\w+\.(?:py|yaml))\n", text):
            Path(saved[1]).write_text(text)
        elif kind == "yaml":
            Path("example.yaml").write_text(text)
            assert len(codemill.run("example.yaml", "example", workers=0, progress=False))
        elif kind == "python":
            exec(text, names)
        else:
            shell(text)
    return names


@pytest.mark.parametrize(
    "page",
    [
        page
        for page in PAGES
        if examples(page) and page not in (README, HISTORY, CURATING, EXTENDING, GENERATING)
    ],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, start, monkeypatch):
    for name in ("build", "run"):
        monkeypatch.setattr(codemill, name, functools.partial(getattr(codemill, name), workers=0))
    run(examples(page))


def test_the_readme_runs_as_it_is_typed_and_prints_what_it_shows(start):
    printed = []
    run(examples(README), lambda script: printed.append(bash(f"exec 2>&1\n{script}")))
    shown = next(text for _, kind, text in BLOCK.findall(README.read_text()) if kind == "text")
    assert [part for part in shown.split("...\n") if part not in printed[0]] == []


def test_the_stages_that_a_user_writes_do_what_the_guide_says(start, monkeypatch):
    monkeypatch.setattr(codemill, "run", functools.partial(codemill.run, workers=1))
    names = run(examples(EXTENDING))
    samples, trees, firsts = (
        [*codemill.texts(names[name])] for name in ("samples", "trees", "firsts")
    )
    made = [row for row in samples if row["prompt"]]
    assert made and all(row["text"].startswith("def ") and "#" in row["path"] for row in made)
    listings = {row["repo"]: row["text"].split() for row in trees if row["path"] == "TREE.txt"}
    assert listings.keys() == {row["repo"] for row in trees} and "bucket.go" in listings["throttle"]
    paths = {row["path"] for row in trees} - {"TREE.txt"}
    assert sorted(row["path"] for row in firsts) == sorted(paths)


@pytest.mark.parametrize("commits", [40, pytest.param(3000, marks=pytest.mark.heavy)])
def test_the_guide_goes_from_commits_to_shards(start, commits):
    history = History(Path("clones/flask"))
    for number in range(commits):
        day = "2023-06-01" if number < commits * 0.9 else "2024-06-01"
        history.commit(f"Rewrite part {number}", {f"m{number % 30}.py": code(number, 1)}, on=day)
    history.write()
    run(examples(HISTORY))
    held_out = [*codemill.open_dataset("edits").documents("validation")]
    assert len(held_out) == commits / 10 and all(own.loss_start for own in held_out)


@pytest.mark.parametrize("scored", [False, pytest.param(True, marks=pytest.mark.heavy)])
def test_the_guide_curates_two_months(start, scored, monkeypatch):
    """A small classifier of the same kind stands in for Stack-Edu's."""
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", Path("datasets").resolve())
    models = "HuggingFaceTB/stack-edu-classifier-python", "cross-encoder/ms-marco-MiniLM-L6-v2"
    names = run([(kind, text.replace(*models)) for kind, text in examples(CURATING, scored)])
    strict, may, june, both = (
        {f"{it['repo']}/{it['path']}": it for it in codemill.texts(version)}
        for version in ("clean/strict", "clean/may", "clean/june", "shards/june")
    )
    causes = codemill.diff("clean/strict", "clean/loose").causes
    assert {(it.reason, it.detail) for it in causes} == {("failing stars >= 5", "stars = 3")}
    assert f"{len(causes)} no longer dropped" in CURATING.read_text()

    python = [name for name in strict if name.endswith(".py")]
    assert len(python) == 3 and len(strict) - len(may) == scored
    assert names["may"]["path"] == [it["path"] for it in may.values()]
    assert [name for name, it in may.items() if it.get("score") is not None] == [
        name for name in python if name in may and scored
    ]

    copies = {it["path"] for it in codemill.why("clean/june", "fork/*") if it["stage"] == "dedup"}
    assert copies == {may[name]["path"] for name in python if name in may}
    assert {"first/checksum/luhn.c", "first/ringlog/src/lib.rs"} < june.keys()
    assert {name: (it["text"], it["stars"]) for name, it in both.items()} == {
        name: (it["text"], it["stars"]) for name, it in (may | june).items()
    }


@pytest.mark.parametrize("real", [False, pytest.param(True, marks=pytest.mark.heavy)])
def test_the_guide_rates_a_sample_and_keeps_the_best(start, real, monkeypatch):
    """The server is gone when the guide builds the version again."""
    monkeypatch.setattr(codemill, "run", functools.partial(codemill.run, workers=0))
    blocks = examples(GENERATING)
    with ExitStack() as stack:
        if real:
            url = stack.enter_context(llama_server(write_smollm(Path("smol.gguf")))) + "/v1"
            # At its best guess, this model gives nearly every file the same rating.
            varied = "temperature: 0", "temperature: 5, min_p: 0, top_p: 1"
            blocks = [(kind, text.replace(*varied)) for kind, text in blocks]
        else:
            url = stack.enter_context(serving(lambda prompt: str(len(prompt) % 5))).url
        monkeypatch.setenv("ENDPOINT", url)
        run(blocks[:2])
    run(blocks[2:])
    dataset = codemill.open_dataset("best/rated")
    facts = {stage["name"]: stage["facts"] for stage in dataset.manifest["stages"]}
    assert facts["generate"]["requests"] == 10 and 4 <= facts["score"]["learned from"] <= 10
    cut = [row["detail"] for row in codemill.why(dataset, "*") if row["stage"] == "select"]
    kept = [row["score"] for row in codemill.texts(dataset)]
    assert len(kept) == len(cut) == 7
    assert max(float(re.match(r"score = (\d*\.?\d+)", detail)[1]) for detail in cut) <= min(kept)


@pytest.mark.heavy
def test_the_guide_trains_a_real_model_and_generates(start):
    from transformers import AutoTokenizer

    names = run(examples(ROOT / "docs/continued-pretraining.md", torch=True))
    assert names["result"].global_step == 3
    assert 0 < names["result"].training_loss < 5  # ids that it does not know give more than 10
    assert names["answer"].strip()
    for model in ("HuggingFaceTB/SmolLM2-135M-Instruct", "trained"):
        apply = AutoTokenizer.from_pretrained(model).apply_chat_template
        expected = apply(names["question"], add_generation_prompt=True, return_dict=False)
        assert names["prompt"] == expected


@pytest.mark.parametrize("name, script", [("stages", stage_reference), ("api", api_reference)])
def test_the_references_are_current(name, script):
    """Run `make docs`."""
    assert (ROOT / f"docs/{name}.md").read_text() == script.page()


def unchecked_commands(text):
    """Those that stand where `examples` does not look: in another kind of block, or indented."""
    others = [body for _, kind, body in BLOCK.findall(text) if kind not in RUNNABLE]
    indented = re.findall(r"(?m)^(?: {2,}|\$ ).*", prose(text))
    return COMMAND.findall("\n".join([*others, *indented]))


def unknown_in_commands(text):
    """The commands, flags, scripts and extras that are mentioned anywhere, and do not exist."""
    scripts = (body.replace("\\\n", "") for _, kind, body in BLOCK.findall(text) if kind == "sh")
    mentions = "\n".join([*re.findall(r"`([^`]+)`", prose(text)), *scripts])
    for name, arguments in re.findall(r"(?m)^codemill ([a-z]+)([^#|\n]*)", mentions):
        if name not in commands.commands:
            yield name
            continue
        known = {flag for option in commands.commands[name].params for flag in option.opts}
        yield from (flag for flag in re.findall(r" (--?[a-z-]+)", arguments) if flag not in known)
    yield from broken_links(re.findall(r"\b(?:scripts|configs)/[\w/-]+\.\w+", text), ROOT)
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    for names in re.findall(r"pip install \S*\[([\w,]+)]", text):
        yield from (name for name in names.split(",") if name not in extras)


def broken_links(targets, folder):
    for target in targets:
        path, _, anchor = target.partition("#")
        if not (folder / path).exists() or (anchor and anchor not in anchors(folder / path)):
            yield target


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)", prose(page.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_every_command_is_run_or_marked(page):
    text = page.read_text()
    assert unchecked_commands(text) == [] and [*unknown_in_commands(text)] == []
    if "<!-- needs torch -->" in text:
        tests = (path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
        assert any(f"docs/{page.name}" in test and "mark.heavy" in test for test in tests)


@each_page
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)\s]+)", prose(page.read_text()))
    targets = [page.name * target.startswith("#") + target for target in targets]
    assert [*broken_links(targets, page.parent)] == []


def test_the_pages_that_messages_and_comments_name_exist():
    folders = (ROOT / name for name in ("pipeline", "stages", "scripts", "configs"))
    files = (
        path for folder in folders for end in ("py", "yaml") for path in folder.rglob(f"*.{end}")
    )
    targets = re.findall(r"\bdocs/[\w-]+\.md(?:#[\w-]+)?", "".join(map(Path.read_text, files)))
    assert targets and [*broken_links(targets, ROOT)] == []


def test_the_architecture_lists_what_the_contract_lets_stages_import():
    *_, contract = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"][
        "contracts"
    ]
    allowed = {rule.split(".")[2] for rule in contract["ignored_imports"]}
    page = (ROOT / "docs/architecture.md").read_text()
    sentence = page.partition("They import only")[2].partition("list in their")[0]
    assert set(re.findall(r"`(\w+)`", sentence)) == {"codemill", *allowed}


def test_the_readme_lists_every_page():
    assert [
        page.name for page in PAGES[1:] if f"(docs/{page.name})" not in README.read_text()
    ] == []


def test_the_checks_notice_faults():
    text = "    codemill build a\n\n```text\npip install '.[gpu]'\n```\n`codemill gc --all` `codemill zap`"
    assert len(unchecked_commands(text)) == 2
    assert [*unknown_in_commands(text)] == ["--all", "zap", "gpu"]
    links = ["README.md#limits", "README.md#nowhere", "nothing.md"]
    assert [*broken_links(links, ROOT)] == links[1:]
