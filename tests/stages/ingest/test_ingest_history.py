"""Which commits are read, and what becomes of their messages."""

import os
import random

import pytest

import codemill
from codemill import UsageError
from codemill_stages.ingest.history.messages import People, names_of
from helpers import code, git, tasks_run, text_rows, write
from histories import History

ADA = "Ada Lovelace <countess@example.com>"


def written(mill, source, *stages, **options):
    source = source if isinstance(source, dict) else {"path": source, "history": True}
    recipe = codemill.Recipe([source], [*stages, "write"], options.pop("output", mill.output))
    return codemill.run(recipe, **{"workers": 0, "progress": False} | options)


def fates(dataset, ids):
    rows = {row["path"]: row["reason"] for row in dataset.ledger().to_pylist()}
    return {name: rows.get(f"@{id[:12]}", "not read") for name, id in ids.items()}


def growing(folder, commits):
    history = History(folder)
    for number in range(commits):
        history.commit(f"Add part {number}", {f"part{number % 20}.py": code(number, 1)})
    return history


def test_each_commit_that_is_left_out_has_its_reason(mill):
    history, text = History(mill.folder / "app.git"), code(1)
    marks = {"root": history.commit("Start", {"a.py": text, "package-lock.json": "{}"})}
    for name, message, files, options in (
        ("bot", "Bump", {"b.py": code(2)}, {"by": "dependabot[bot] <bot@example.com>"}),
        ("empty", "...", {"c.py": code(3)}, {}),
        ("spaces", "Format", {"a.py": text.replace("    ", "\t")}, {}),
        ("lock", "Lock", {"package-lock.json": '{"a": 1}'}, {}),
        ("picture", "Draw", {"logo.png": b"\x89PNG\0"}, {}),
        ("wide", "Import", {f"m{n}.py": code(10 + n) for n in range(9)}, {}),
        ("mistake", "Try a cache", {"d.py": code(4)}, {}),
        ("undo", 'Revert "Try a cache"', {"d.py": None}, {}),
        ("side", "Add e", {"e.py": code(5)}, {"branch": "side", "parent": 1}),
        ("merge", "Merge side", {"e.py": code(5)}, {"merge": 10}),
        ("wrong", "Add f", {"f.py": code(6)}, {}),
    ):
        marks[name] = history.commit(message, files, **options)
    ids = history.write()
    marks["back"] = history.commit(f"Go back\n\nThis reverts commit {ids[12]}.", {"f.py": None})
    ids = history.write()
    assert fates(written(mill, history.folder), {name: ids[n] for name, n in marks.items()}) == {
        "root": None,
        "side": None,
        "bot": "bot",
        "empty": "empty message",
        "spaces": "whitespace only",
        "lock": "lock files only",
        "picture": "no source file",
        "wide": "huge",
        "merge": "merge",
        "mistake": "reverted",
        "undo": "revert",
        "wrong": "reverted",
        "back": "revert",
    }


def test_a_commit_is_a_document_with_its_message_and_date(mill):
    history = History(mill.folder / "app.git")
    for day in (1, 2, 3):
        history.commit(f"Day {day}\n\nIn détail.\n", {"a.py": code(day)}, on=f"2024-05-0{day}")
    ids = history.write()
    source = {"path": history.folder, "history": {"since": "2024-05-02", "until": "2024-05-03"}}
    rows = text_rows(written(mill, source))
    assert {(row["path"], row["commit"], row["date"], row["text"]) for row in rows} == {
        ("a.py", ids[3], None, code(3)),
        (f"@{ids[2][:12]}", ids[2], "2024-05-02T00:00:00Z", "Day 2\n\nIn détail."),
    }


def test_dates_that_no_commit_has_are_noted(mill):
    (history := growing(mill.folder / "app.git", 2)).write()
    dataset = written(mill, {"path": history.folder, "history": {"since": "2030-01-01"}}, "edits")
    assert "no commit of app lies between" in str(dataset.manifest["stages"][0])


def test_a_checkout_a_bare_repository_and_a_url_give_the_same_samples(mill):
    (history := growing(mill.folder / "bare/app.git", 5)).write()
    git(mill.folder, "clone", "-q", history.folder, "app")
    sources = (
        {"path": history.folder},
        {"path": mill.folder / "app"},
        {"git": history.folder.as_uri()},
    )
    found = [
        sorted(row["text"] for row in text_rows(written(mill, source | {"history": True}, "edits")))
        for source in sources
    ]
    assert found[0] == found[1] == found[2] and len(found[0]) == 10


def test_a_shallow_clone_says_that_its_history_is_short(mill):
    ids = (history := growing(mill.folder / "app.git", 4)).write()
    git(mill.folder, "clone", "-q", "--depth=2", history.folder.as_uri(), "app")
    dataset = written(mill, mill.folder / "app", "edits")
    assert fates(dataset, ids) == {
        1: "not read",
        2: "not read",
        3: "shallow",
        4: "made into an edit",
    }
    assert "git fetch --unshallow" in str(dataset.manifest["stages"][0])


@pytest.mark.parametrize("kind", ["path", "git"])
def test_a_rerun_reads_only_the_newest_commits(mill, kind):
    (history := growing(mill.folder / "app.git", 600)).write()
    source = {kind: history.folder.as_uri() if kind == "git" else history.folder, "history": True}
    first = tasks_run(written(mill, source))["ingest"]
    assert "ingest" not in tasks_run(written(mill, source))
    history.commit("Add one more", {"more.py": code(1000)})
    history.write()
    again = written(mill, source)
    assert tasks_run(again)["ingest"] <= first - 2
    assert again.version == written(mill, source, output=mill.folder / "cold").version


