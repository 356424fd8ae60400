"""Running git on a repository that nobody vouches for.

Only plumbing runs, and none that reads the content of a work tree. Hooks and the file monitor are
off, so nothing that a repository brings along is ever executed.
"""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from codemill import BrokenSourceError, UsageError
from codemill.errors import StoreError
from codemill.toolkit import PassingError, retrying

_INHERITED = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_COMMON_DIR",
    "GIT_NAMESPACE",
    "GIT_INDEX_FILE",
)
_SETTINGS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "GIT_HTTP_LOW_SPEED_LIMIT": "1",  # give up on a server that is silent for a minute
    "GIT_HTTP_LOW_SPEED_TIME": "60",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_NO_LAZY_FETCH": "1",
    "LC_ALL": "C",
}
_NO_PROGRAMS = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=")
# Otherwise a fetch leaves a process behind, which goes on changing the store.
_NO_MAINTENANCE = ("-c", "maintenance.auto=false", "-c", "gc.auto=0")
#: Seconds between attempts at a command that talks to a server.
PAUSES = (1, 4, 16, 32)
_PASSING = re.compile(
    r"(?:error:|HTTP) (?:408|429|5\d\d)|RPC failed; curl|early EOF|unexpected disconnect"
    r"|reset by peer|timed out|too slow|Empty reply|transfer closed|bytes missing"
)
#: A server's word that it has no such repository or commit. GitHub says so by asking for a name.
_ABSENT = re.compile(
    r"repository (?:'.*' )?not found|project .* could not be found|repository not exported"
    r"|does not appear to be a git repository|could not read Username|error: (?:404|410|451)"
    r"|DMCA takedown|not our ref|couldn't find remote ref|unadvertised object|support shallow",
    re.I,
)
_INDEXED = re.compile(rb"(.) \d+ (\w+) \d\t([^\0]*)\0((?:  .*\n)*)")


def start(store: str | Path, *arguments: str, network: bool = False) -> subprocess.Popen[bytes]:
    protocols = {"GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh" if network else "none"}
    environment = {name: value for name, value in os.environ.items() if name not in _INHERITED}
    try:
        return subprocess.Popen(
            ["git", f"--git-dir={store}", *_NO_PROGRAMS, *_NO_MAINTENANCE, *arguments],
            bufsize=1 << 16,  # what a pipe holds
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=environment | _SETTINGS | protocols,
            start_new_session=True,  # with no terminal, ssh cannot ask for anything either
        )
    except FileNotFoundError:
        raise UsageError("reading a git repository needs git. Install it.") from None


def output(
    store: str | Path, *arguments: str, network: bool = False, given: bytes = b"", limit: int = 0
) -> bytes:
    """Return what a command prints. With a `limit`, it is stopped one byte past that."""
    with start(store, *arguments, network=network) as process:
        try:
            head = process.stdout.read(limit + 1) if limit and process.stdout else b""
            if len(head) > limit:
                return head
            printed, errors = process.communicate(given)
        finally:
            process.kill()
    _check(process, errors, network)
    return head + printed


def records(store: str, end: bytes, *arguments: str, given: bytes = b"") -> Iterator[bytes]:
    """What a command prints, cut after each `end`, as it comes. It must read all `given` first."""
    with start(store, *arguments) as process:
        assert process.stdin and process.stdout and process.stderr
        try:
            with suppress(BrokenPipeError), process.stdin:
                process.stdin.write(given)
            rest = b""
            while block := process.stdout.read(1 << 18):
                *whole, rest = (rest + block).split(end)
                yield from whole
            errors = process.stderr.read()
            process.wait()
        finally:
            process.kill()
    _check(process, errors, network=False)


def _check(process: subprocess.Popen[bytes], errors: bytes, network: bool) -> None:
    if process.returncode:
        lines = errors.decode(errors="replace").strip().splitlines()
        said = " ".join(lines[-8:] if network else lines[:2]).removeprefix("fatal: ")
        is_in_doubt = network and (_PASSING.search(said) or not _ABSENT.search(said))
        raise StoreError(said) if is_in_doubt else BrokenSourceError(said)


def ask_server(store: Path, *arguments: str) -> bytes:
    """Run a command that talks to a server, and run it again after a fault that may pass.

    It raises `BrokenSourceError` only if the server says that it lacks what was asked for.
    """

    def attempt() -> bytes:
        try:
            return output(store, *arguments, network=True)
        except StoreError as error:
            raise PassingError(error) if _PASSING.search(str(error)) else error from None

    return retrying(attempt, PAUSES)


def hash_of(object_id: str) -> str:
    return "sha256" if len(object_id) == 64 else "sha1"


class Indexed(NamedTuple):
    """A file in the index of a checkout."""

    blob: str
    #: Whether a sparse checkout leaves it out.
    sparse: bool
    #: The times and size that it had when git last looked, as git prints them.
    stamps: bytes

    def vouches_for(self, facts: os.stat_result) -> bool:
        """Whether it is plain, without reading the file, that nothing has touched it since."""
        changed, modified = divmod(facts.st_ctime_ns, 10**9), divmod(facts.st_mtime_ns, 10**9)
        times = b"  ctime: %d:%d\n  mtime: %d:%d\n" % (*changed, *modified)
        return times in self.stamps and b"size: %d\t" % facts.st_size in self.stamps


def index(store: str, top: str) -> dict[str, Indexed]:
    """The tracked files of a checkout, by path."""
    place = ("-C", top, f"--work-tree={top}")
    listing = output(store, *place, "ls-files", "-z", "-t", "--stage", "--debug")
    return {
        os.fsdecode(path): Indexed(blob.decode(), tag == b"S", stamps)
        for tag, blob, path, stamps in _INDEXED.findall(listing)
    }
