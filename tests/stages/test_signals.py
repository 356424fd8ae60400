import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from check_signals import code_measures, plain_measures
from codemill.syntax import parsed_languages
from codemill_stages.signals import Signals, words
from codemill_stages.signals.text import split
from helpers import SAMPLE_TEXTS

ATOMS = ["a b c d e f ", "a ", "B_", "b.", "12", "\n", "\r\n", "\t", "#", "é ", "É", "円", "\u00a0", "—", "\ufffd", "\0", "٣"]  # fmt: skip
texts = st.lists(st.sampled_from(ATOMS), max_size=50).map("".join)

PYTHON = '''\
"""A module."""
import os  # TODO: fixme

def f(x):
    r"""Not an assert."""
    assert x == 0xFF, "# no comment"
    print('a_word_of_more_than_twenty_letters https://example.com/a/long/address')
    print("a b c d e f g h i j k l m n o p q r s t u")
    x  =  1
    x = 1
    pass
'''


def measured(texts, languages):
    table = pa.table({"text": texts, "language": pa.array(languages, pa.string())})
    return pa.table(dict(Signals().apply(table).columns)).to_pylist()


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(texts, min_size=1, max_size=4))
def test_words_lines_and_characters_equal_the_reference_whatever_their_neighbours(texts):
    for text, found in zip(texts, measured(texts, [None] * len(texts)), strict=True):
        expected = plain_measures(text)
        assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_measures_of_code_equal_the_reference():
    for text, language in [(PYTHON, "python"), *SAMPLE_TEXTS]:
        (found,), expected = measured([text], [language]), code_measures(text, language)
        assert {name: found[name] for name in expected} == pytest.approx(expected), text
    assert all(code_measures(PYTHON, "python").values())


def test_a_measure_of_another_language_is_null():
    c, go = measured(["#include <a.h>\n  #define B\nint c;\nputs(d);\n", "import a"], ["c", "go"])
    assert (c["directive_line_share"], go["directive_line_share"]) == (0.5, None)
    assert go["import_line_share"] is None


@pytest.mark.parametrize(
    ("language", "text", "comments", "strings"),
    [
        ("c", 'a("//\\"") /* "b" **/ \'"\' // c\nd', ['/* "b" **/', "// c"], ['"//\\""', "'\"'"]),
        ("rust", "fn f<'a>(x: &'a str) // b", ["// b"], []),
        ("go", "a := `\\` // b\n/* open", ["// b", "/* open"], ["`\\`"]),
        ("lua", "--[[ a\nb ]] c = [[d]] -- e", ["--[[ a\nb ]]", "-- e"], ["[[d]]"]),
        ("shell", "echo $# ${#a} # b", ["# b"], []),
        ("python", 'a = """b"""\n"""c"""', ['"""c"""'], ['"""b"""']),
        ("fortran", "C a\n      CALL B(2 * 3) ! c", ["C a", "! c"], []),
        (None, 'it\'s # "a" // b', [], ['"a"']),
    ],
)
def test_comments_and_strings_go_by_the_language(language, text, comments, strings):
    assert split(text, language)[1:] == (comments, strings)


def test_every_language_with_a_grammar_has_its_comments_found():
    for name, language in parsed_languages().items():
        for marks in language.comments:
            comment = marks.replace(" ", " b ") if " " in marks else f"{marks} b"
            assert split(f"a\n{comment}\nc", name)[1] == [comment], name


def test_keys_too_large_to_pack_are_sorted_alike():
    keys, places = np.array([3, 1, 3, 1]), np.arange(4)
    for scale in (1, 2**61):
        found = words._sorted(keys * scale, places, 3)
        assert (found[0] // scale).tolist() == [1, 1, 3, 3] and found[1].tolist() == [1, 3, 0, 2]
