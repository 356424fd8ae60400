import gzip
import io
import json
import re
import zipfile
from collections import Counter
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from sample_makers import Moves, Repeats, Summaries

import codemill
from codemill.dataset.sharing.columns import without_locations
from codemill.dataset.sharing.notices import claims_in
from helpers import ROOT, TRAIN, cli, cli_json, code, commit, contents, git, jsonl, write
from model_server import serving

FIXTURES = sorted((ROOT / "tests/fixtures").glob("**/manifest.json"))
MIT = """Permission is hereby granted, free of charge, to any person obtaining a copy of this software
and associated documentation files (the "Software"), to deal in the Software without restriction,
including without limitation the rights to use, copy, modify, merge, publish, distribute, sublicense,
and/or sell copies of the Software, and to permit persons to whom the Software is furnished to do so,
subject to the following conditions:

The above copyright notice and this permission notice shall be included in all copies or substantial
portions of the Software.

THE SOFTWARE IS PROVIDED "AS IS", WITHOUT WARRANTY OF ANY KIND, EXPRESS OR IMPLIED, INCLUDING BUT NOT
LIMITED TO THE WARRANTIES OF MERCHANTABILITY, FITNESS FOR A PARTICULAR PURPOSE AND NONINFRINGEMENT. IN
NO EVENT SHALL THE AUTHORS OR COPYRIGHT HOLDERS BE LIABLE FOR ANY CLAIM, DAMAGES OR OTHER LIABILITY,
WHETHER IN AN ACTION OF CONTRACT, TORT OR OTHERWISE, ARISING FROM, OUT OF OR IN CONNECTION WITH THE
SOFTWARE OR THE USE OR OTHER DEALINGS IN THE SOFTWARE.
"""
#: Whatever must not be shared has this in its name, or is the password.
MARK, PASSWORD = "zq9hush", "x7Kq2Lm9Vb4Rt8Zw1Nc5"
QUIET = {"workers": 0, "progress": False}


def build(folder, *last):
    folder /= f"{MARK}_home"
    header = "# Copyright (c) 2021 The Shop Authors\n"
    commit(
        folder / "repos/shop",
        {
            "LICENSE": f"Copyright (c) 2020 The Shop <{MARK}@shop-mail.com>\n\n{MIT}",
            "NOTICE": f'Shop has parts of Till.\n```\n# api_key = "{PASSWORD}"\n',
            "a.py": f'{header}{code(1)}password = "{PASSWORD}"\n',
            "b.py": f"# SPDX-License-Identifier: GPL-3.0-only\n{code(2)}",
            f"z_{MARK}_copy.py": f"# SPDX-License-Identifier: GPL-3.0-only\n{code(2)}",
            "lib/c.py": code(3),
            "lib/LICENSE.txt": f"Copyright 2019 The Lib Authors\n\n{MIT}",
            f"vendor/{MARK}_dep/d.py": code(4),
            f"vendor/{MARK}_dep/LICENSE": f"Copyright 2018 {MARK} Ltd\n\n{MIT}",
            f"{MARK}_excluded/e.py": code(5),
            f"{MARK}_excluded/NOTICE": MARK,
            f"{MARK}_test.py": code(6, 9),
            f"{MARK}_unwanted.py": code(7),
            f"{MARK}_draft.py": code(8),
            f"{MARK}.png": b"\x89PNG\0\0\0\0",
        },
    )
    for name, files in (("gone", {"a.py": code(9)}), ("barren", {"vendor/a.py": code(10)})):
        commit(folder / f"repos/{MARK}_{name}", files | {"LICENSE": f"{MARK} {MIT}"})
    write(folder, {f"{MARK}_empty/a.py": "", f"{MARK}_bench.py": code(6, 9)})
    rows = [
        {"text": code(n), "path": f"{n}.py", "repo": f"https://git.{MARK}.test/team/till"}
        | {"url": f"https://{MARK}.test/{n}", "stars": n, "date": f"20{n}-03-04T05:06:07Z"}
        for n in (11, 12)
    ]
    write(folder, {"rows.jsonl": jsonl(rows)})
    ingest = {"exclude": [f"{MARK}_excluded/"], "exclude_repos": [f"{MARK}_gone"]}
    stages = [
        {"ingest": ingest | {"keep": ["url", "stars", "date"]}},
        "filter",
        "redact",
        {"decontaminate": {"benchmarks": folder / f"{MARK}_bench.py"}},
        "dedup",
        {"select": {"where": f"path != '{MARK}_unwanted.py'"}},
        Summaries(endpoint=f"http://{MARK}.test:8000/models/tiny-coder", text=code(77)),
        *last,
    ]
    sources = [folder / "repos", folder / f"{MARK}_empty", folder / "rows.jsonl"]
    return codemill.run(codemill.Recipe(sources, stages, folder / "out"), name=MARK, **QUIET)


