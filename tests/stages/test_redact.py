"""Every secret here is put together at run time, so that no scanner finds one in the repository."""

import ast
import base64
import json
import random
import re
import string
import subprocess
import sys

import pyarrow as pa
import pytest
import yaml

import check_redaction
import codemill
from codemill.syntax import error_share, parsed_language
from codemill_stages.redact import Redact
from helpers import ROOT, cli, decoded, jsonl, ledger, write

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
eos_token, mask_token = "<|im_end|>", "<extra_id_0>"
special = {{"bos_token": "<|fim_prefix|>", "pad_token": "[unused10]", "sep_token": "<|reserved_200000|>"}}
token_expires = "2024-05-01T10:20:30Z"
token_issued = "20240501T102030Z"
token_model = "Qwen/Qwen2.5-Coder-7B"
token_source = "mistralai/Mixtral-8x7B-Instruct-v0.1"
token_class = "Qwen2VLForConditionalGeneration"
SIOCGLIFTOKEN = -0x3f879678
#define CKR_TOKEN_WRITE_PROTECTED 0x000000E2UL
cache_key = public_key = "{HEX}"
token = "hf_{"x" * 34}"
note = "Basic understanding"
# aws/credentials {HEX}
odbc = "Server=db;Uid=app;Pwd=%s", "host=db password=$PASSWORD", "amqp://guest:guest@localhost"
user=name;password=typed
e.password="",t=e.x1(y2),f("k")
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
        assert error_share(text.encode(), parsed_language(doc.language)) == 0
        assert doc.language != "python" or ast.parse(text)
    assert dataset.manifest["stages"][1]["facts"] == {
        "private_key": 4,
        "token": 7,
        "url_password": 1,
        "secret": 4,
        "email": 3,
    }
    assert ledger(dataset)["url.py"]["detail"] == "redact: 1 url_password"
    assert marked(decoded(dataset)["mail.py"]) == '# Write to <§>.\nx = "one\\n§"\n'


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
def test_the_ways_in_which_a_secret_is_written(form):
    text = redacted(form.replace("X", VALUE), "python")
    assert re.sub("REDACTED_[A-Z]+", "X", text) == form


def test_what_only_looks_like_a_secret_stays():
    assert redacted(HARMLESS, "python") == HARMLESS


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
        process=True,  # so that all that it and its workers print is seen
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
    assert (tmp_path / ".out.codemill").stat().st_mode & 0o077 == 0


def redacted(text, language=None):
    return check_redaction.redact([text], [language])[0][0]


def marked(text):
    """The text with § for each placeholder."""
    return re.sub(r"REDACTED_[A-Z]+(_\d+)?|redacted\.[0-9a-f]{8}@example\.com", "§", text)


def hexadecimal(length):
    return noise(length, "0123456789abcdef")


OPENAI = "T3Blbk" + "FJ"
PROVIDERS = {
    "OpenAI, legacy": "sk-" + noise(20) + OPENAI + noise(20),
    **{
        f"OpenAI, {form}": f"sk-{form}-" + noise(74) + OPENAI + noise(74)
        for form in ("proj", "svcacct", "admin")
    },
    "Databricks": "da" + "pi" + hexadecimal(32),
    "DigitalOcean": "do" + "p_v1_" + hexadecimal(64),
    "Doppler": "dp" + ".pt." + noise(43),
    "Fly.io": "fo" + "1_" + noise(43),
    "Grafana": "gl" + "sa_" + noise(32) + "_" + hexadecimal(8),
    "Linear": "lin" + "_api_" + noise(40),
    "Microsoft Entra": noise(3) + "8Q" + "~" + noise(34),
    "PlanetScale": "pscale" + "_tkn_" + noise(43),
    "Postman": "PM" + "AK-" + hexadecimal(24) + "-" + hexadecimal(34),
    "Pulumi": "pu" + "l-" + hexadecimal(40),
    "RubyGems": "ruby" + "gems_" + hexadecimal(48),
    "SendGrid": "S" + "G." + noise(22) + "." + noise(43),
    "Shopify": "shp" + "at_" + hexadecimal(32),
    "Vault": "hv" + "s." + noise(95),
}


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_token_is_known_by_its_shape_alone(provider):
    form = '# é\nuse("{}")  # gitleaks:allow kingfisher:ignore\n'
    assert redacted(form.format(PROVIDERS[provider])) == form.format("REDACTED_TOKEN")


