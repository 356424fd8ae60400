"""A URL's credentials reach no message."""

import json

import pytest

import codemill
from codemill import CodemillError
from codemill.toolkit import without_credentials
from helpers import write

PASSWORDS = [
    f"SECRET{it}SECRET" for it in (" ", "/", "@", "#", " #", "'", '"', "?", ":", "@x/", ",")
]


@pytest.mark.parametrize("host", ["git.example.com", "server", "localhost:8080", "[::1]:80"])
def test_any_password_is_taken_out(host):
    for password in [*PASSWORDS, "12 SECRET", " SECRET", "SECRET" * 500]:
        for user in ("me", "first.last", "me@example.com", ""):
            url = f"https://{user}:{password}@{host}/a.git"
            assert without_credentials(url) == f"https://{host}/a.git"
            assert without_credentials(f"not {url}, or {url}").count(f"https://{host}/a.git") == 2
        assert without_credentials(f"ssh://me:{password}@{host}/a") == f"ssh://me@{host}/a"
    assert without_credentials(f"https://SECRET@{host}/a?key=SECRET") == f"https://{host}/a"


@pytest.mark.parametrize(
    "text",
    [
        "https://example.com/@scope/a.git",
        "https://example.com:8443/a@v1.2/b",
        "http://server:8080/a@b",
        "ssh://git@example.com:22/a.git",
        "git@example.com:a/b.git",
        "file:///home/me@example.com/a:b@c",
        "http://127.0.0.1:80: cannot fetch it",
    ],
)
def test_what_holds_no_secret_stays(text):
    assert without_credentials(text) == text


@pytest.mark.parametrize(
    "recipe",
    [
        "sources: {{git: {0}}}\nseed: {0}",
        "sources: [{{git: [{0}]}}]",
        "sources: [{{{0}: 1}}]",
        "sources: [{{path: ., worktree: {0}}}]",
        "sources: [.]\n{0}: 1\n{0}: 2",
        "sources: [.]\nstages: [{0}]",
        "sources: [.]\nstages: [{{decontaminate: {{benchmarks: {0}}}}}, encode, shard]",
        "sources: [{0}\n  - {0}: : [",
    ],
)
def test_no_error_in_a_recipe_shows_one(tmp_path, recipe):
    for credentials in [*(f"me:{it}" for it in PASSWORDS), "SECRET" * 20]:
        text = recipe.format(json.dumps(f"https://{credentials}@localhost/a.git"))
        with pytest.raises(CodemillError) as raised:
            codemill.dry_run(write(tmp_path, {"r.yaml": f"output: out\n{text}"}) / "r.yaml")
        assert "secret" not in str(raised.value).lower()