LAST = {
    "tokens": [
        {"train": TRAIN["train"] | {"protected_words": [f"{MARK}.word"]}},
        "encode",
        {"mix": {"repeats": {"python": 2}}},
        {"shard": {"formats": ["npy", "arrow", "olmo", "datatrove"], "row_length": 64}},
    ],
    "parquet": ["write"],
    "jsonl": [{"write": {"format": "jsonl"}}],
}


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    """By kind, a version and its shared copy."""
    built = {kind: build(tmp_path_factory.mktemp(kind), *last) for kind, last in LAST.items()}
    return {
        kind: (dataset, codemill.share(dataset, tmp_path_factory.mktemp("shared")))
        for kind, dataset in built.items()
    }


@pytest.fixture(params=LAST)
def pair(request, versions):
    return versions[request.param]


def everything_in(folder):
    """Each file's name and content, and what that decompresses or decodes to."""
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        found = [str(path.relative_to(folder)), (data := path.read_bytes()).decode("latin-1")]
        if path.suffix == ".parquet":
            table = pq.read_table(path)
            found += [str(table.to_pylist()), str(table.schema.metadata)]
        elif path.suffix == ".gz":
            found.append(gzip.decompress(data).decode())
        elif re.fullmatch(r"npy/train-\d+\.npy", found[0]):
            tokenizer = codemill.CodeTokenizer.load(folder / "tokenizer")
            found.append(tokenizer.decode(np.load(io.BytesIO(data)), show_controls=True))
        yield found[0], "\n".join(found)


def leaks_in(version, *planted):
    return {name for name, text in everything_in(version.path) if any(map(text.count, planted))}


def test_no_file_has_a_secret_a_location_or_a_name_that_was_left_out(pair):
    dataset, copy = pair
    (raw,) = {row["source_sha256"] for row in codemill.why(dataset, "repos/shop/a.py")}
    planted = [MARK, PASSWORD, dataset.path.parents[2].as_posix(), "test_sharing", raw]
    assert leaks_in(copy, *planted) == set()
    leaks = leaks_in(dataset, *planted)
    assert leaks >= {"README.md", "manifest.json", "index.parquet", "ledger.parquet"}
    assert ("tokenizer/codemill.json" in leaks) == (dataset.kind == "tokens")


def test_what_a_later_release_adds_to_a_version_is_not_shared(versions, tmp_path):
    dataset = codemill.open_dataset(versions["parquet"][0].path)
    manifest = dataset.manifest
    for part in (manifest, manifest["summary"], manifest["summary"]["splits"]["train"], manifest["content"], manifest["recipe"], manifest["recipe"]["sources"][0], manifest["recipe"]["stages"][1]["filter"], manifest["stages"][0], manifest["stages"][0]["facts"]):  # fmt: skip
        part["later"] = MARK
    copy = codemill.share(dataset, tmp_path / "copy")
    assert not leaks_in(copy, MARK)


