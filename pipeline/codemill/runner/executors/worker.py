"""A worker of `ProcessPool`: it takes tasks from a socket, and sends their outcomes back."""

import os
import pickle
import socket
import sys
from importlib import import_module

import cloudpickle

from codemill._util.process import collect_rarely


def main(descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    # A child that held the socket would hide this process's death from the pool.
    os.register_at_fork(after_in_child=lambda: os.dup2(os.open(os.devnull, os.O_RDWR), descriptor))
    channel = socket.socket(fileno=descriptor).makefile("rwb")
    sys.stdout = sys.stderr  # which is not buffered, and a worker ends by being killed
    collect_rarely()
    import_module("codemill.runner.tasks")  # now, while the parent is still busy

    try:
        while True:
            sys.path[:], task = pickle.load(channel)
            outcome: tuple[object, Exception | None]
            try:
                outcome = pickle.loads(task)(), None
            except Exception as error:
                outcome = None, error
            cloudpickle.dump(outcome, channel)
            channel.flush()
    except (EOFError, ConnectionError, pickle.UnpicklingError):  # the parent is gone
        os._exit(0)


if __name__ == "__main__":
    main(int(sys.argv[1]))
