from hypothesis import given, settings

from codemill.toolkit import decode
from helpers import code, decoded, ledger, texts

COMMENTS = {
    "cp1250": "Sprawdź ilość towaru w magazynie",
    "cp1251": "Проверить остаток на складе",
    "cp1252": "Größe prüfen, © 2020 François",
    "cp1254": "Sipariş sayısını doğrula",  # noqa: RUF001
    "cp932": "在庫を確認する",
}


def test_one_legacy_comment_in_a_long_file_is_read_and_the_guess_counted(mill):
    body = code(1, 200, "javascript")
    files = {f"{codec}.js": f"{body}// {comment}\n" for codec, comment in COMMENTS.items()}
    saved = {name: text.encode(name.removesuffix(".js")) for name, text in files.items()}
    dataset = mill.repo(saved | {"plain.js": "// é\n"})
    assert decoded(dataset) == files | {"plain.js": "// é\n"}
    assert ledger(dataset)["cp1250.js"]["detail"] == "ingest: read as cp1250"
    assert dataset.run_report[0].facts["guessed_encodings"] == len(files)


@settings(max_examples=30)
@given(texts)
def test_valid_utf8_is_never_guessed_at(text):
    text = "# coding: utf-8 +AGEAYgBj- \x1b$B$3\x1b(B\n" + text.replace("\0", "")
    assert decode(text.encode(), "python") == (text, "utf-8", False)


def test_utf8_with_a_stray_byte_is_dropped_and_not_garbled(mill):
    text = "// Größe prüfen\nlet a = 1;\n".encode()
    dataset = mill.repo({"a.js": text + b"// \xa9 2020\n", "b.js": text})
    assert ledger(dataset)["a.js"]["reason"] == "encoding"