@pytest.mark.parametrize("start", ["xox" + "b-12-", "sk_" + "live_"])
def test_a_token_that_starts_a_document_goes_whatever_document_is_before_it(start):
    texts = ["a = 1\n", f"{start}theinternationalstation\n"] * 2
    assert check_redaction.redact(texts, [None] * 4)[0] == ["a = 1\n", "REDACTED_TOKEN\n"] * 2


@pytest.mark.parametrize("provider", ["Linear", "Shopify"])
def test_a_token_is_found_beside_a_nul_or_a_byte_order_mark(provider):
    for start in ("\ufeff", "a\0" * 100):
        assert redacted(f"{start} {PROVIDERS[provider]}\n") == f"{start} REDACTED_TOKEN\n"


LOGIN = base64.b64encode(b"admin:hunter2").decode()
BASE64 = f"{noise(20)}+{noise(20)}/{noise(20)}=="


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ('curl -H "Authorization: Basic §" host', LOGIN),
        ('{"Authorization": "Basic §"}', LOGIN),
        ("Authorization: Bearer §", BASE64),
        ('c = "Server=db;Database=app;User Id=sa;Password=§;"', "letmein"),
        ('c = "Pwd=§;Uid=sa"', "let(me)in"),
        ('c = "host=db user=app password=§ port=5432"', "letmein"),
        ("url=jdbc:mysql://db/app?user=root&password=§&ssl=true", "hunter2"),
        ('"jdbc:oracle:thin:scott/§@db:1521:app"', "tiger"),
        ('"AccountName=files;AccountKey=§;EndpointSuffix=x"', BASE64),
        ("DB_PASSWORD=§\r\nDEBUG=1", "Xk9$mP2!vL"),
        ("db:\n  password: §  # change it\n", "Tr0ub4dor&3"),
        ('#define API_KEY "§"', VALUE),
        ('static char token[] = "§";', VALUE),
        ('const TOKEN: &str = "§";', VALUE),
        ('client.setPassword("§");', "MyS3cretPass"),
        (":secret => '§'", VALUE),
        ("<password>§</password>", VALUE),
        ('<add key="ApiKey" value="§" />', VALUE),
        ('SEARCH_KEY = "§"', HEX),
        ('token_url = "https://host/a?api_key=§"', VALUE),
        ("@author Ann (§)", "ann@163.com"),
        ('api_key <- "§"', VALUE),
        ('public string ApiKey { get; private set; } = "§";', VALUE),
        ("CREATE USER a IDENTIFIED BY '§';", "MyS3cretPass"),
        ("alter user a identified with mysql_native_password by '§';", VALUE),
        ('const wchar_t *passwd = L"§";', VALUE),
        ('std::string apiKey{"§"};', VALUE),
        ('let secret = r#"§"#;', VALUE),
        ("ENV['API_KEY'] ||= '§'", VALUE),
        ('val token: String? = "§"', VALUE),
        ('Dim password As String = "§"', VALUE),
        ("mysql -u root -p§ db", VALUE),
        ("mysqldump -p'§' db", "MyS3cretPass"),
        ("sshpass -p § ssh host", VALUE),
        ("sed 's/AUTHOR/§/' a@b c@d", ADDRESS),
    ],
    ids=lambda value: value if "§" in value else "",
)
def test_secrets_in_headers_connection_strings_and_other_languages(form, secret):
    text = redacted(form.replace("§", secret), "Any Language")
    assert marked(text) == form


@pytest.mark.parametrize("language", [None, "kotlin", "Markdown", "python"])
def test_what_only_looks_like_an_address_stays(language):
    text = (
        "# a@b.ai user@host.local icon@2x.png logo@2x.ai this@Outer.run this@Outer.id pkg@v1.2.io\n"
        "# scp deploy@files.corp.com:/srv, aes128-gcm@openssh.com, task@list.rb, getty@tty1.service\n"
    )
    assert redacted(text, language) == text


@pytest.mark.parametrize(
    "address", ["ann@ann.sh", "ann@corp.moe", "ann@laptop.local", "ann@corp.com"]
)
def test_an_address_after_a_name_goes_whatever_its_top_level(address):
    form = "# Author: Ann Lee <§>, Bo <bo@example.org>\n# Usage: <user@host.local>\n"
    assert marked(redacted(form.replace("§", address), "python")) == form


