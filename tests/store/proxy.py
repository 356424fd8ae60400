"""Stands between a client and the test server on loopback: it counts requests, and spoils some."""

import threading
import time
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from seaweed import HOST, Server

#: Throttling; silence; a connection cut before the request, after it, and within the answer.
FAULTS = ("503", "stall", "drop", "lose answer", "cut")
#: Seconds that a stall lasts, and after which a client should give up.
STALL, TIMEOUT = 3, "2"


def every(nth, faults=FAULTS):
    """A rule that spoils one request in `nth`, with each kind of fault in turn."""
    numbers = count(1)

    def rule(method, path):
        turn, rest = divmod(next(numbers), nth)
        return None if rest else faults[turn % len(faults)]

    return rule


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def relay(self):
        proxy = self.server
        body = self.rfile.read(size := int(self.headers.get("Content-Length", 0)))
        fault = proxy.rule(self.command, self.path)
        proxy.seen.append((self.command, self.path, fault))
        self.close_connection = bool(fault) or len(body) < size
        if fault == "503":
            return self.answer(503, [], b"<Error><Code>SlowDown</Code></Error>")
        if fault in ("stall", "drop") or len(body) < size:
            return time.sleep(STALL * (fault == "stall"))
        upstream = HTTPConnection(HOST, proxy.upstream)
        try:
            upstream.request(self.command, self.path, body, dict(self.headers))
            reply = upstream.getresponse()
            data = reply.read()
        finally:
            upstream.close()
        if fault != "lose answer":
            self.answer(reply.status, reply.getheaders(), data, cut=fault == "cut")
        return None

    def answer(self, status, headers, data, cut=False):
        headers = {name.lower(): value for name, value in headers}
        headers.pop("transfer-encoding", None)
        headers.setdefault("content-length", len(data))
        if self.close_connection:
            headers["connection"] = "close"
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data[: len(data) // 2] if cut else data)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


class Proxy(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, server):
        super().__init__((HOST, 0), _Handler)
        self.upstream = server.port
        self.reset()

    def reset(self):
        #: `rule(method, path)` gives one of `FAULTS`, or None.
        self.rule, self.seen = lambda method, path: None, []

    def environ(self):
        return Server(self.server_port).environ()


@contextmanager
def proxying(server):
    with Proxy(server) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