def test_the_copy_verifies_and_gives_the_same_documents_as_a_source(pair, tmp_path):
    dataset, copy = pair
    assert codemill.verify(copy.path, deep=True) == []
    again = codemill.run(codemill.Recipe([copy.path], ["write"], tmp_path / "out"), **QUIET)
    texts = [
        {row["id"]: (row["path"], row["text"], row["license"]) for row in codemill.texts(version)}
        for version in (dataset, copy, again)
    ]
    assert texts[0] == texts[1] == texts[2] and len(texts[0]) == 6
    (row,) = (row for row in codemill.texts(copy) if row["path"] == "11.py")
    assert (row["repo"], row["stars"], "url" in row) == ("team/till", 11, False)
    assert codemill.why(copy, "lib/c.py")[0]["kept"]
    assert codemill.report(copy, tmp_path / "report.html").is_file()
    assert not codemill.diff(dataset, copy).removed


def test_the_copy_is_the_same_with_workers_and_keeps_a_column_when_asked(versions, tmp_path):
    dataset, copy = versions["tokens"]
    assert contents(codemill.share(dataset, tmp_path / "a", workers=2).path) == contents(copy.path)
    for kind in LAST:
        kept = codemill.share(versions[kind][0], tmp_path / kind, keep="url")
        assert f"https://{MARK}.test/11" in {row["url"] for row in codemill.texts(kept)}


def test_the_card_states_what_was_made_dates_cleaning_and_opt_outs(pair):
    dataset, copy = pair
    card = " ".join((copy.path / "README.md").read_text().split())
    for statement in (
        f"built on {dataset.provenance['created'][:10]}, from 2 repositories",
        "from 2011-03-04 to 2012-03-04",
        "1 generated document.",
        "| tiny-coder | 1 |",
        "other secrets (1)",
        "Opt-outs left out 2 files",
        "| GPL-3.0-only |",
        f"| repos | {next(row['commit'] for row in codemill.texts(copy) if row['commit'])} |",
    ):
        assert statement in card


def test_the_command_says_first_how_much_is_unknown_or_copyleft(versions, tmp_path):
    dataset, _ = versions["tokens"]
    licenses = dataset.manifest["licenses"]
    first, second = cli("share", dataset.path, tmp_path / "copy").stderr.splitlines()
    expected = rf"tokens, {licenses['unknown']:,} \S+ are under unknown licences, {licenses['GPL-3.0-only']:,} \S+ under copyleft"
    assert re.search(expected, first) and "seen_in, url" in second


@pytest.mark.parametrize("redact", [[], [{"redact": {"kinds": []}}]])
def test_a_version_that_was_never_redacted_is_refused_unless_allowed(tmp_path, redact):
    source = write(tmp_path / "app", {"a.py": code(1)})
    codemill.run(codemill.Recipe([source], [*redact, "write"], tmp_path / "out"), **QUIET)
    said = cli("share", "copy", cwd=tmp_path, code=2).stderr
    assert said.startswith("Of ") and "--allow-unredacted" in said
    assert not (tmp_path / "copy").exists()
    assert cli_json("share", "copy", "--allow-unredacted", cwd=tmp_path)["repositories"] == 1
    assert "did not look for private keys" in (tmp_path / "copy/README.md").read_text()


def test_the_licences_of_repeated_text_add_up_to_its_splits(tmp_path):
    source = write(tmp_path / "app", {"a.py": code(1)})
    stages = ["redact", {"mix": {"repeats": {"python": 3}}}, "write"]
    version = codemill.run(codemill.Recipe([source], stages, tmp_path / "out"), **QUIET)
    for dataset in (version, codemill.share(version, tmp_path / "copy")):
        summary = dataset.manifest["summary"]
        assert summary["licenses"] == {"unknown": 3 * len(code(1))}
        assert summary["splits"]["train"]["bytes"] == 3 * len(code(1))


