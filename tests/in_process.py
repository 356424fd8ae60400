"""Runs the command's real `main` in this process, which spares a test a second of imports."""

import gc
import io
import logging
import os
import signal
import subprocess
import sys
import warnings
from contextlib import ExitStack, chdir, contextmanager, redirect_stderr, redirect_stdout
from unittest import mock

from codemill.cli import main


@contextmanager
def _own_imports():
    """Forget the modules beside a recipe afterwards, since the next test may use their names."""
    path, modules = list(sys.path), set(sys.modules)
    try:
        yield
    finally:
        added = tuple(folder + os.sep for folder in sys.path if folder not in path)
        for name in sys.modules.keys() - modules:
            if (getattr(sys.modules[name], "__file__", None) or "").startswith(added):
                del sys.modules[name]
        sys.path[:] = path


@contextmanager
def _own_settings():
    """Put back all that `main` sets for its process, and show warnings as Python would."""
    with ExitStack() as stack:
        stack.callback(gc.set_threshold, *gc.get_threshold())
        stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        for logger in map(logging.getLogger, ["codemill", "codemill_stages"]):
            stack.callback(logger.setLevel, logger.level)
            stack.enter_context(mock.patch.object(logger, "handlers", []))
        stack.enter_context(mock.patch.dict(os.environ))
        stack.enter_context(mock.patch.object(warnings, "formatwarning", warnings.formatwarning))
        stack.enter_context(warnings.catch_warnings())
        warnings.showwarning = lambda *said: sys.stderr.write(warnings.formatwarning(*said[:4]))
        yield


def run_main(arguments, cwd=None):
    """Return what `subprocess.run` would. What would show a traceback is raised."""
    command, code = ["codemill", *arguments], 0
    streams = [io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2)]
    with (
        chdir(cwd or "."),
        mock.patch.object(sys, "argv", command),
        redirect_stdout(streams[0]),
        redirect_stderr(streams[1]),
        _own_imports(),
        _own_settings(),
    ):
        try:
            main()
        except SystemExit as leaving:
            code = leaving.code or 0
    output, errors = (stream.buffer.getvalue().decode() for stream in streams)
    return subprocess.CompletedProcess(command, code, output, errors)
