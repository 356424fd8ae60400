"""`why`, `trace`, `diff` and `holding` follow a made document to the files that it came from."""

import pytest
from click.testing import CliRunner

import codemill
from codemill import Drop, Made
from codemill.cli import cli
from helpers import ROOT, code, jsonl, write

TOKENS = [
    "tag",
    {"indent": {"mode": "atomic"}},
    {"encode": {"tokenizer": ROOT / "tests/fixtures/format-1/bytes-only"}},
    "shard",
]


class Halves(codemill.DocumentStage):
    makes_documents = True

    def process(self, doc):
        middle = len(doc.text) // 2
        return [Made(doc.text[:middle]), Made(doc.text[middle:]), Drop("halved")]


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    """One of whole files, and one of their quarters. The files of two repositories are equal."""
    texts = {"bob/fork": code(1), "zoe/pantry": code(1), "eve/other": code(2)}
    rows = [{"repo": repo, "path": "a.py", "text": text} for repo, text in texts.items()]
    folder = write(tmp_path_factory.mktemp("made"), {"rows.jsonl": jsonl(rows)})
    recipes = (
        codemill.Recipe([folder / "rows.jsonl"], ["dedup", *stages, *TOKENS], folder / "out")
        for stages in ([], [Halves(), Halves()])
    )
    return [codemill.run(recipe, workers=0, progress=False) for recipe in recipes]


def said(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments))).output


def test_why_goes_both_ways(versions):
    (file,) = codemill.why(versions[1], "eve/other/a.py")
    ends = ["#1", "#2", "#1#1", "#1#2", "#2#1", "#2#2"]
    assert (file["made_from"], file["made"]) == ([], [f"eve/other/a.py{end}" for end in ends])
    printed = said("why", versions[1].path, "eve/other/a.py#2#1")
    assert "made from eve/other/a.py#2, eve/other/a.py\n" in printed


def test_trace_names_the_file(versions):
    (place,) = codemill.why(versions[1], "eve/other/a.py#2#1")[0]["segments"]
    printed = said("trace", versions[1].path, place["shard"], place["offset"] + 3)
    assert "made from eve/other/a.py#2, eve/other/a.py\n" in printed


def test_diff_names_the_parents_of_what_came_or_went(versions):
    for old, new in (versions, versions[::-1]):
        found = codemill.diff(old, new)
        assert len(found.made_from) == 8
        assert found.made_from["eve/other/a.py#1#2"] == ["eve/other/a.py#1", "eve/other/a.py"]
    assert "a.py#1#2; made from" in said("diff", old.path, new.path)


def test_holding_finds_what_was_made_of_a_forks_copy(versions):
    rows = versions[0].ledger().to_pylist()[:2]
    dropped, kept = (row["repo"] for row in sorted(rows, key=lambda row: row["kept"]))
    found = {it.version: it for it in codemill.holding(versions[0].path, dropped).versions}
    assert [found[version.version].repos for version in versions] == [{kept: 1}, {kept: 4}]
    made = [doc for doc in versions[1].documents() if doc.repo == kept]
    assert found[versions[1].version].tokens == sum(len(doc.ids) for doc in made)
