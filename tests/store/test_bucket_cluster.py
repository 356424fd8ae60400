"""Ray nodes that share no folder, in a network namespace that has only loopback."""

import json
import os
import subprocess
import sys

import pytest
from proxy import FAULTS

import codemill
from helpers import ROOT, SMALL, contents, corpus, write

pytestmark = pytest.mark.heavy

DOOMED = """
import os, time
import codemill
from codemill.store.bucket import place

class Doomed(codemill.DocumentStage):
    def process(self, doc):
        if os.environ.get("DOOMED"):
            place("s3://corpus/reached").write_bytes(b"")
            time.sleep(600)
        while os.environ.get("RAY_JOB_ID") and not place("s3://corpus/reached").is_file():
            time.sleep(0.2)  # until the other node has a task to lose
"""
STAGES = [
    {"ingest": {"partition_size": "12k"}},
    "filter",
    "doomed:Doomed",
    "dedup",
    "tag",
    "indent",
    {"train": SMALL},
    "encode",
    {"shard": {"max_tokens": 8000}},
]


def test_nodes_that_share_only_a_faulty_store_and_lose_one_give_the_local_version(tmp_path):
    files = {f"repos/{name}": text for name, text in corpus(4, 20).items()} | {
        "repos/r3/copy.py": corpus(1, 7)["r0/f6.py"] + "# nearly the same\n",
        "doomed.py": DOOMED,
        "r.yaml": json.dumps({"sources": ["repos/*"], "stages": STAGES}),
    }
    folder = write(tmp_path / "job", files)
    local = codemill.run(folder / "r.yaml", tmp_path / "local", workers=0, progress=False)
    unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    unshare += ["--pid", "--mount-proc", "--kill-child"]
    loopback = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    settings = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    done = subprocess.run(
        [*unshare, *loopback, sys.executable, ROOT / "tests/store/cluster_job.py", folder],
        env=os.environ | settings | {"PYTHONPATH": str(ROOT / "scripts")},
        capture_output=True,
        text=True,
        timeout=500,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    result = json.loads(done.stdout)
    assert result["killed"] and set(result["faults"]) == set(FAULTS)
    assert contents(tmp_path / "copy") == contents(local.path)
