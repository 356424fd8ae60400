"""`keep` and `exclude_repos`."""

import datetime
import decimal
import gzip
import json
import shutil
import zipfile

import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

import codemill
from codemill import CodemillError, UsageError
from helpers import TRAIN, cached_bytes, code, commit, git, jsonl, write


class Columns(codemill.OutputStage):
    """Ends a recipe quickly. The index has the columns."""

    def write(self, partitions, folder, context):
        return codemill.Output("nothing")


def run(folder, sources, **options):
    recipe = codemill.Recipe(sources, [{"ingest": options}, Columns()], folder / "out")
    return codemill.run(recipe, workers=0, progress=False)


def kept(folder, sources, keep, **options):
    dataset = run(folder, sources, keep=keep, **options)
    return dataset, pq.read_table(dataset.path / "index.parquet").sort_by("path")


def rows_with(*extras):
    return [{"path": f"{n}.py", "text": code(n)} | it for n, it in enumerate(extras)]


def test_json_values_get_one_type_at_any_partition_size(tmp_path):
    rows = rows_with(
        {"stars": 1, "id": "a", "meta": {"tags": []}},
        {"Stars": 2.5, "meta": '{"tags": ["x"]}'},
        {"metadata": {"stars": 3}},
        {},
    )
    sources = [write(tmp_path, {"d.jsonl": jsonl(rows)}) / "d.jsonl"]
    keep = ["stars", "meta.tags", {"their_id": "id"}]
    (whole, table), (cut, same) = (
        kept(tmp_path, sources, keep, partition_size=it) for it in (10**6, 1)
    )
    assert whole.version == cut.version and table == same
    assert table["stars"].to_pylist() == [1.0, 2.5, 3.0, None]
    assert table["tags"].to_pylist() == [[], ["x"], None, None]
    assert table["their_id"].to_pylist() == ["a", None, None, None]

    write(tmp_path, {"d.jsonl": jsonl([rows[0] | {"stars": 7}, *rows[1:]])})
    edited, table = kept(tmp_path, sources, keep)
    assert table["stars"][0].as_py() == 7
    assert edited.manifest["recipe"]["sources"] != whole.manifest["recipe"]["sources"]


@pytest.mark.parametrize("size", [1, 10**6])
def test_cells_are_numbers_if_all_of_their_column_are(tmp_path, size):
    text = "path,code,stars,score,zip,fork,mixed\na.py,x,5,1,007,True,1\nb.py,y,NA,.5,12,false,a\n"
    source = write(tmp_path, {"year=2024/d.csv": text}) / "year=2024"
    names = ["stars", "score", "zip", "fork", "mixed", "year"]
    _, table = kept(tmp_path, [source], names, partition_size=size)
    assert table.select(names) == pa.table(
        [[5, None], [1.0, 0.5], ["007", "12"], [True, False], ["1", "a"], [2024, 2024]], names
    )


def test_parquet_keeps_its_types_and_files_get_nulls(tmp_path):
    columns = {
        "stars": pa.array([3], pa.int16()),
        "seen": pa.array([2**60 + 1], pa.timestamp("ns", "UTC")),
        "day": [datetime.date(2024, 5, 1)],
        "price": [decimal.Decimal("1.50")],
        "topics": [["a", "b"]],
    }
    others = {
        "info": pa.array([{"score": 0.5}], pa.struct([("score", pa.float32())])),
        "kind": pa.array(["x"]).dictionary_encode(),
    }
    rows = pa.table({"path": ["a.py"], "content": ["x"]} | columns | others)
    pq.write_table(rows, tmp_path / "d.parquet")
    sources = [tmp_path / "d.parquet", write(tmp_path / "app", {"b.py": "y"})]
    _, table = kept(tmp_path, sources, [*columns, "info.score", "kind"])
    expected = pa.table(columns | {"score": pa.array([0.5], pa.float32()), "kind": ["x"]})
    assert table.select(expected.column_names)[:1].equals(expected)
    assert table["stars"][1].as_py() is None


@pytest.mark.parametrize(
    ("keep", "error", "message"),
    [
        (["strs"], UsageError, "'strs', but no source has such a column"),
        (["meta.id"], UsageError, r"a name that codemill uses.*\{source_id: meta.id\}"),
        (["a.x", "b.x"], UsageError, "two columns called 'x'"),
        (["stars"], CodemillError, "'stars' has values of the types int64 and string"),
    ],
)
def test_what_cannot_be_kept_is_refused(tmp_path, keep, error, message):
    write(tmp_path, {"d.jsonl": jsonl(rows_with({"stars": 1}, {"stars": "many"}))})
    with pytest.raises(error, match=message):
        run(tmp_path, [tmp_path / "d.jsonl"], keep=keep)


ROWS = rows_with(*({"repo": f"{it}/x", "stars": n} for n, it in enumerate(["ann", "bob", "cy"])))


