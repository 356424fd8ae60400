"""Runs inside a network namespace, for test_bucket_cluster.py: a store, two nodes and a build.

The head and each node have a /mnt of their own, where all their temporary files and caches go, and
see the test's folder, with the recipe and a git remote, read-only.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from proxy import TIMEOUT, every, proxying

import seaweed
from codemill.store.paths import store_path

folder = Path(sys.argv[1])
OUT, CACHE, ADDRESS = "s3://corpus/out", "s3://corpus/cache", "127.0.0.1:6379"
RAY = [sys.executable, "-m", "ray.scripts.scripts", "start", "--disable-usage-stats"]
RAY += ["--object-store-memory=100000000"]
PRIVATE = dict.fromkeys(["TMPDIR", "RAY_TMPDIR", "CODEMILL_HOME"], "/mnt")
MOUNTS = """set -e; mount -t tmpfs none /mnt; mount -t tmpfs none /dev/shm
mount -o bind,ro "$0" "$0"; cd "$0"; exec "$@" """


def machine(stack, role, environment):
    """Killing the process that this returns kills all that has been started there."""
    unshare = ["unshare", "--mount", "--pid", "--mount-proc", "--kill-child"]
    command = [sys.executable, __file__, folder, role]
    process = subprocess.Popen(
        [*unshare, "sh", "-c", MOUNTS, folder, *command],
        env=environment | PRIVATE,
        stdout=subprocess.PIPE,
    )
    stack.callback(process.kill)
    assert process.stdout.readline() == b"up\n"
    return process


def head():
    """The command runs here, with no core for tasks."""
    quiet = {"stdout": subprocess.DEVNULL, "check": True}
    options = ["--num-cpus=0", "--include-dashboard=false", "--node-ip-address=127.0.0.1"]
    subprocess.run([*RAY, "--head", *options], **quiet)
    import ray

    ray.init(ADDRESS, log_to_driver=False)
    print("up", flush=True)
    while ray.cluster_resources().get("CPU", 0) < 2:
        time.sleep(0.2)
    ray.shutdown()
    build = ["run", "remote.yaml", "-o", OUT, "--cache-dir", CACHE, "--ray-address", ADDRESS]
    sys.exit(subprocess.run([sys.executable, "-m", "codemill", *build], stdout=2).returncode)


def node():
    """As Ray's own tests start one: `ray start` would first look for a route to the outside."""
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    ports = dict.fromkeys(["node_manager_port", "min_worker_port", "max_worker_port"], 0)
    ports["dashboard_agent_listen_port"] = None
    where = {"gcs_address": ADDRESS, "node_ip_address": seaweed.HOST, "temp_dir": "/mnt/ray"}
    Node(RayParams(num_cpus=1, object_store_memory=10**8, **ports, **where), head=False)
    print("up", flush=True)
    signal.pause()


def main():
    with ExitStack() as stack:
        server = stack.enter_context(seaweed.serving(folder.parent / "store"))
        proxy = stack.enter_context(proxying(server))
        proxy.rule = every(37)
        os.environ.update(direct := server.environ())
        for name in os.environ.keys() - direct.keys():
            del os.environ[name]
        seaweed.upload(folder.parent / "data", seaweed.SOURCES)
        shutil.rmtree(folder.parent / "data")
        faulty = proxy.environ() | {"CODEMILL_STORE_TIMEOUT": TIMEOUT}
        run = machine(stack, "head", faulty)
        nodes = [machine(stack, "node", faulty | it) for it in ({"DOOMED": "yes"}, {})]
        while not (reached := store_path("s3://corpus/reached").is_file()) and run.poll() is None:
            assert all(it.poll() is None for it in nodes)
            time.sleep(0.3)
        nodes[0].kill()
        assert run.wait() == 0
        version = store_path(OUT) / store_path(f"{OUT}/latest").read().decode().strip()
        for name in version.walk():
            (copy := folder.parent / "copy" / name).parent.mkdir(parents=True, exist_ok=True)
            (version / name).download(copy)
        faults = Counter(it for *_, it in proxy.seen if it)
        print(json.dumps({"killed": reached, "faults": faults, "latest": version.name}))


{"head": head, "node": node}.get(sys.argv[-1], main)()
