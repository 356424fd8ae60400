"""Locks in a store, which has none: objects that their holders keep fresh.

Each party writes its own lease and only then lists the others, so of two that come at once, at
least one sees the other. Ages are by the store's clock.
"""

import logging
import os
import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count

from codemill.store.bucket.client import StoreError
from codemill.store.bucket.path import BucketPath

log = logging.getLogger(__name__)

#: Seconds after which a lease is a killed process's. That outlasts a renewal's retries.
LIFETIME = 180.0

_LEASES = ".codemill-leases"
_RENEWAL = 20.0


@contextmanager
def leased(folder: BucketPath, group: str = "", *, wait: bool = True) -> Iterator[BucketPath]:
    """Be alone in a folder, but for others of the same `group`.

    The lease that it gives is there for as long as nobody has taken over. Unless it may `wait`, it
    raises `BlockingIOError` where it would have to.
    """
    group = group or os.urandom(8).hex()
    lease = folder / _LEASES / f"{group}-{os.urandom(8).hex()}"
    over = threading.Event()
    renewing = threading.Thread(target=_renew, args=(lease, over), daemon=True)
    renewing.start()
    try:
        for attempt in count():
            lease.write_bytes(b"")
            if all(it.rpartition("-")[0] == group for it in _others(lease)):
                break
            lease.unlink()
            if not wait:
                raise BlockingIOError(folder)
            if not attempt:
                log.warning(
                    "Another codemill is using %s, or was killed there within %d minutes. Waiting "
                    "for it; Ctrl-C gives up.", folder, LIFETIME // 60
                )  # fmt: skip
            time.sleep(random.uniform(0.5, 2))
        yield lease
    finally:
        over.set()
        renewing.join()
        with suppress(StoreError):
            lease.unlink()


def _others(lease: BucketPath) -> list[str]:
    """Those that are alive. The rest are deleted, which tells a holder that was only asleep."""
    times = {it.name: it.modified for it in lease.parent.walk()}
    if (now := times.pop(lease.name, None)) is None:
        raise StoreError(f"the store does not list {lease}, which it has just taken. Run again.")
    if dead := [name for name, modified in times.items() if now - modified > LIFETIME]:
        lease.parent.delete(dead)
    return [name for name in times if name not in dead]


def _renew(lease: BucketPath, over: threading.Event) -> None:
    while not over.wait(_RENEWAL):
        with suppress(StoreError):
            if seen := lease.info():
                lease.write_if(os.urandom(8), seen)