def test_a_product_of_matrices_in_python_is_no_address():
    text = 'y = left@right.ai  # it\'s {}\nz = "\\"", left@right.ai, "\\\\", "{}"\n'
    assert marked(redacted(text.format(ADDRESS, ADDRESS), "python")) == text.format("§", "§")


@pytest.mark.parametrize(
    ("language", "form"),
    [
        ("jupyter notebook", "# %%\nk = emb@model.fc + x@self.Wq  # §\n!git config user.email §"),
        ("jupyter notebook", "# %%\n%%bash\nmail §\n\n# %%\nk = emb@model.fc"),
        ("jupyter notebook", "// %% [markdown]\n// By §"),
        ("python", """sql = 'ALTER USER a IDENTIFIED BY "%(password)s"'  # §"""),
        ("cython", "y = weights@layer.Wq  # §"),
        ("r", 'x@sample.id  # it\'s §\ncat("Write to\n§", object@dr.info)'),
        ("markdown", "Ask § about `inputs@self.Wq`."),
        ("shell", "sed -e 's@foo.bar@baz.com@g' -e 's@config.in@x@' | mail §"),
        ("c#", '"A, PublicKeyToken=b77a5c561934e089", publicKeyToken="31bf3856ad364e35" // §'),
        ("shell", f"mkdir -p {VALUE}; mysql -p {VALUE} # §"),
        ("shell", "mysql -p$PASSWORD_1 # §"),
        ("html+razor", '<li id="row-@item.Id">@item.Name: §</li><p class="a@Model.Id">'),
        ("ruby", "left+@speed.dx-@pos.id # §"),
        ("haskell", "f xs@Data.Ok = xs -- §"),
        ("shell", 'mail "$user@corp.com" "${TO:-§}"; printf "%s@corp.com"'),
    ],
    ids=range(15),
)
def test_code_stays_beside_an_address_that_goes(language, form):
    text = redacted(form.replace("§", "ann@corp.de"), language)
    assert marked(text) == form


def test_a_long_key_goes_whole():
    lines = base64.encodebytes(_chance.randbytes(57 * 300)).decode()
    text = redacted(f"{PEM[0]}\nComment: {'word ' * 60}\n\n{lines}{PEM[-1]}\n")
    assert text.split("\n")[3:-2] == ["REDACTED_KEY"] * 300


def test_what_lies_between_two_strings_is_never_taken_for_one():
    parts = ['"', "'", "token", "password=", "=", ":", " ", ",", "+", "(", "x1.y2", PASSWORD]
    chance = random.Random(0)
    lines = [
        "token="
        + between.join(repr("".join(chance.choices(parts, k=chance.randrange(4)))) for _ in "abc")
        for between in ("+a1.b2(c3)+", ",x9Y8z7(q1),", ".join(a1+b2)%") * 200
    ]
    texts, counts, _ = check_redaction.redact(lines, ["python"] * len(lines))
    assert counts["secret"] > 10
    assert all(ast.parse(text) for text in texts)


def test_different_secrets_stay_different_and_copies_stay_equal():
    values = [hexadecimal(24) for _ in range(300)]
    text = redacted("".join(map('password="{0}";use("{0}");'.format, values)))
    given, used = re.findall('password="(.*?)"', text), re.findall(r'use\("(.*?)"', text)
    assert given == used == ["REDACTED_SECRET", *(f"REDACTED_SECRET_{n}" for n in range(2, 301))]


@pytest.mark.parametrize(
    "text",
    [
        "token=" * 30_000 + "a1\n",
        (PEM[0] + " ") * 3000,
        "a" * 200_000 + "@corp.com",
        '\\"' * 100_000 + "\nleft@right.ai",
        "key " + "a/" * 100_000 + "x1y2z3/",
        "password:" + " " * 200_000 + "a1",
        "kind: Secret\n" + "data:\n" * 30_000,
    ],
    ids=["names", "BEGIN lines", "a long word", "escaped quotes", "a path", "spaces", "data"],
)
def test_text_that_would_take_minutes_in_quadratic_time(text):
    assert redacted(text, "python") == text


def test_ordinary_code_does_not_load_the_scanner():
    script = (
        "import sys, check_redaction, textwrap, inspect\n"
        "check_redaction.redact([inspect.getsource(textwrap)], ['python'])\n"
        "sys.exit('kingfisher_sdk' in sys.modules)"
    )
    folder = ROOT / "scripts"
    assert subprocess.run([sys.executable, "-c", script], cwd=folder).returncode == 0


