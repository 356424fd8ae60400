"""A stage that does to a run whatever `FAULT` says, when it meets one document."""

import ctypes
import os
import signal
import time
from pathlib import Path

import codemill


class Saboteur(codemill.DocumentStage):
    def process(self, doc):
        if (doc.repo, doc.path) != ("r1", "f4.go") or not (fault := os.environ.get("FAULT")):
            return
        Path("reached").touch()
        if fault == "die":
            if not os.fork():  # a child that outlives it
                time.sleep(600)
            os.kill(os.getpid(), signal.SIGKILL)
        while fault == "wait" and not os.path.exists("go on"):
            time.sleep(0.02)
        if fault == "hold":
            ctypes.PyDLL(None).sleep(600)  # and no other thread of Python's can run
        if fault == "edit":
            Path("repos/r2/f0.py").write_text("changed = True\n")
        if fault == "raise":
            raise KeyError("oh")