def test_a_version_counts_as_redacted_if_all_its_sources_were(versions, tmp_path):
    clean, raw = versions["parquet"][0], write(tmp_path / "raw", {"a.py": code(1)})

    def run(*sources, stages=()):
        recipe = codemill.Recipe([*sources], [*stages, "write"], tmp_path / "out")
        return codemill.run(recipe, **QUIET)

    copy = codemill.share(run(clean.path), tmp_path / "copy")
    card = (copy.path / "README.md").read_text()
    assert "had been redacted of private keys" in card and "did not look" not in card
    assert codemill.redactions(run(clean.path, stages=["redact"])) == codemill.redactions(clean)
    with pytest.raises(codemill.UsageError, match="never redacted"):
        codemill.share(run(clean.path, raw), tmp_path / "mixed")


def test_edits_completions_and_generated_text_are_shared_and_stated(tmp_path):
    repo = tmp_path / f"{MARK}_home/app"
    commit(repo, {"LICENSE": MIT, "a.py": code(1), f"vendor/{MARK}.py": code(2)})
    commit(repo, {"a.py": f'{code(1)}password = "{PASSWORD}"\n', "b.py": code(3)})
    write(repo, {"b.py": code(3) + code(4)})
    git(repo, "commit", "-qam", "Add more functions")
    with serving(lambda prompt: f'{code(len(prompt))}api_key = "{PASSWORD}"\n') as server:
        ask = {
            "endpoint": server.url,
            "prompt": MARK + " {{ text }}",
            "model": f"/{MARK}/tiny.gguf",
        }
        stages = [
            *("filter", "redact", "edits"),
            {"generate": ask | {"column": "text", "sample": 2}},
            {"complete": {"keep_files": True, "lines_per_sample": 5}},
            *(TRAIN, "encode", "shard"),
        ]
        recipe = codemill.Recipe([{"path": repo, "history": True}], stages, tmp_path / "out")
        dataset = codemill.run(recipe, **QUIET)
    copy = codemill.share(dataset, tmp_path / "copy")
    assert not leaks_in(copy, MARK, PASSWORD, server.url) and leaks_in(dataset, MARK)
    assert codemill.verify(copy, deep=True) == []
    rows = [*codemill.texts(dataset)]
    short = [row | {"generated_by": row["generated_by"] and "tiny.gguf"} for row in rows]
    assert [*codemill.texts(copy)] == short
    kinds, card = Counter(row["kind"] for row in rows), (copy.path / "README.md").read_text()
    made = f"{kinds['completion']} completion samples, {kinds['edit']} edit samples, 2 generated"
    assert made in card and "| tiny.gguf | 2 |" in " ".join(card.split())
    page = (copy.path / "NOTICES.md").read_text()
    assert git(repo, "rev-parse", "HEAD") in page and MIT in page


def test_bad_calls_and_damage_write_nothing(mill):
    row = {"text": code(1), "path": "a.py", "repo": "git@git.corp.test:team/app.git"}
    source = write(mill.folder, {"rows.jsonl": jsonl([row]), "full/mine.txt": ""}) / "rows.jsonl"
    dataset = mill.run([source], "redact", TRAIN, {"encode": {"repo_context": True}})
    for target, options, message in [
        ("full", {}, "not an empty folder"),
        ("full/mine.txt", {}, "not an empty folder"),
        ("out/copy", {}, "inside the dataset"),
        ("copy", {"keep": "url"}, "no column 'url'"),
        ("copy", {}, "wrote it into the documents"),
    ]:
        with pytest.raises(codemill.UsageError, match=message):
            codemill.share(dataset, mill.folder / target, **options)
    (dataset.path / "npy/train-00000.npy").write_bytes(b"")
    with pytest.raises(codemill.CodemillError, match="nothing was shared"):
        codemill.share(dataset, mill.folder / "copy")
    assert not list(mill.folder.glob("**/copy"))


@pytest.mark.parametrize(
    "column, given, shared",
    [
        ("repo", "git@git.corp.test:team/app", "team/app"),
        ("repo", "/home/ann/code/app/", "app"),
        ("repo", "C:\\Users\\ann\\app", "app"),
        ("repo", "file:///home/ann/app", "app"),
        ("repo", "team/app.js", "team/app.js"),
        ("path", "https://files.corp.test/src/a.py", "src/a.py"),
        ("path", "@types/a@2.py", "@types/a@2.py"),
        ("generated_by", "Owner/Coder-7B", "Owner/Coder-7B"),
        ("generated_by", "/srv/models/coder", "coder"),
        ("generated_by", "private/coder.gguf", "coder.gguf"),
        ("generated_by", "http://gpu.corp.test:8000", ""),
    ],
)
def test_a_name_loses_its_location(column, given, shared):
    assert without_locations(pa.table({column: [given]}))[column].to_pylist() == [shared]


