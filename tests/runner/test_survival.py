"""Faults, through the real command. After each, the next run must reach the clean version."""

import json
import os
import random
import resource
import signal
import subprocess
import sys
import time

import pytest

import codemill
from codemill._util.process import WORKER_ENVIRONMENT
from helpers import COMMAND, SMALL, cli, cli_json, contents, corpus, write

# Does to the run whatever the environment says, when it meets one document.
SABOTEUR = """
import ctypes, os, pathlib, signal, time
import codemill

class Saboteur(codemill.DocumentStage):
    def process(self, doc):
        if (doc.repo, doc.path) == ("r1", "f4.go") and (fault := os.environ.get("FAULT")):
            pathlib.Path("worker").write_text(str(os.getpid()))
            pathlib.Path("reached").touch()
            if fault == "die":
                if not os.fork():  # a child that outlives it
                    time.sleep(600)
                os.kill(os.getpid(), signal.SIGKILL)
            while fault == "wait" and not os.path.exists("go on"):
                time.sleep(0.05)
            if fault == "hold":
                ctypes.PyDLL(None).sleep(600)  # and no other thread of Python's can run
            if fault == "raise":
                raise KeyError("oh")
"""
STAGES = [
    {"ingest": {"partition_size": "6k"}},
    "filter",
    "dedup",
    "saboteur:Saboteur",
    "tag",
    "indent",
    {"train": SMALL},
    "encode",
    {"shard": {"max_tokens": 3000}},
]
FILES = {f"repos/{name}": text for name, text in corpus(4, 20).items()}
FILES |= {
    "saboteur.py": SABOTEUR,
    "r.yaml": json.dumps({"sources": ["repos/*"], "stages": STAGES, "output": "out"}),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = write(tmp_path_factory.mktemp("clean"), FILES)
    return contents(cli_json("run", "r.yaml", cwd=folder)["path"])


@pytest.fixture
def job(tmp_path):
    return write(tmp_path, FILES)


def start(folder, *arguments, fault=""):
    command = [*COMMAND, "run", "r.yaml", "--workers", "2", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A test runner in the background may have been told to ignore Ctrl-C, and would pass that on.
    heed = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    return subprocess.Popen(
        command, cwd=folder, env=os.environ | {"FAULT": fault}, preexec_fn=heed, **pipes
    )


def wait_for(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("it never happened")


def workers_of(parent):
    listing = subprocess.run(
        ["ps", "-A", "-ww", "-o", "pid=,ppid=,args="], capture_output=True, text=True
    ).stdout
    ours = [it.split() for it in listing.splitlines() if "codemill.runner.executors.worker" in it]
    launchers = [pid for pid, above, *_ in ours if int(above) == parent]
    return [int(pid) for pid, above, *_ in ours if above in launchers]


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return state.strip()[:1] not in (b"", b"Z")


def finishes_clean(folder, clean):
    """Return how many tasks came from the cache."""
    result = cli_json("run", "r.yaml", "--workers", 0, cwd=folder)
    assert contents(result["path"]) == clean
    assert not list((folder / "out").glob(".codemill-tmp-*"))
    return sum(stage["tasks_cached"] for stage in result["stages"])


@pytest.mark.parametrize("seed", range(3))
def test_killed_runs_resume_to_the_same_version(job, clean, seed):
    """Each run is killed a little after a random stage ends, and the next takes up what it left."""
    chance = random.Random(seed)
    for lines in sorted(chance.choices(range(len(STAGES)), k=5)):
        with start(job) as run:
            for _ in range(lines):
                run.stderr.readline()
            time.sleep(chance.uniform(0, 0.12 if lines else 1.2))
            for victim in [run.pid] if chance.random() < 0.6 else workers_of(run.pid)[:1]:
                subprocess.run(["kill", "-9", str(victim)], capture_output=True)
            assert (
                "Traceback" not in run.communicate()[1]
            )  # and its workers have let go of the pipe
        for version in (job / "out").glob("[0-9a-f]*"):
            assert contents(version) == clean
    assert finishes_clean(job, clean) > 0


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("die", "in stage 'saboteur', a worker process died (SIGKILL) on r1/f4.go. Finished work"),
        ("raise", "stage 'saboteur' failed on r1/f4.go: KeyError: 'oh'"),
    ],
)
def test_a_worker_that_dies_or_raises(job, clean, fault, message):
    assert (
        message in cli("run", "r.yaml", cwd=job, code=1, env=os.environ | {"FAULT": fault}).stderr
    )
    assert finishes_clean(job, clean) > 0


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_leaves_no_orphans(job, clean, blow):
    with start(job, fault="hold") as run:
        wait_for((job / "reached").exists)
        workers = workers_of(run.pid)
        assert len(workers) == 2
        run.send_signal(blow)
        _, errors = run.communicate(timeout=60)  # the stage itself would wait for ever
    assert "Traceback" not in errors
    assert blow == signal.SIGKILL or (run.returncode == 130 and "run the same command" in errors)
    wait_for(lambda: not any(map(is_alive, workers)))
    assert finishes_clean(job, clean) > 0


@pytest.mark.parametrize("limit", [3_000, 15_000])
def test_a_disk_that_takes_no_more(job, clean, limit):
    """A limit on the size of files fails a write just as a full disk does."""
    earlier = cli_json("run", "r.yaml", "--set", "ingest.include=f1*", "--workers", 0, cwd=job)[
        "path"
    ]
    full = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))  # noqa: E731
    assert "no space left" in cli("run", "r.yaml", cwd=job, code=1, preexec_fn=full).stderr
    assert str((latest := codemill.open_dataset(job / "out")).path) == earlier
    assert codemill.verify(latest) == []
    finishes_clean(job, clean)