def test_history_needs_a_repository_and_a_stage_that_uses_it(mill):
    with pytest.raises(UsageError, match="no source is a git repository"):
        written(mill, write(mill.folder / "plain", {"a.py": code(1)}))
    (history := growing(mill.folder / "app.git", 2)).write()
    with pytest.raises(UsageError, match="Add `edits`"):
        mill.run([{"path": history.folder, "history": True}])
    with pytest.raises(UsageError, match="history: true"):
        mill.run([history.folder], "edits")


def test_an_old_file_that_is_lost_stops_the_run_or_is_in_the_ledger(mill):
    history = History(mill.folder / "app.git")
    for number in range(3):
        history.commit(f"Step {number}", {"a.py": code(number)})
    ids = history.write()
    blob = git(history.folder, "rev-parse", f"{ids[1]}:a.py")
    os.remove(history.folder / "objects" / blob[:2] / blob[2:])
    with pytest.raises(codemill.CodemillError, match="missing or damaged"):
        written(mill, history.folder, "edits")
    dataset = written(mill, history.folder, {"ingest": {"on_error": "skip"}}, "edits")
    assert fates(dataset, ids) == {1: "broken", 2: "broken", 3: "made into an edit"}


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (f"Fix it\n\nSigned-off-by: {ADA}\nChange-Id: I12ab\n", "Fix it"),
        (f"Squash\n\n* One\n\nCo-authored-by: {ADA}\n\n* Two", "Squash\n\n* One\n\n* Two"),
        ("Fix it\n\n(cherry picked from commit 12ab34c)", "Fix it"),
        ("Fix it\r\n\r\nReviewed-by: Somebody Else\r\n", "Fix it"),
        ("Fix it, as Ada\nLovelace asked", "Fix it, as someone asked"),
        ("Fix it. Thanks Ada!", "Fix it. Thanks someone!"),
        ("Fix it for @countess, cc @stranger", "Fix it for someone, cc someone"),
        ("Reported by Other Person <other@example.org>", "Reported by someone"),
        ("Mail other@example.org", "Mail someone"),
        (
            "Support Ada files and @property in @scope/pkg",
            "Support Ada files and @property in @scope/pkg",
        ),
        ("fix: handle None", "fix: handle None"),
        ("Fix it\n\nSigned off by: Other Person\n\nMore", "Fix it\n\nMore"),
        ("Fix it\n\nSigned-off-by Other Person", "Fix it"),
        ("Fix it\n\nCloses #3\n- Acked-by : Other\nReviewer: Other", "Fix it\n\nCloses #3"),
        (f"Fix it Signed-off-by: {ADA}", "Fix it"),
        ("Sort by: name\n\nAdd to: logo@2x.png, too\nand so on",) * 2,
        ("Mail OTHER@EXAMPLE.ORG or other@localhost", "Mail someone or someone"),
        ("Fix it for Émile Other <other@example.org>", "Fix it for someone"),
        ("Ask Grace Hopper or @GraceHopper", "Ask someone or someone"),
        ("Ask İlker Şahin or Ilker Sahin", "Ask someone or someone"),
        ("Thanks Ada, Grace and thanks Ilker", "Thanks someone, someone and thanks someone"),
        ("Merge pull request #3 from countess/fix", "Merge pull request #3 from someone/fix"),
        ("It fails in /home/countess/app", "It fails in /home/someone/app"),
        ("李明: 明天", "someone: 明天"),
    ],
)
def test_a_message_names_nobody(message, expected):
    authors = ADA, "Hopper, Grace B. (Navy) <g@example.com>", "İlker Şahin <>", "李 明 <>"
    everyone = People({name for author in authors for name in names_of(author, author, "")})
    people = People(everyone.mentioned_in(message))
    assert people.without(message, "Test <test@example.com>") == expected


def test_no_author_reaches_a_version_from_any_batch(mill):
    history = growing(mill.folder / "app.git", 300)
    history.commit("Add z", {"z.py": code(999)}, by=ADA)
    for number in range(300):
        history.commit(f"Go on with what Ada Lovelace began, {number}", {"z.py": code(number, 1)})
    history.write()
    texts = [row["text"] for row in text_rows(written(mill, history.folder))]
    assert sum("someone began" in text for text in texts) == 300


def test_each_revision_has_the_licence_that_a_checkout_of_its_commit_would(mill):
    history, chance = History(mill.folder / "app.git"), random.Random(0)
    places = {"a/b/": "a/b/COPYING", "a/": "a/LICENSES/ISC.txt", "c/": "c/COPYING", "": "LICENSE"}
    start = history.commit("Start", {"start.py": code(0)})
    tips, terms = {"main": start, "side": start}, {start: {}}
    for number in range(1, 80):
        branch, folder = chance.choice(list(tips)), chance.choice(list(places))
        files, own = {f"{folder}m{number % 5}.py": code(number, 1)}, terms[tips[branch]]
        if chance.random() < 0.25:
            at = chance.choice(list(places))
            id = chance.choice(["ISC", None] if at == "a/" else ["MIT", "Zlib", None])
            files[places[at]], own = id and f"SPDX-License-Identifier: {id}\n", own | {at: id}
        tips[branch] = history.commit(f"Add {number}", files, branch=branch, parent=tips[branch])
        terms[tips[branch]] = own
    history.commit("Merge", {}, parent=tips["main"], merge=tips["side"])
    marks = {id[:12]: mark for mark, id in history.write().items()}

    rows = written(mill, history.folder, "edits").ledger().to_pylist()
    revisions = [(*row["path"].split("@"), row["license"]) for row in rows if ".py@" in row["path"]]
    assert len(revisions) > 80
    for path, commit, license in revisions:
        above = (terms[marks[commit]].get(folder) for folder in places if path.startswith(folder))
        assert license == next(filter(None, above), None)