@pytest.mark.parametrize("manifest", FIXTURES, ids=lambda path: path.parents[1].name)
def test_a_stored_version_is_shared_and_says_what_is_not_known(manifest, tmp_path):
    old = codemill.open_dataset(manifest.parent)
    copy = codemill.share(old, tmp_path / "copy", allow_unredacted=True)
    assert codemill.verify(copy, deep=True) == [] and codemill.redactions(old) == []
    assert [*codemill.texts(copy)] == [*codemill.texts(old)]
    assert not leaks_in(copy, "eve/gone") and not leaks_in(copy, "left/out")
    is_unknown = "NOTICE files are not known" in (copy.path / "NOTICES.md").read_text()
    assert is_unknown == (old.manifest["format_version"] < 3)
    again = codemill.run(codemill.Recipe([copy.path], ["write"], tmp_path / "out"), **QUIET)
    assert len(again) + again.run_report[0].dropped == len(old)


def test_the_shared_tokenizer_lacks_only_the_users_unused_words(versions):
    old, new = (
        json.loads(own.file("tokenizer/codemill.json").read_text()) for own in versions["tokens"]
    )
    assert new == old | {"unprotected": {}}


def test_the_hubs_client_takes_every_file_and_the_card(pair, tmp_path, monkeypatch):
    """Only the server is left out, which checks the metadata and takes the commit."""
    import datasets
    from huggingface_hub import DatasetCard, HfApi, constants

    for module, name in (
        (constants, "HF_HUB_OFFLINE"),
        (constants, "HF_HUB_DISABLE_XET"),
        (datasets.config, "HF_HUB_OFFLINE"),
    ):
        monkeypatch.setattr(module, name, True)
    _, copy = pair
    api = HfApi(token=False)
    api._validate_yaml, api.create_commit = mock.Mock(), mock.Mock()
    api.upload_folder(repo_id="team/code", repo_type="dataset", folder_path=copy.path)
    added = api.create_commit.call_args.kwargs["operations"]
    assert {own.path_in_repo for own in added} == {"manifest.json", *copy.manifest["files"]}
    card = DatasetCard.load(copy.path / "README.md")
    assert card.data.to_dict() == yaml.safe_load(card.content.split("---\n")[1])
    rows = datasets.load_dataset(str(copy.path), split="train", cache_dir=str(tmp_path))
    assert "input_ids" in rows.column_names if copy.kind == "tokens" else len(rows) == len(copy)


@pytest.mark.heavy
def test_mlcroissant_validates_the_metadata_and_reads_the_records(pair):
    import mlcroissant

    _, copy = pair
    described = mlcroissant.Dataset(copy.path / "croissant.json")
    assert not described.metadata.issues.errors
    name = "segments" if copy.kind == "tokens" else "documents"
    paths = [row[f"{name}/path"].decode() for row in described.records(name)]
    assert paths == copy.index()["path"].to_pylist()


def test_redactions_lists_the_lines_that_differ_from_the_files(mill):
    files = {
        "a.py": f'x = 1\n\x0c\npassword = "{PASSWORD}"  # ask ann@shop-mail.com\nprint("{PASSWORD}")\n',
        "b.py": f'url = "postgres://shop:{PASSWORD}@db.internal/shop"  # \x1b[2J{" long" * 99}\n',
        "as_it_was.py": 'key = "REDACTED_KEY"\n',
    }
    dataset = mill.repo(files, "redact", "fim")
    now = {row["path"]: row["text"].split("\n") for row in codemill.texts(dataset)}
    changed = {
        (path, number, line)
        for path, text in files.items()
        for number, (old, line) in enumerate(zip(text.split("\n"), now[path], strict=True), 1)
        if old != line
    }
    found = cli_json("redactions", mill.output)
    assert {(own["path"], own["line"], own["text"]) for own in found} == changed
    assert [own["kind"] for own in found] == ["email", "secret", "secret", "url_password"]
    said = cli("redactions", mill.output).stdout
    assert 'repo/a.py:4: secret: print("REDACTED_SECRET")\n' in said and "\x1b" not in said
    assert "3 changed lines in 2 files" in said and max(map(len, said.splitlines())) < 200