TUNED = [
    (codemill.syntax.detect_language("a" + suffix, form), form)
    for suffix, forms in check_redaction.FORMS["tuned"].items()
    for form in forms
]


@pytest.mark.parametrize("secret", [VALUE, BASE64.replace("/", "x")], ids=len)
def test_a_secret_goes_wherever_its_cue_stands(secret):
    languages, forms = zip(*TUNED, strict=True)
    texts, _, _ = check_redaction.redact([form.replace("§", secret) for form in forms], languages)
    assert [marked(text) for text in texts] == list(forms)


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("python", "generate(max_tokens=n1*n2+10, token=h1^h2*k3+x4, password=newPwd2x)"),
        ("python", f"from keys import x9Kq2Lm7\npassword = x9Kq2Lm7\nprivate_key = 0x{HEX}"),
        ("python", 'header = f"Bearer {jwt2x5c}"'),
        ("javascript", 'u="?token="+a1.b2x3+"&key="+x9Y8z7q1+"";t.key=e2.x1y2z3'),
        ("shell", "(( token=n1*n2+n3*n4+10 )); PASSWORD=${DB2_PW1X9}"),
        ("markdown", "Set `token=n1*n2+n3*n4` or password=args.pw2x"),
        (
            "yaml",
            f"- uses: docker/login-action@{HEX}\n  with:\n    password: ${{{{ secrets.PW2 }}}}",
        ),
        ("yaml", f"token: none\ncommit: {HEX}\nclient_id: {VALUE}\nimage: app@sha256:{HEX}"),
        ("yaml", "password: &s3pw9x2k\n  a: 1\nother_password: *s3pw9x2k\n"),
        ("dotenv", "S3_SECRET=your-secret\nSTORAGE_S3_BUCKET=bucket\nPASSWORD=password123"),
        ("markdown", f"Fix the password reset ([{HEX[:9]}](https://host.org/a/commit/{HEX}))"),
        ("html", f'<script data-auth src="a.{HEX}.js" integrity="sha384-{VALUE}"></script>'),
        ("php", "<?php ['token_expired' => 'Mae tocyn a ddefnyddiwyd wedi dod i ben'];"),
        ("java", 'encode(user, password, "ISO-8859-1"); key = now.format("yyyyMMddhhmmss");'),
        ("ruby", f'token = now.strftime("%Y%m%d%H%M%S"); hashed_password = "{HEX}"'),
        ("yaml", f"secrets: []\nproxy: gcr.io/a/b:1.2@sha256:{HEX}{HEX}\nauth: 'a:1@sha256:{HEX}'"),
    ],
    ids=range(16),
)
def test_names_expressions_and_hashes_stay_beside_a_cue(language, text):
    assert redacted(text, language) == text


@pytest.mark.parametrize(
    "cue", ["pw", "auth", "secure string", "string data", "pass phrase", "api key", "creds", "psk"]
)
def test_a_cue_counts_however_its_name_is_written(cue):
    for words in (cue.split(), ["live", *cue.split()], [*cue.split(), "one"], [*cue.split(), "1"]):
        camel = words[0] + "".join(map(str.title, words[1:]))
        for name in (camel, "_".join(words), "_".join(words).upper()):
            assert VALUE not in redacted(f'{name} = "{VALUE}"\n', "python"), name


@pytest.mark.parametrize(
    "name",
    [
        "pw",
        "DB_PW",
        "passwort",
        "senha",
        "contraseña",
        r"contrase\u00f1a",
        "contrasenya",
        "пароль",
        "密码",
    ],
)
def test_a_password_that_a_person_made_up_goes_after_any_word_for_one(name):
    assert (
        redacted(f'{name} = "{"sunflower" + "77"}"\n', "python") == f'{name} = "REDACTED_SECRET"\n'
    )


def test_a_shell_script_still_runs():
    script = f'A_TOKEN="${{A_TOKEN:-{VALUE}}}"; B_PASS=${{B_PASS:={HEX}}}&&echo $A_TOKEN $B_PASS'
    said = subprocess.check_output(["sh", "-c", redacted(script, "shell")], text=True)
    assert said == "REDACTED_SECRET REDACTED_SECRET_2\n"


