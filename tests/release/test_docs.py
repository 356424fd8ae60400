"""Runs the examples in the manual. A block after `<!-- not run -->` needs more than a test has,
and one after `<!-- needs torch -->` is left to the heavy tests."""

import functools
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import api_reference
import codemill
import stage_reference
from helpers import ROOT, SAMPLE, cli

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CURATING = ROOT / "docs/curating.md"
BLOCK = re.compile(r"(?<!<!-- not run -->\n)^```(sh|python|yaml)\n(.*?)^```", re.M | re.S)
NEEDS_TORCH = "<!-- needs torch -->"


def examples(page, torch=False):
    content = page.read_text().replace(NEEDS_TORCH, "" if torch else "<!-- not run -->")
    return [
        (kind, text) for kind, text in BLOCK.findall(content) if kind != "sh" or "codemill " in text
    ]


@pytest.fixture
def start(sample, tmp_path, monkeypatch):
    """A page starts with the sample in `repos`, built to `out`. A first line `# name.py` saves a block."""
    shutil.copytree(SAMPLE, tmp_path / "repos")
    shutil.copytree(ROOT / "data", tmp_path / "data")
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
    "page", [it for it in PAGES if examples(it) and it != CURATING], ids=lambda page: page.name
)
def test_the_examples_run(page, start, monkeypatch):
    """The README runs as it is typed, and the stages that a user writes go to real workers."""
    if page.name not in ("README.md", "extending.md"):
        for name in ("build", "run"):
            alone = functools.partial(getattr(codemill, name), workers=0)
            monkeypatch.setattr(codemill, name, alone)
    run(examples(page), bash if page.name == "README.md" else run_lines)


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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(
        r"\]\((?!https?:|#)([^)#\s]+)", re.sub(r"(?s)```.*?```", "", page.read_text())
    )
    assert [target for target in targets if not (page.parent / target).exists()] == []