@pytest.mark.parametrize("damage", ["truncate", "flip", "delete"])
def test_damaged_cache_files_are_made_again(job, clean, damage):
    version = cli_json("run", "r.yaml", "--workers", 0, cwd=job)["path"]
    os.rename(version, job / "aside")
    chance = random.Random(0)
    entries = sorted((job / ".out.codemill/entries").glob("??/*"))
    for path in chance.sample(entries, len(entries) // 2):
        data = bytearray(path.read_bytes())
        at = chance.randrange(len(data))
        data[at] ^= 1
        path.unlink() if damage == "delete" else path.write_bytes(
            data[:at] if damage == "truncate" else data
        )
    assert finishes_clean(job, clean) > 0


def test_a_source_that_changes_after_it_was_read(job, clean):
    with start(job, "--json", fault="wait") as run:
        wait_for((job / "reached").exists)
        write(job, {"repos/r3/f0.py": "changed = True\n", "go on": ""})
        assert contents(json.loads(run.communicate()[0])["path"]) == clean
    warm, cold = (
        cli_json("run", "r.yaml", "-o", it, "--workers", 0, cwd=job) for it in ("out", "cold")
    )
    assert contents(warm["path"]) == contents(cold["path"]) != clean


@pytest.mark.parametrize("source", ["big.jsonl", "folder"])
def test_a_source_that_changes_while_it_is_read(tmp_path, source):
    """Python's audit hook makes the change at the very moment that the command opens the file."""
    hook = (
        "import os, sys\n"
        "def meddle(event, arguments):\n"
        "    if event == 'open' and str(arguments[0]).endswith(('big.jsonl', '/a.py')):\n"
        "        os.system('echo >> big.jsonl; rm -f folder/b.py')\n"
        "sys.addaudithook(meddle)\n"
    )
    write(
        tmp_path,
        {
            "site/sitecustomize.py": hook,
            "big.jsonl": '{"text": "word"}',
            "folder/a.py": "word",
            "folder/b.py": "b",
        },
    )
    arguments = ["build", source, "-o", "out", "--workers", 0]
    done = cli(*arguments, cwd=tmp_path, code=1, env=os.environ | {"PYTHONPATH": "site"})
    assert "changed while it was being read. Run again" in done.stderr
    assert cli_json(*arguments, cwd=tmp_path)["documents"] == 1


def test_two_runs_into_one_folder_take_turns(job, clean):
    with start(job, "--json", fault="wait") as first:
        wait_for((job / "reached").exists)
        with start(job, "--json") as second:
            assert "Waiting for it" in second.stderr.readline()
            (job / "go on").touch()
            results = [json.loads(run.communicate()[0]) for run in (first, second)]
    assert [contents(it["path"]) for it in results] == [clean, clean]
    assert not any(stage["tasks_run"] for stage in results[1]["stages"])


def test_what_python_prints_as_it_starts_does_not_reach_the_tasks(mill, monkeypatch):
    write(mill.folder, {"site/sitecustomize.py": "print('Welcome', flush=True)"})
    monkeypatch.syspath_prepend(mill.folder / "site")
    assert len(mill.repo({"a.py": "x"}, workers=1)) == 1


def test_a_run_ends_cleanly_if_the_launcher_is_killed(job, clean):
    with start(job, fault="hold") as run:
        wait_for((job / "reached").exists)
        workers = workers_of(run.pid)
        launcher = subprocess.check_output(["ps", "-o", "ppid=", "-p", str(workers[0])])
        os.kill(int(launcher), signal.SIGKILL)
        run.send_signal(signal.SIGTERM)
        assert "Traceback" not in run.communicate(timeout=60)[1]
    wait_for(lambda: not any(map(is_alive, workers)))


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere it imports nothing")
def test_the_launcher_has_no_thread_that_a_fork_would_lose():
    script = (
        "import glob; from codemill.runner.executors import worker\n"
        "worker._import_what_workers_need()\n"
        "print(*(open(it).read() for it in glob.glob('/proc/self/task/*/comm')))"
    )
    names = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | WORKER_ENVIRONMENT, text=True
    ).split()
    assert len([it for it in names if it != "jemalloc_bg_thd"]) == 1  # jemalloc handles forks
