"""The main process's end of the launcher in `worker.py`. It is quick to import."""

import os
import socket
import struct
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from codemill._util.process import WORKER_ENVIRONMENT

#: Every request and answer: a process id or an exit code.
NUMBER = struct.Struct("<i")

_spares: list["Launcher"] = []


class Launcher:
    def __init__(self) -> None:
        self._control, theirs = socket.socketpair()
        self._lock, self._used = threading.Lock(), False
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.worker", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=2,  # stdout is for the result
                pass_fds=[theirs.fileno()],
                env=os.environ | WORKER_ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(sys.path)},
                start_new_session=True,  # Ctrl-C is for the main process, which then stops them
            )

    def start(self, channel: socket.socket) -> int:
        """Start a worker that serves this socket, and return its process id."""
        self._used = True
        return self._ask(0, channel.fileno())

    def end(self, worker: int) -> int:
        """Kill it unless it is dead, and return its exit code."""
        return self._ask(worker)

    def _ask(self, number: int, *descriptors: int) -> int:
        with self._lock:
            socket.send_fds(self._control, [NUMBER.pack(number)], descriptors)
            answer = self._control.recv(NUMBER.size, socket.MSG_WAITALL)
        if not answer:
            raise ConnectionError
        return int(NUMBER.unpack(answer)[0])

    def close(self) -> None:
        """Return once it and its workers are gone."""
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)
        if not self._used:  # it may still be importing
            self._process.kill()
        self._process.wait()
        self._control.close()


def launcher() -> Launcher:
    return _spares.pop() if _spares else Launcher()


@contextmanager
def head_start() -> Iterator[None]:
    """Let a launcher do its imports while this process does its own."""
    _spares.append(Launcher())
    try:
        yield
    finally:
        while _spares:
            _spares.pop().close()
