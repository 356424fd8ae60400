"""The back end for the files of a dataset on the Hugging Face Hub, which are only ever read.

Requests go through the session of `huggingface_hub`, for its token, endpoint and proxies. Its own
calls are not used, since some never try again and others wait for ever on a silent server.
"""

import logging
from functools import lru_cache
from typing import Any, NoReturn
from urllib.parse import quote

from codemill._util.retries import PassingError, retrying
from codemill._util.servers import is_passing, seconds_asked
from codemill.errors import StoreError
from codemill.store.paths import client
from codemill.store.paths.base import Stat, StorePath
from codemill.store.paths.client import RefusedError
from codemill.store.paths.settings import longest_silence
from codemill.urls import HUB_DATASETS

log = logging.getLogger(__name__)

_LONGEST_WAIT = 600  # seconds; the Hub counts requests over five minutes


class HubPath(StorePath):
    """A file from `hub_listing`. Its tag is its git hash, and its generation the commit to read.

    The location has no commit in it, so a file keeps its cache key until its content changes.
    """

    on_disk, cheap_read = False, 2**17

    def stat(self) -> Stat | None:
        return self.seen

    def read_range(self, start: int, size: int | None) -> tuple[bytes, int]:
        assert self.seen
        left = self.seen.size - start
        if (size := left if size is None else min(size, left)) <= 0:
            return b"", self.seen.size
        try:
            data = self._get(start, size)
        except RefusedError:  # a signed address expires
            _address.cache_clear()
            data = self._get(start, size)
        if len(data) != size:
            raise StoreError(
                f"asked for {size:,} bytes of {self}, the Hub sent {len(data):,}. Check that any "
                "proxy or mirror passes on requests for ranges, and run again."
            )
        return data, self.seen.size

    def _get(self, start: int, size: int) -> bytes:
        assert self.seen
        url, headers = _address(self.location, self.seen.generation)
        wanted = {"range": f"bytes={start}-{start + size - 1}"}
        return bytes(_request(self.location, "GET", url, headers | wanted).content)

    def _unsupported(self, *arguments: Any, **options: Any) -> NoReturn:
        raise NotImplementedError(f"{self} is a file that can only be read")

    children = has = walk = download = write = put = delete = locked = publish = _unsupported


def hub_listing(dataset: str, rev: str | None) -> tuple[str, dict[str, HubPath]]:
    """Find the commit that `rev` means, and list the dataset's files at it, by their paths."""
    from huggingface_hub import constants

    api, headers = f"{constants.ENDPOINT}/api/datasets", _headers()
    revision = f"/revision/{quote(rev, safe='')}" if rev else ""
    url = f"{api}/{quote(dataset.removeprefix(HUB_DATASETS))}{revision}"
    described = _request(dataset, "GET", url, headers, patient=False).json()
    name, commit, files = described["id"], described["sha"], {}
    url = f"{api}/{name}/tree/{commit}?recursive=true"
    while url:
        page = _request(dataset, "GET", url, headers)
        for entry in page.json():
            if entry["type"] == "file":
                seen = Stat(entry["size"], entry["oid"], generation=commit)
                files[entry["path"]] = HubPath(f"{HUB_DATASETS}{name}/{entry['path']}", seen)
        url = page.links.get("next", {}).get("url")
    return commit, files


@lru_cache(256)
def _address(location: str, commit: str) -> tuple[str, dict[str, str]]:
    """Find the URL that serves a file, and its headers. Another host's have no token in them.

    The Hub limits how often it is asked, so the ranges of a file go straight to where it points.
    """
    from huggingface_hub import constants

    owner, name, path = location.removeprefix(HUB_DATASETS).split("/", 2)
    url = f"{constants.ENDPOINT}/datasets/{owner}/{name}/resolve/{commit}/{quote(path)}"
    reply = _request(location, "HEAD", url, _headers())
    request = reply.next_request or reply.request
    return str(request.url), dict(request.headers)


def _headers() -> dict[str, str]:
    from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

    return build_hf_headers() | {"accept-encoding": "identity"}  # so that ranges are of the file


def _request(
    subject: str, method: str, url: str, headers: dict[str, str], *, patient: bool = True
) -> Any:
    """Make a request, and repeat it after a fault that may pass. Only a GET follows redirects.

    Unless it is `patient`, it waits only for a Hub that has answered. No message has the URL,
    which may be signed.
    """
    from huggingface_hub import get_session

    timeout = longest_silence().total_seconds()

    def attempt() -> Any:
        try:
            reply = get_session().request(
                method, url, headers=headers, timeout=timeout, follow_redirects=method == "GET"
            )
        except Exception as error:  # the client's classes differ between releases of the library
            problem = f"no answer from the Hub for {subject} ({type(error).__name__})"
            fix, asked, may_pass = "Check the network, HF_ENDPOINT and HF_HUB_OFFLINE", 0, patient
        else:
            if (status := reply.status_code) < 400:
                return reply
            said = f"{status} {reply.headers.get('x-error-code', '')}".strip()
            if not is_passing(status):
                raise RefusedError(
                    f"the Hub refused {subject} ({said}). Check its name and `rev`. A private or "
                    "gated dataset needs `hf auth login` or HF_TOKEN, and its terms accepted."
                )
            problem, fix = f"the Hub keeps failing on {subject} ({said})", "Try again later"
            asked = seconds_asked(reply.headers) if status in (429, 503) else 0
            may_pass = asked <= _LONGEST_WAIT
        failure = StoreError(f"{problem}. {fix}.")
        if may_pass and asked:
            log.warning("The Hub asks for a pause of %d s before more of %s.", asked, subject)
        raise PassingError(failure, asked) if may_pass else failure

    return retrying(attempt, client.PAUSES)