def test_redactions_follows_a_secret_into_a_sample_and_a_shared_copy(tmp_path):
    source = write(tmp_path / "app", {"a.py": f'# (c) 2020 Ann\npassword = "{PASSWORD}"\n'})
    recipe = codemill.Recipe([source], ["redact", Repeats(), "write"], tmp_path / "out")
    dataset = codemill.run(recipe, **QUIET)
    expected = [("app", "a.py#1", "prompt", 2, "secret", 'password = "REDACTED_SECRET"')]
    assert codemill.redactions(dataset) == expected
    assert codemill.redactions(codemill.share(dataset, tmp_path / "copy")) == expected
    assert "\n(c) 2020 Ann\n" in (tmp_path / "copy/NOTICES.md").read_text()


def test_the_notices_credit_each_repository_with_its_own_words(pair):
    dataset, copy = pair
    page = (copy.path / "NOTICES.md").read_text()
    _, shop, till = page.split("\n## ")
    assert shop.startswith("repos/shop\n") and till.startswith("team/till\n")
    assert next(row["commit"] for row in codemill.texts(dataset) if row["commit"]) in shop
    assert re.findall("^### (.*)", shop, re.M) == [
        "Copyright lines",
        "LICENSE",
        "NOTICE",
        "lib/LICENSE.txt",
    ]
    assert "GPL-3.0-only; MIT" in shop and "\nCopyright (c) 2021 The Shop Authors\n" in shop
    assert re.search(rf"2020 The Shop <redacted\.\w+@example.com>\n\n{re.escape(MIT)}", shop)
    assert '````text\nShop has parts of Till.\n```\n# api_key = "REDACTED_SECRET"\n````' in shop
    assert "No licence file" in till and "not known.**" not in page
    assert {own.path for own in codemill.redactions(dataset)} == {"a.py", "LICENSE", "NOTICE"}


def notices(dataset):
    rows = pq.read_table(dataset.path / "notices.parquet").to_pylist()
    return {f"{row['repo']}/{row['path']}": row["text"] for row in rows}


def test_a_version_keeps_only_the_notices_of_its_documents_and_hands_them_on(tmp_path):
    files = {f"{repo}/f{n}.py": code(n + 9 * ord(repo)) for repo in "abc" for n in range(6)}
    legal = {
        "a/COPYING": "Caf\xe9 terms, \xa9 Ren\xe9e\r\n".encode("latin-1"),
        "b/NOTICE.md": "B",
        "c/LICENSE": "C",
    }
    repos = write(tmp_path / "repos", files | legal | {"b/unused/LICENSE": "None of it"})

    def run(source, *stages, output="out"):
        return codemill.run(
            codemill.Recipe([source], [*stages, "write"], tmp_path / output), **QUIET
        )

    first = run(repos / "*", Repeats(), {"select": {"where": "repo != 'c'"}})
    assert notices(first) == {"a/COPYING": "Café terms, © Renée\n", "b/NOTICE.md": "B"}
    second = run(first.path, {"ingest": {"exclude_repos": ["a"]}}, output="second")
    assert notices(second) == {"b/NOTICE.md": "B"}

    whole, in_parts = (
        run(repos / "*"),
        run(repos / "*", {"ingest": {"partition_size": 1000}}, output="parts"),
    )
    assert contents(whole.path) == contents(in_parts.path)
    write(repos, {"c/LICENSE": "D"})
    assert (
        notices(changed := run(repos / "*"))["c/LICENSE"] == "D"
        and changed.version != whole.version
    )


