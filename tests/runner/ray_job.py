"""Runs inside a network namespace, for test_ray.py: a cluster, and commands against it."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from ray.cluster_utils import Cluster

folder, results = Path(sys.argv[1]), {}
os.chdir(folder / "elsewhere")  # what the nodes have as their working folder
cluster = Cluster(
    initialize_head=True,
    head_node_args={"num_cpus": 0, "node_ip_address": "127.0.0.1", "include_dashboard": False},
)


def add_node(**variables):
    before = dict(os.environ)
    os.environ.update(variables)
    node = cluster.add_node(num_cpus=1, node_ip_address="127.0.0.1")
    os.environ.clear()
    os.environ.update(before)
    return node


def start(*arguments):
    command = [sys.executable, "-m", "codemill", "run", "r.yaml", "--json", "--executor", "ray"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [*command, "--ray-address", cluster.address, *arguments], cwd=folder, **pipes
    )


try:
    # It is alone until it has a task to lose: Ray is free to give a second node nothing.
    doomed = add_node(DOOMED=str(folder / "reached"))
    run = start()
    while not (folder / "reached").exists() and run.poll() is None:
        time.sleep(0.1)
    add_node()
    cluster.remove_node(doomed, allow_graceful=False)
    results["killed"] = run.communicate()
    results["blind"] = start("--set", "stuck.needs=/proc/self/cwd/r.yaml").communicate()
    add_node(PYTHONPATH=str(folder / "older"))
    results["older"] = start().communicate()
finally:
    cluster.shutdown()
(folder / "results.json").write_text(json.dumps(results))
