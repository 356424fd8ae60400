"""What is settled before any request. Nothing here makes a client."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

import codemill
from codemill import UsageError
from codemill.store.paths import client, store_path
from codemill.store.paths.settings import settings
from helpers import SAMPLE, cli


@pytest.mark.parametrize("written", ["s3://b/a/out", "S3://b//a/out/", Path("s3://b/a/out")])
def test_a_url_means_one_place_however_it_is_written(written):
    found = store_path(written)
    assert (str(found), found.name, str(found.parent.parent.parent)) == (
        "s3://b/a/out",
        "out",
        "s3://b",
    )


@pytest.mark.parametrize("role", ["output", "cache_dir"])
@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("hdfs://host/out", "nothing at hdfs URLs.*s3://, gs://, az://"),
        ("s3://", "s3://BUCKET/FOLDER"),
        ("s3://b/a/../out", "s3://BUCKET/FOLDER"),
        ("s3://key:hun/ter2@b/out", "takes no keys"),
        ("az://b/out?sig=hunter2", "token in the environment"),
    ],
)
def test_a_wrong_url_is_refused_and_makes_no_folder(tmp_path, monkeypatch, role, url, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match=message) as caught:
        codemill.build(SAMPLE / "throttle", **{"output": "out", role: url}, workers=0)
    assert "ter2" not in str(caught.value) and not os.listdir()


def test_what_is_written_only_to_a_disk_refuses_a_url(tokenizer, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "only a build writes to a URL" in cli("init", "s3://b/recipe.yaml", code=2).stderr
    for write in (tokenizer.save, partial(codemill.compare, {"sources": [f"{SAMPLE}/*"]})):
        with pytest.raises(UsageError, match="only a build writes to a URL"):
            write("s3://b/out")
    assert not os.listdir()


def test_a_list_of_opt_outs_in_a_bucket_is_not_taken_for_a_repository(sample, tmp_path):
    url = "s3://b/opt-outs.txt"
    with pytest.raises(UsageError, match="copy a list of them to a disk"):
        codemill.holding(sample.path.parent, url)
    recipe = {"sources": [f"{SAMPLE}/*"], "stages": [{"ingest": {"exclude_repos": url}}, "write"]}
    with pytest.raises(UsageError, match="copy a list of them to a disk"):
        codemill.run(recipe, tmp_path, workers=0)


def test_without_the_extra_the_error_names_it(monkeypatch):
    for name in ("obstore.exceptions", "obstore.store"):
        monkeypatch.setitem(sys.modules, name, None)
    client.client_of.cache_clear()
    with pytest.raises(UsageError, match="`s3` extra"):
        codemill.open_dataset("s3://b/out")


@pytest.mark.parametrize("scheme", ["s3", "gs", "az"])
def test_without_keys_no_client_is_set_up_if_the_metadata_service_is_ruled_out(
    tmp_path, monkeypatch, scheme
):
    environment = {"HOME": str(tmp_path), "AWS_EC2_METADATA_DISABLED": "true"}
    half = {"AWS_ACCESS_KEY_ID": "a", "AWS_SKIP_SIGNATURE": "false", "AZURE_CLIENT_ID": "a"}
    monkeypatch.setattr(os, "environ", environment | half)
    with pytest.raises(UsageError, match=f"no credentials for {scheme}://"):
        settings(scheme)


def test_a_local_run_does_not_import_the_client():
    program = (
        "import sys, codemill.api, codemill.cli; print({'obstore', 'botocore'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_a_sampler_with_blocks_finishes_one_block_before_the_next():
    order = [n for batch in codemill.Sampler(95, 1, block=10) for n in batch]
    runs = [
        n // 10 for place, n in enumerate(order) if not place or order[place - 1] // 10 != n // 10
    ]
    assert sorted(order) == list(range(95)) and sorted(runs) == list(range(10)) != runs
    assert [n for n in order if n < 10] != list(range(10))
