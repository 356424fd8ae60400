"""Every secret here is put together at run time, so that no scanner finds one in the repository."""

import ast
import base64
import random
import re
import string

import pytest

import codemill
from codemill.syntax.languages import LANGUAGES
from codemill.syntax.parsing import error_share
from helpers import cli, decoded, jsonl, ledger, write

_chance = random.Random(0)


def noise(length, alphabet=string.ascii_letters + string.digits):
    return "".join(_chance.choices(alphabet, k=length))


KEY_LINES = base64.encodebytes(_chance.randbytes(57 * 4 + 7)).decode().split()
PEM = ["-----BEGIN RSA " + "PRIVATE KEY-----", *KEY_LINES, "-----END RSA " + "PRIVATE KEY-----"]
TOKENS = [
    "AK" + "IA" + noise(16, string.ascii_uppercase),
    "gh" + "p_" + noise(36),
    "github" + "_pat_" + noise(82),
    "xo" + "xb-" + noise(12, string.digits) + "-" + noise(24),
    "AI" + "za" + noise(35),
    "sk" + "_live_" + noise(24),
    ".".join(["ey" + "J" + noise(20), "ey" + "J" + noise(30), noise(43)]),
]
PASSWORD, VALUE, HEX, ADDRESS = (
    noise(12),
    noise(40),
    noise(32, "0123456789abcdef"),
    f"{noise(8)}@{noise(8).lower()}.org",
)
SECRETS = [*KEY_LINES, *TOKENS, PASSWORD, VALUE, HEX, ADDRESS]

FILES = {
    "block.py": 'KEY = """\n' + "\n".join(PEM) + '\n"""\n',
    "escaped.js": 'const key = "' + "\\n".join(PEM) + '";\n',
    "joined.go": "package a\n\nvar key = " + " +\n\t".join(f'"{line}\\n"' for line in PEM) + "\n",
    "commented.go": "package a\n" + "".join(f"// {line}\n" for line in PEM),
    "tokens.py": "".join(f"use('{token}')\n" for token in TOKENS),
    "url.py": f'connect("postgres://admin:{PASSWORD}@db.internal/app")\n',
    "assigned.py": f'AWS_SECRET_ACCESS_KEY: str = "{VALUE}"\nlogin("{VALUE}", {{"apiKey": "{HEX}"}})\n',
    "assigned.go": f'package a\n\nfunc f() {{ password := "{VALUE}" }}\n',
    "mail.py": f'# Write to <{ADDRESS}>.\nx = "one\\n{ADDRESS}"\n',
    "mail.jsx": f"const a = <p>{ADDRESS}</p>;\n",
}
HARMLESS = f"""import {"git"}  # git@github.com:a/b.git, user@example.com, icon@2x.png, lodash@4.17.21
sha256 = "{HEX}{HEX}"
token_id = "123e4567-e89b-12d3-a456-426614174000"
password_hash = "{HEX}"
token = "UnterminatedTemplateLiteral"
secrets = {{"token": "X-Fake-Connection-Token", "getToken": "getTokenByRangeStart"}}
query = "/api?token="+this.props.v2Token+"&x"
TOKEN_RE = token = r"[A-Za-z0-9_]+"
local = "http://localhost:8080?to=a@b"
token = parse_base64_rfc4648_strict(x)
names = ["EncodeToken", "ParsePKCS1PrivateKey"]
subject_token = "subjectToken.jwt.contents"
secret = "DJANGO_SECRET_KEY"
password = "correct-horse-battery"
url = f"https://{{user}}:{{password}}@host/a:b@c"
header = "-----BEGIN {"RSA"} PRIVATE KEY-----"


@app.io
def product(a, b):
    return a@b.io
"""


def test_secrets_go_and_the_code_still_parses_line_for_line(mill):
    dataset = mill.repo(FILES, "redact")
    for doc in dataset.documents():
        text = dataset.tokenizer.decode(doc.ids)
        assert not [secret for secret in SECRETS if secret in text], doc.path
        assert text.count("\n") == FILES[doc.path].count("\n")
        assert error_share(text.encode(), LANGUAGES[doc.language]) == 0
        assert doc.language != "python" or ast.parse(text)
    assert dataset.manifest["stages"][1]["facts"] == {
        "private_key": 4,
        "token": 7,
        "url_password": 1,
        "secret": 4,
        "email": 3,
    }
    assert ledger(dataset)["url.py"]["detail"] == "redact: 1 url_password"
    assert (
        decoded(dataset)["mail.py"]
        == '# Write to <redacted@example.com>.\nx = "one\\nredacted@example.com"\n'
    )


@pytest.mark.parametrize(
    "form",
    [
        'SECRET_KEY = (\n    "X"\n)',
        'SECRET = """X"""',
        'password: Optional[str] = f"X"',
        'DB_PASS = TOKEN_ANDROID = "X"',
        'body = "{\\"password\\": \\"X\\"}"',
        'key = os.environ.get("API_KEY", "X")',
        'token = "X"  # curl -H "Header: X"',
        'get("/a?api_key=X")',
        'header = "Bearer X"',
        'dsn = "root:X@tcp(db)/app"',
        'url = "https://X:x-oauth-basic@github.com"',
        'url = "postgres://me@corp:X@db/app"',
    ],
)
def test_the_ways_in_which_a_secret_is_written(mill, form):
    (text,) = decoded(mill.repo({"a.py": form.replace("X", VALUE)}, "redact")).values()
    assert re.sub("REDACTED_[A-Z]+", "X", text) == form


def test_what_only_looks_like_a_secret_stays(mill):
    assert decoded(mill.repo({"a.py": HARMLESS}, "redact")) == {"a.py": HARMLESS}


@pytest.mark.parametrize("kinds", [["email"], []])
def test_kinds_are_a_choice(mill, kinds):
    found = decoded(mill.repo(FILES, {"redact": {"kinds": kinds}}))
    assert (found["url.py"], ADDRESS in found["mail.py"]) == (FILES["url.py"], not kinds)


def test_no_secret_reaches_a_version_a_log_or_other_users(tmp_path):
    write(
        tmp_path / "in",
        FILES | {"p.jsonl": jsonl([{"prompt": f"Use {TOKENS[1]}", "code": "print(value)"}])},
    )
    done = cli(
        "build",
        tmp_path / "in",
        tmp_path / "in/p.jsonl",
        "-o",
        tmp_path / "out",
        "--set",
        "filter.max_blob_share=off",
    )
    dataset = codemill.open_dataset(tmp_path / "out")
    published = [
        path.read_bytes().decode("latin-1") for path in dataset.path.rglob("*") if path.is_file()
    ]
    published += [
        dataset.tokenizer.decode(doc.ids, show_controls=True) for doc in dataset.documents()
    ]
    everything = "".join([*published, str(dataset.ledger().to_pylist()), done.stdout, done.stderr])
    assert "Use REDACTED_TOKEN" in everything
    assert not [secret for secret in SECRETS if secret in everything]
    assert (tmp_path / "out/.cache").stat().st_mode & 0o077 == 0
