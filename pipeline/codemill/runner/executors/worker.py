"""A worker of `ProcessPool`: tasks come in on stdin and their outcomes leave on stdout."""

import os
import pickle
import sys
import threading
import time
from importlib import import_module

import cloudpickle

from codemill._util.process import collect_rarely


def _die_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.1)
    os._exit(1)


def main(parent: int) -> None:
    tasks, outcomes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what a stage prints goes to stderr
    sys.stdout = sys.stderr
    threading.Thread(target=_die_with, args=(parent,), daemon=True).start()
    collect_rarely()
    import_module("codemill.runner.tasks")  # now, while the parent is still busy

    try:
        while True:
            sys.path[:], task = pickle.load(tasks)
            outcome: tuple[object, Exception | None]
            try:
                outcome = pickle.loads(task)(), None
            except Exception as error:
                outcome = None, error
            cloudpickle.dump(outcome, outcomes)
            outcomes.flush()
    except (EOFError, BrokenPipeError, pickle.UnpicklingError):  # the parent is gone
        os._exit(0)


if __name__ == "__main__":
    main(int(sys.argv[1]))
