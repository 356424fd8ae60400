"""Every Ray here starts in a network namespace of its own, which has only loopback."""

import json
import os
import subprocess
import sys

import pytest

from helpers import COMMAND, ROOT, SMALL, cli_json, contents, corpus, quiet_ray, write

pytestmark = pytest.mark.heavy

STUCK = """
import os, pathlib, time
import codemill

class Stuck(codemill.DocumentStage):
    needs: str = "/"

    def local_paths(self):
        return [self.needs]

    def process(self, doc):
        if marker := os.environ.get("DOOMED"):
            pathlib.Path(marker).touch()
            time.sleep(600)
"""
STAGES = [
    {"ingest": {"partition_size": "6k"}},
    "filter",
    "dedup",
    "stuck:Stuck",
    "tag",
    "indent",
    {"train": SMALL},
    "encode",
    "shard",
]
FILES = {f"repos/{name}": text for name, text in corpus(6, 30).items()} | {
    "stuck.py": STUCK,
    "r.yaml": json.dumps({"sources": ["repos/*"], "stages": STAGES, "output": "out"}),
    "older/tokenizers-0.1.dist-info/METADATA": "Metadata-Version: 2.1\nName: tokenizers\nVersion: 0.1\n",
    "elsewhere/empty": "",
}


PINNED = f"""
import pathlib, sys
sys.path += {[str(ROOT / "tests")]}
from builds import IN_PARTS, build, identity, lay_out

name, sources = "every stage, trained", lay_out(pathlib.Path.cwd())
built = build(name, sources, "out", overrides=IN_PARTS, executor="ray", workers=2)
assert identity(built) == identity(build(name, sources, "plain"))
"""


def isolated(folder, *command):
    unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    loopback = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    done = subprocess.run(
        [*unshare, *loopback, *map(str, command)],
        cwd=folder,
        env=os.environ | quiet_ray(folder / "home"),
        capture_output=True,
        text=True,
        timeout=500,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = write(tmp_path_factory.mktemp("ray"), FILES)
    return folder, contents(
        cli_json("run", "r.yaml", "-o", "pool", cwd=folder, process=True)["path"]
    )


@pytest.fixture(scope="module")
def results(job):
    isolated(job[0], sys.executable, ROOT / "tests/runner/ray_job.py", job[0])
    return json.loads((job[0] / "results.json").read_text())


def test_a_cluster_that_loses_a_node_gives_the_version_of_the_local_pool(job, results):
    output, errors = results["killed"]
    assert (job[0] / "reached").exists() and output, errors
    assert contents(json.loads(output)["path"]) == job[1]


@pytest.mark.parametrize(
    ("case", "message"),
    [("blind", "r.yaml is not visible there"), ("older", "tokenizers is 0.1 there")],
)
def test_a_node_that_differs_is_refused_before_any_work(results, case, message):
    assert message in results[case][1]
    assert "ingest:" not in results[case][1]


def test_without_an_address_it_starts_a_cluster_of_its_own(job):
    output = isolated(job[0], *COMMAND, "run", "r.yaml", "-o", "own", "--executor", "ray", "--json")
    assert contents(json.loads(output)["path"]) == job[1]


def test_it_gives_a_version_that_the_first_release_gave(tmp_path):
    isolated(tmp_path, sys.executable, "-c", PINNED)
