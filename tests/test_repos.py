import pickle

import pytest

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
        "https://github.com/karpathy/micrograd/blob/master/setup.py#L3",
        "https://gitlab.com/karpathy/micrograd/-/tree/main?ref_type=heads",
    ],
)
def test_every_way_to_name_a_repository(entry):
    patterns = pickle.loads(pickle.dumps(RepoPatterns([entry])))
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
    for entry in ("a/b,2024-05-01", "a/b\tasked", '["a/b", "c/d"]'):
        with pytest.raises(UsageError, match="a line of its own"):
            RepoPatterns([entry])
