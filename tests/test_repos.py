from fnmatch import fnmatchcase

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codemill import UsageError
from codemill.repos import RepoPatterns

URL = "https://github.com/karpathy/micrograd.git"


@pytest.mark.parametrize(
    "entry",
    [
        *("micrograd", "micrograd/", "Karpathy/MicroGrad", "karpathy", "karpathy/", "@karpathy"),
        *("karpathy/*", "karpathy/**", "*/micrograd", "micro*", "k?rpathy/micro[a-z]rad"),
        *(URL, "https://user:secret@github.com/karpathy/micrograd/", "https://github.com/karpathy"),
        *("git@github.com:karpathy/micrograd.git", "ssh://git@host:22/karpathy/micrograd.git"),
        *("github.com/karpathy/micrograd", "github.com/karpathy", "karpathy\\micrograd"),
        *("karpathy/micrograd/*", "karpathy/micrograd.", "-karpathy/micro\u200bgrad"),
        "https://github.com/karpathy/micrograd/blob/master/setup.py#L3",
        "https://gitlab.com/karpathy/micrograd/-/tree/main?ref_type=heads",
    ],
)
def test_every_way_to_name_a_repository(entry):
    patterns = RepoPatterns([entry])
    for names in (["karpathy/micrograd"], ["renamed", URL], ["all/karpathy/micrograd/inner"]):
        shown = entry.replace("user:secret@", "").removesuffix("?ref_type=heads")
        assert patterns.matching(*names) == [shown]
    assert patterns.matching("karpathy2/my-micrograd", None) == []


@pytest.mark.parametrize(
    ("entry", "names", "matches"),
    [
        ("karpathy/micrograd", ["micrograd"], True),
        ("karpathy/micrograd", ["micrograd-master"], True),
        ("micrograd", ["micrograd-0.1.0"], True),
        ("micrograd/", ["micrograd"], True),
        ("socket.io/client", ["socket.io/client"], True),
        ("socket.io/client", ["other/client"], False),
        ("caf\u00e9", ["CAFE\u0301"], True),
        ("karpathy/micrograd", ["other/micrograd"], False),
        ("karpathy/micrograd", ["micrograd", "https://github.com/other/micrograd"], False),
        ("karpathy/micrograd", ["karpathy"], False),
        ("karpathy/*", ["other/karpathy"], False),
        ("karpathy/*", ["micrograd"], False),
        ("github.com", ["micrograd", URL], False),
        ("micrograd", [None], False),
        ("https://github.com/karpathy/micrograd/wiki", ["karpathy/micrograd"], True),
        ("https://github.com/karpathy/micrograd/wiki", ["micrograd"], True),
        ("https://github.com/karpathy/micrograd/wiki", ["karpathy/wiki"], False),
        ("https://api.github.com/repos/karpathy/micrograd", ["app", URL], True),
        ("2023/ml/app", ["2024/ml/app"], False),
        ("karpathy/micrograd/**", ["micrograd"], True),
        ("karpathy/micrograd", ["bob/fork,karpathy/micrograd"], True),
        ("my?project", ["My Project"], True),
    ],
)
def test_doubt_goes_to_the_opt_out_and_no_further(entry, names, matches):
    assert bool(RepoPatterns([entry]).matching(*names)) == matches


def test_entries_that_matched_nothing():
    patterns = RepoPatterns(["b/*", "a", "typo", "a"])
    assert patterns.unmatched(patterns.matching("b/a")) == ["typo"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_list_however_it_was_saved(tmp_path, encoding, newline):
    lines = [
        "a/b",
        "# asked in May",
        "",
        '  "c/*"  # all of them',
        "d/c#",
        "- e/f",
        "* g",
        "* # all",
    ]
    (tmp_path / "list").write_bytes(newline.join(lines).encode(encoding))
    assert RepoPatterns.read(tmp_path / "list") == ["a/b", "c/*", "d/c#", "e/f", "g", "*"]


def test_mistakes_are_refused(tmp_path):
    with pytest.raises(UsageError, match="names no repository"):
        RepoPatterns(["https://github.com/"])
    with pytest.raises(UsageError, match="No such file"):
        RepoPatterns.read(tmp_path / "missing.txt")


@pytest.mark.parametrize(
    "line",
    [
        *("a/b 2026-11-02", "2026-11-02  a/b", "1. a/b", "12) a/b", "\u2022 a/b", "- [x] `a/b`"),
        *("<https://github.com/a/b>", "* [mine](https://github.com/a/b) 2026-11-02", "\ufeffa/b"),
        *("**a/b**", "a\uff0fb"),
    ],
)
def test_a_decorated_line_is_understood(tmp_path, line):
    (tmp_path / "list").write_text(line)
    assert RepoPatterns(RepoPatterns.read(tmp_path / "list")).matching("a/b")


@pytest.mark.parametrize(
    "entry",
    [
        *("a/b,2024-05-01", "a/b\tasked", '["a/b"]', "[a/b]", "[b]", "a/b c/d", "| a/b | May |"),
        *("a/b@main", "a/b#12", "repo:a/b", "(a/b)", "a%2Fb", "a@example.com", "a/b?tab=x", "a/b!"),
        *("https://github.com/a/b#x c/d", "https://github.com/a/b)", "a/{b}", "a/b\u00a0x"),
    ],
)
def test_an_entry_that_is_not_understood_is_refused(entry):
    with pytest.raises(UsageError, match="a line of its own"):
        RepoPatterns([entry])


@given(st.lists(st.text("ab*?", min_size=1, max_size=4), max_size=8), st.text("ab", min_size=1))
def test_globs_match_as_fnmatch_does(globs, name):
    assert RepoPatterns(globs).matching(name) == sorted({g for g in globs if fnmatchcase(name, g)})


@pytest.mark.parametrize("shape", ["*-{}x", "owner/{}x*", "owner/*-{}x", "*/a-{}x"])
def test_a_name_is_tried_against_few_of_many_globs(monkeypatch, shape):
    patterns, tried = RepoPatterns(map(shape.format, range(1000, 3000))), []
    monkeypatch.setattr("codemill.repos.fnmatchcase", lambda *pair: tried.append(pair) or True)
    assert patterns.matching("owner/1234x/a-1234x") == [shape.format(1234)]
    assert len(tried) < 10
