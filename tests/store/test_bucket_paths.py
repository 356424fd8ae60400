"""The layer over obstore, against a real server."""

import hashlib
import io
import multiprocessing
import os
import pickle
import random
import traceback
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from proxy import FAULTS, every

import seaweed
from codemill.errors import ChangedError, StoreError
from codemill.store.originals import originals
from codemill.store.paths import client, store_path
from codemill.store.paths.base import at_once
from codemill.store.paths.settings import settings

pytestmark = pytest.mark.heavy


def test_a_listing_of_over_a_thousand_keys_has_each_with_its_size_and_etag(bucket):
    files = {f"d{n // 1004}/{n:04}": b"x" * (n % 7) for n in range(1010)} | {"a b#%41[é]?*": b"odd"}
    at_once(lambda name: (bucket / "in" / name).write(files[name]), files)
    (bucket / "inside").write(b"a neighbour with the same start")
    listed = [
        (name, stat.size, stat.tag.strip('"')) for name, stat in (bucket / "in").walk().items()
    ]
    assert listed == sorted((n, len(it), hashlib.md5(it).hexdigest()) for n, it in files.items())
    sizes = {child.name: child.size for child in (bucket / "in").children()}
    assert sizes == {"d0": None, "d1": None, "a b#%41[é]?*": 3}
    assert [it.name for it in originals(f"{bucket}/in/d0/*")] == [f"{n:04}" for n in range(1004)]
    (bucket / "in").clear()
    assert [*bucket.walk()] == ["inside"]


def test_a_name_that_the_client_cannot_list_is_in_the_error(bucket):
    from botocore.session import Session

    other = Session().create_client("s3", "us-east-1", endpoint_url=os.environ["AWS_ENDPOINT_URL"])
    other.put_object(Bucket=seaweed.BUCKET, Key=f"{bucket.name}/Icon\r", Body=b"")
    with pytest.raises(StoreError, match=rf"rename the object '{bucket.name}/Icon\\[rn]'"):
        bucket.walk()


def test_an_open_object_serves_real_readers_and_never_mixes_two_contents(bucket):
    table, parquet, archive = pa.table({"n": range(50_000)}), io.BytesIO(), io.BytesIO()
    pq.write_table(table, parquet, row_group_size=10_000)
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr("a.py", "print(1)\n")
    (bucket / "t").write(parquet.getvalue())
    (bucket / "z").write(archive.getvalue())
    table_file, zip_file = originals(f"{bucket}/*")
    assert pq.ParquetFile(table_file.open()).read_row_group(3) == table.slice(30_000, 10_000)
    assert zipfile.ZipFile(zip_file.open()).read("a.py") == b"print(1)\n"

    file = table_file.open()
    assert file.read(100) + table_file.read(100, 20) == parquet.getvalue()[:120]
    (bucket / "t").write(parquet.getvalue()[::-1])
    with pytest.raises(ChangedError, match="changed while"):
        file.read()


def test_of_racing_conditional_puts_one_wins_even_if_its_answer_is_lost(bucket, proxy):
    proxy.rule = every(2, ["lose answer"])
    won = at_once(lambda n: (bucket / "name").write_if(b"%d" % n, None), range(8))
    assert sum(won) == 1 and (bucket / "name").read() == b"%d" % won.index(True)
    old = (bucket / "name").stat()
    assert (bucket / "name").write_if(b"new", old) and not (bucket / "name").write_if(b"late", old)


def test_large_objects_move_in_parts_through_every_fault(bucket, proxy, tmp_path, monkeypatch):
    monkeypatch.setenv("CODEMILL_STORE_TIMEOUT", "2")
    monkeypatch.setattr("codemill.store.paths.bucket.PART", 5 * 2**20)
    monkeypatch.setattr("codemill.store.paths.bucket.LARGEST_COPY", 10**6)
    (tmp_path / "up").write_bytes(data := random.Random(0).randbytes(11 * 2**20))
    proxy.rule = every(3)
    (bucket / "a").put(store_path(tmp_path / "up"))
    (bucket / "b").put(bucket / "a")
    entry = (bucket / "b").download(tmp_path / "down")
    assert (tmp_path / "down").read_bytes() == data
    assert entry == {"bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}
    assert {fault for *_, fault in proxy.seen} == {None, *FAULTS}
    assert any("/b?" in path and "partNumber=3" in path for _, path, _ in proxy.seen)


def test_a_forked_child_can_still_read(bucket):
    (bucket / "a").write(b"text")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async((bucket / "a").read).get(60) == b"text"
        with pytest.raises(FileNotFoundError):
            pool.apply_async((bucket / "b").read).get(60)


def test_a_store_that_keeps_failing_is_given_up_on(bucket, proxy, monkeypatch):
    monkeypatch.setattr(client, "PAUSES", ())
    proxy.rule = every(1, ["503"])
    with pytest.raises(StoreError, match=r"keeps failing on s3://.*/a \(503 SlowDown\)"):
        (bucket / "a").read()


def test_the_first_check_waits_out_throttling_but_not_silence(bucket, proxy, monkeypatch):
    monkeypatch.setattr(client, "PAUSES", (0,))
    proxy.rule = lambda method, path: (
        "503" if len(proxy.seen) < 8 else None
    )  # obstore tries 6 times
    bucket.check()
    proxy.reset()
    proxy.rule = every(1, ["drop"])
    with pytest.raises(StoreError, match="no answer"):
        bucket.check()
    assert len(proxy.seen) <= 6


def test_a_profile_gives_the_keys_and_the_endpoint(bucket, tmp_path, monkeypatch):
    (bucket / "a").write(b"text")
    endpoint = os.environ["AWS_ENDPOINT_URL"]
    (tmp_path / "config").write_text(
        f"[profile lab]\nendpoint_url = {endpoint}\nregion = eu-west-1\n"
        f"aws_access_key_id = {seaweed.READER}\naws_secret_access_key = {seaweed.SECRET}\n"
    )
    with monkeypatch.context() as patch:  # no client is made while the variables are gone
        for name in ("AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            patch.delenv(name)
        patch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
        patch.setenv("AWS_PROFILE", "lab")
        found = settings("s3")
    assert (found["endpoint"], found["region"]) == (endpoint, "eu-west-1")
    monkeypatch.setattr(client, "settings", lambda scheme: found)
    client.client_of.cache_clear()
    assert (bucket / "a").read() == b"text"
    with pytest.raises(StoreError, match="refused access"):  # so it is the profile's key
        (bucket / "a").write(b"other")


def test_an_endpoints_password_reaches_no_error(bucket, monkeypatch):
    endpoint = os.environ["AWS_ENDPOINT_URL"]
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint.replace("//", "//user:made-up-password@"))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up-wrongly")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "made-up-token")
    with pytest.raises(StoreError) as caught:
        bucket.check()
    assert "made-up" not in "".join(traceback.format_exception(caught.value))
    monkeypatch.undo()
    bucket.check()  # and the mended settings are taken up


def test_a_path_that_has_been_used_pickles_without_keys(bucket):
    bucket.check()
    assert b"made-up" not in pickle.dumps(bucket)
    assert pickle.loads(pickle.dumps(bucket)) == store_path(f"{bucket}/")
