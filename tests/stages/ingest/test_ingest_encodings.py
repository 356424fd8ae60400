import pytest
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


@pytest.mark.parametrize(
    ("codec", "text", "guessed"),
    [
        ("cp866", "rem Копируем файлы проекта в резервную папку\n", True),
        ("iso8859-2", "/* Sprawdź ilość towaru w magazynie i wyświetl błąd */\n", True),
        ("cp850", "rem Größe der Datei prüfen und Änderungen übernehmen\n", True),
        ("euc-jp", "# 設定ファイルを読み込む\n", True),
        ("cp1252", "// Copyright © 2004 Acme\n", True),
        ("mac-roman", "#!/usr/bin/ruby\n# coding: mac-roman\nx = 'é'\n", False),
        ("koi8-r", '<?xml version="1.0" encoding="koi8-r"?>\n<a>Пи</a>\n', False),
        ("cp1250", '<html>\n<meta charset="windows-1250">\n<p>ą</p>\n', False),
        ("utf-16", "x = 1\r\n", False),
    ],
)
def test_older_code_pages_and_declared_ones_are_read(codec, text, guessed):
    text += code(1, 50, "javascript")
    found = decode(text.encode(codec))
    assert (found.text, found.guessed) == (text, guessed)


@settings(max_examples=30)
@given(texts)
def test_valid_utf8_is_never_guessed_at(text):
    text = "# coding: utf-8 +AGEAYgBj- \x1b$B$3\x1b(B\n" + text.replace("\0", "")
    assert decode(text.encode()) == (text, "utf-8", False)


def test_utf8_with_a_stray_byte_is_dropped_and_not_garbled(mill):
    text = "// Größe prüfen\nlet a = 1;\n".encode()
    dataset = mill.repo({"a.js": text + b"// \xa9 2020\n", "b.js": text})
    assert ledger(dataset)["a.js"]["reason"] == "encoding"