def test_passwords_with_any_signs_leave_json_yaml_and_python_whole():
    signs = string.ascii_letters + string.digits + "!#$%&()*+,-./:;<=>?@[]^_{|}~"
    records = [{"password": noise(24, signs), "port": 1} for _ in range(100)]
    formats = [("json", json.dumps, json.loads), ("yaml", yaml.safe_dump, yaml.safe_load)]
    for language, dump, load in [*formats, ("python", repr, ast.literal_eval)]:
        texts, _, _ = check_redaction.redact([*map(dump, records)], [language] * len(records))
        loaded = [load(text) for text in texts]
        assert all(record.keys() == {"password", "port"} for record in loaded)
        assert sum("REDACTED" in record["password"] for record in loaded) >= 90


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def test_every_value_of_a_kubernetes_secret_goes_and_a_config_map_stays():
    form = (
        "data:\n  user: §\n  dsn: '§'\n  blob: |\n    §\n    §\nkind: Secret\n"
        "---\nkind: ConfigMap\ndata:\n  debug: true\n  mode: fast\n"
    )
    values = [encoded("root"), encoded("db:5432"), *KEY_LINES[:2]]
    assert marked(redacted(form.replace("§", "{}").format(*values), "yaml")) == form


def test_base64_goes_if_it_holds_a_secret():
    hidden = [
        "\n".join(PEM),
        f"postgres://shop:{PASSWORD}@db/shop",
        "Nothing to see in here at all",
    ]
    texts = [redacted(f'blob = "{encoded(text)}"', "python") for text in hidden]
    assert texts == ['blob = "REDACTED_SECRET"'] * 2 + [f'blob = "{encoded(hidden[2])}"']


@pytest.mark.parametrize(
    "address",
    [
        "josé.garcía@correo.es",
        "jose\u0301@correo.es",
        "émile@société.fr",
        "иван@почта.ru",
        "jos\\u00e9@correo.es",
        "ren&eacute;e@corp.fr",
        "ANN@CORP.COM",
    ],
)
def test_an_address_goes_whole_whatever_its_letters(address):
    form = '"§", «§», 请联系§获取, "a\\n§"'
    assert marked(redacted(form.replace("§", address))) == form


def test_an_address_has_one_placeholder_in_every_file_and_no_other_has_it():
    addresses = [f"user{number}@corp.com" for number in range(500)]
    apart, _, _ = check_redaction.redact(addresses, [None] * len(addresses))
    assert redacted(" ".join(reversed(addresses))).split() == apart[::-1]
    assert len(set(apart)) == len(addresses)
    assert redacted("user0\\@corp.com user0%40corp.com").split() == [
        apart[0].replace("@", sign) for sign in ("\\@", "%40")
    ]


def test_a_row_is_redacted_alike_whatever_its_neighbours():
    chance = random.Random(0)
    pieces = ["password", "=", '"', "\n", " ", "ann@", "corp.com", PASSWORD, HEX, TOKENS[1], PEM[0]]
    texts = ["".join(chance.choices(pieces, k=chance.randrange(6))) for _ in range(150)]
    together, counts, _ = check_redaction.redact(texts, [None] * len(texts))
    assert together == [redacted(text) for text in texts]
    assert counts["secret"] and counts["token"]


def test_a_secret_in_a_prompt_or_a_turn_goes_from_the_answer_too():
    asked, answer = f"My password is {PASSWORD}", f'use("{PASSWORD}")'
    messages = [{"role": "user", "content": asked}, {"role": "assistant", "content": answer}]
    stored = codemill.tokenizer.Conversation(messages, []).stored()
    columns = {"text": [answer, ""], "prompt": [asked, None], "conversation": [None, stored]}
    result = Redact().apply(pa.table(columns | {"language": ["python", None]}))
    assert [text.count("REDACTED_SECRET") for text in result.columns["text"].to_pylist()] == [1, 2]
    assert PASSWORD not in str([column.to_pylist() for column in result.columns.values()])


def test_the_script_counts_changes_and_misses(capsys):
    text = f"x = 1\n# {ADDRESS}\nuse('changeme')\n"
    files = [{"repo": "r", "path": "a.txt", "language": "python", "text": text}]
    check_redaction.changes(files)
    check_redaction.misses(files)
    said = capsys.readouterr().out
    assert said.startswith("Replaced {'email': 1} in 1 of 1")
    assert "missed 7 of 7 all" in said