def test_a_sample_keeps_the_notices_of_the_files_that_it_came_from(tmp_path):
    files = {
        "lib/deep/a.py": code(1),
        "lib/LICENSE": "Lib",
        "docs/license.rst": ".. include:: ../LICENSE",
    }
    source = write(tmp_path / "repo", files | {"docs/conf.py": code(2)})
    recipe = codemill.Recipe([source], [Moves(), Moves(), "write"], tmp_path / "out")
    dataset = codemill.run(recipe, **QUIET)
    again = codemill.run(codemill.Recipe([dataset.path], ["write"], tmp_path / "again"), **QUIET)
    assert notices(dataset) == notices(again) == {"repo/lib/LICENSE": "Lib"}


def test_archives_and_wheels_give_their_notices_and_rows_give_none(mill):
    with zipfile.ZipFile(wheel := mill.folder / "pkg-1.0-py3-none-any.whl", "w") as archive:
        archive.writestr("pkg/a.py", code(1))
        archive.writestr("pkg-1.0.dist-info/licenses/NOTICE", "By us")
    assert [*notices(mill.run([wheel])).values()] == ["By us"]
    rows = write(mill.folder, {"rows.jsonl": jsonl([{"text": code(1)}])}) / "rows.jsonl"
    assert not (mill.run([rows]).path / "notices.parquet").exists()


def test_a_large_version_has_its_tables_and_notices_in_parts(tmp_path, monkeypatch):
    monkeypatch.setattr("codemill.dataset.tables.regrouping.BUCKET_ROWS", 2)
    monkeypatch.setattr("codemill.dataset.tables.writing.FILE_DOCUMENTS", 3)
    files = {
        f"r{n}/{name}": text
        for n in range(8)
        for name, text in (("a.py", code(n)), ("LICENSE", f"Terms {n}"))
    }
    recipe = codemill.Recipe([write(tmp_path / "repos", files) / "*"], ["write"], tmp_path / "out")
    copy = codemill.share(codemill.run(recipe, **QUIET), tmp_path / "copy", allow_unredacted=True)
    assert all((copy.path / f"{name}.parquet").is_dir() for name in ("index", "ledger", "notices"))
    credited = re.findall(r"(?s)\n## r(\d).*?Terms (\d)", (copy.path / "NOTICES.md").read_text())
    assert sorted(credited) == [(str(n), str(n)) for n in range(8)]
    assert codemill.verify(copy, deep=True) == []


def test_an_edit_keeps_the_licences_of_its_day_and_its_folder(tmp_path):
    repo = tmp_path / "app"
    commit(repo, {"LICENSE": "Old terms", "lib/LICENSE": "Lib terms", "lib/a.py": code(1)})
    commit(repo, {"lib/a.py": code(1) + code(3), "bin/LICENSE": "Unused", "bin/c.py": "\0\1" * 99})
    commit(repo, {"LICENSE": "New terms", "idle/LICENSE": "Idle terms"})
    git(repo, "rm", "-rq", "lib")
    commit(repo, {"b.py": code(2)})
    stages = [{"edits": {"files": False}}, "write"]
    recipe = codemill.Recipe([{"path": repo, "history": True}], stages, tmp_path / "out")
    kept = pq.read_table(codemill.run(recipe, **QUIET).path / "notices.parquet")
    assert kept["text"].to_pylist() == ["New terms", "Old terms", "Lib terms"]


@pytest.mark.parametrize("claim", ["Copyright 2020 Ada (Labs)", "(c) 2020 Ada"])
@pytest.mark.parametrize(
    "form", ["# §", "/* § */", "(* § *)", "--[[ § ]]", "{- § -}", "<!-- § -->", "#= § =#", "# §\\n"]
)
def test_a_copyright_line_is_credited_without_the_marks_of_its_comment(form, claim):
    assert [*claims_in(form.replace("§", claim) + "\ncode")] == [claim]
