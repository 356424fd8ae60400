"""Ray nodes that share no folder, in a network namespace that has only loopback."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from proxy import FAULTS

import codemill
import seaweed
from helpers import ROOT, SMALL, code, commit, contents, corpus, jsonl, quiet_ray, write

pytestmark = pytest.mark.heavy

DOOMED = """
import os, time
import codemill
from codemill.store.paths import store_path

class Doomed(codemill.DocumentStage):
    def process(self, doc):
        if os.environ.get("DOOMED"):
            store_path("s3://corpus/reached").write(b"")
            time.sleep(600)
        while os.environ.get("RAY_JOB_ID") and not store_path("s3://corpus/reached").is_file():
            time.sleep(0.2)  # until the other node has a task to lose
"""
STAGES = [
    {"ingest": {"partition_size": "12k", "exclude_repos": "r1"}},
    "filter",
    "doomed:Doomed",
    "dedup",
    {"train": SMALL},
    "encode",
    {"shard": {"max_tokens": 8000}},
]


def test_nodes_that_share_only_a_faulty_store_and_lose_one_give_the_local_version(tmp_path, capfd):
    data = write(tmp_path / "data", corpus(3, 12))
    rows = ({"path": f"{n}.py", "text": code(n % 30) + f"# {n}\n"} for n in range(40))
    write(data, {"rows.jsonl": jsonl(rows)})
    packed = write(tmp_path / "packed", {f"{n}.py": code(f"tar {n}") for n in range(8)})
    shutil.make_archive(data / "packed", "gztar", packed)
    folder = write(tmp_path / "job", {"doomed.py": DOOMED})
    commit(folder / "origin", {f"{n}.py": code(f"git {n}") for n in range(8)})
    for name, place in (("local", data), ("remote", seaweed.SOURCES)):
        sources = [f"{place}/*", f"file://{folder}/origin"]
        write(folder, {f"{name}.yaml": json.dumps({"sources": sources, "stages": STAGES})})
    local = codemill.run(folder / "local.yaml", tmp_path / "local", workers=0, progress=False)
    unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    unshare += ["--pid", "--mount-proc", "--kill-child"]
    loopback = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    settings = {"PYTHONPATH": str(ROOT / "scripts"), "WEED": seaweed.program()}
    settings["RAY_AUTH_TOKEN"] = "made-up-token"
    done = subprocess.run(
        [*unshare, *loopback, sys.executable, ROOT / "tests/store/cluster_job.py", folder],
        env=os.environ | quiet_ray(tmp_path / "home") | settings,
        stdout=subprocess.PIPE,
        text=True,
        timeout=400,
    )
    assert done.returncode == 0
    result = json.loads(done.stdout)
    assert result["killed"] and set(result["faults"]) == set(FAULTS)
    assert result["latest"] == local.version
    assert contents(tmp_path / "copy") == contents(local.path)
    assert seaweed.SECRET not in capfd.readouterr().err