def saved(folder, kind):
    """`ROWS` as a source of that kind."""
    table, path = pa.Table.from_pylist(ROWS), folder / f"d.{kind}"
    write(folder, {"d.jsonl": jsonl(ROWS), "d.json": json.dumps(ROWS, indent=1)})
    match kind:
        case "jsonl.gz":
            path.write_bytes(gzip.compress(jsonl(ROWS).encode()))
        case "csv":
            pa.csv.write_csv(table, path)
        case "parquet":
            pq.write_table(table, path, row_group_size=1)
        case "arrow":
            pa.feather.write_feather(table, path)
        case "hive":
            pq.write_to_dataset(table, path, ["stars", "repo"])
        case "dataset":
            write(path, {"train.jsonl": jsonl(ROWS)})
            return {"dataset": str(path)}
        case "text" | "tokens":
            ending = ["write"] if kind == "text" else [TRAIN, "encode", "shard"]
            recipe = codemill.Recipe(
                [folder / "d.jsonl"], [{"ingest": {"keep": "stars"}}, *ending], path
            )
            codemill.run(recipe, workers=0, progress=False)
    return path


@pytest.mark.parametrize(
    "kind", ["json", "jsonl.gz", "csv", "parquet", "arrow", "hive", "dataset", "text", "tokens"]
)
def test_both_options_hold_for_every_source_of_rows(tmp_path, kind):
    sources = [saved(tmp_path, kind)]
    dataset, table = kept(tmp_path, sources, {"likes": "stars"}, exclude_repos="Bob")
    assert table.select(["repo", "likes"]).to_pydict() == {
        "repo": ["ann/x", "cy/x"],
        "likes": [0, 2],
    }
    reasons = {it["repo"]: it["reason"] for it in dataset.ledger().to_pylist()}
    assert reasons == {"ann/x": None, "(excluded)": "excluded repo", "cy/x": None}
    stored = cached_bytes(tmp_path / "out")
    assert ROWS[0]["text"].encode() in stored and ROWS[1]["text"].encode() not in stored

    _, table = kept(tmp_path, sources, {"likes": "stars"}, exclude_repos="ann/*")
    assert table["likes"].to_pylist() == [1, 2]


def test_repositories_are_left_out_of_every_kind_of_source(tmp_path, caplog):
    secret = "opted_out_text = 1\n"
    write(tmp_path, {"Plain/a.py": secret, "stays/a.py": code(1)})
    commit(tmp_path / "all/clone", {"b.py": secret})
    git(tmp_path / "all/clone", "remote", "add", "origin", "git@example.com:Ann/tool.git")
    with zipfile.ZipFile(tmp_path / "lib-1.2.zip", "w") as archive:
        archive.writestr("lib-1.2/c.py", secret)
    rows = [{"repo": "BOB/x", "path": "d.py", "text": secret}, {"repo": "eve/x", "text": code(2)}]
    write(tmp_path, {"d.jsonl": jsonl(rows), "list.txt": "# asked\nbob/*\nnobody/here\ncy/lib\n"})
    shutil.make_archive(tmp_path / "fay", "gztar", write(tmp_path / "packed", {"e.py": secret}))
    git(tmp_path, "clone", "-q", "--bare", "all/clone", "gus.git")
    write(tmp_path, {"hal.py": secret})
    names = ["Plain", "stays", "all", "lib-1.2.zip", "d.jsonl", "fay.tar.gz", "gus.git", "hal.py"]
    sources = [*(tmp_path / it for it in names), f"file://{tmp_path}/dee/never-made.git"]
    entries = ["plain", "ann", "dee/never-made", "fay", "gus", "hal.*", str(tmp_path / "list.txt")]

    dataset = run(tmp_path, sources, exclude_repos=entries)
    ledger = dataset.ledger().to_pylist()
    assert {it["repo"] for it in ledger if it["kept"]} == {"stays", "eve/x"}
    assert [it["reason"] for it in ledger if not it["kept"]] == ["excluded repo"] * 8
    repos = ["Plain", "all/clone", "gus", "lib-1.2", "bob/x", "fay", "hal.py", "never-made"]
    assert all(codemill.why(dataset, repo)[0]["reason"] == "excluded repo" for repo in repos)
    assert "1 of 9 entries in `exclude_repos` matched no repository: nobody/here" in caplog.text
    stored = cached_bytes(tmp_path / "out")
    assert code(2).encode() in stored and secret.encode() not in stored

    write(tmp_path, {"list.txt": "eve\n"})
    again = run(tmp_path, sources, exclude_repos=entries).ledger().to_pylist()
    assert {it["repo"] for it in again if it["kept"]} == {"stays", "BOB/x", "lib-1.2"}


def test_a_list_that_is_not_there_is_refused(tmp_path):
    with pytest.raises(UsageError, match="no list of repositories at"):
        run(tmp_path, [write(tmp_path / "app", {"a.py": "x"})], exclude_repos="opt-outs.txt")


def test_a_repository_in_exclude_points_to_exclude_repos(tmp_path, caplog):
    source = write(
        tmp_path / "micrograd", {"micrograd/a.py": "x", "setup.py": "y", "docs/b.py": "z"}
    )
    assert len(run(tmp_path, [source], exclude=["micrograd/", "docs/"])) == 1
    assert "`exclude_repos: [micrograd]`" in caplog.text and "docs" not in caplog.text
