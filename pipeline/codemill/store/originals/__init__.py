"""The files and folders that sources name, on a disk or in a bucket, behind one interface."""

from codemill.store.originals.base import Original, read_all
from codemill.store.originals.on_disk import OnDisk
from codemill.store.originals.patterns import all_originals, beside, originals

__all__ = ["OnDisk", "Original", "all_originals", "beside", "originals", "read_all"]
