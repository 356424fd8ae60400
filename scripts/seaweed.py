"""A real S3 server on loopback with made-up keys, for the tests and the benchmark.

    with seaweed.serving(folder) as server:
        subprocess.run(["codemill", "build", "repo", "-o", "s3://corpus/out"], env=server.environ())

It is SeaweedFS: the program that `WEED` names, or `weed` on the PATH, or else conda-forge's build,
which micromamba installs on first use.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

HOST, BUCKET = "127.0.0.1", "corpus"
SOURCES = f"s3://{BUCKET}/sources"
KEY, SECRET = "made-up-key", "made-up-secret"
#: May list and read, with the same secret.
READER = "made-up-reader"

_INSTALLED = Path(__file__).resolve().parent.parent / ".venv-seaweedfs"
_SERVICES = ("master", "volume", "filer", "s3")
_PATIENCE = 120  # seconds; it is up in three on a quiet machine


@dataclass(frozen=True)
class Server:
    port: int

    def environ(self) -> dict[str, str]:
        """This process's environment, with no way left to any other store."""
        foreign = ("AWS_", "AZURE_", "GOOGLE_", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
        kept = {name: it for name, it in os.environ.items() if not name.upper().startswith(foreign)}
        return kept | {
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_ENDPOINT_URL": f"http://{HOST}:{self.port}",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }


def program() -> str:
    if given := os.environ.get("WEED") or shutil.which("weed"):
        return given
    if not (weed := _INSTALLED / "bin/weed").exists():
        if not shutil.which("micromamba"):
            raise RuntimeError(
                "install micromamba, or install SeaweedFS and set WEED to its program"
            )
        create = ["micromamba", "create", "-qy", "-p", _INSTALLED, "-c", "conda-forge"]
        subprocess.run([*create, "seaweedfs>=4.18"], stdout=2, check=True)
    return str(weed)


@contextmanager
def holding(folder: Path, sources: Path) -> Iterator[dict[str, str]]:
    """For the benchmark: a server that has a copy of the folder `sources` at `SOURCES`.

    It gives the environment for a command, whose caches for buckets are in `folder` too.
    """
    with serving(folder) as server:
        environment = server.environ() | {"CODEMILL_HOME": str(folder / "home")}
        subprocess.run([sys.executable, __file__, sources, SOURCES], env=environment, check=True)
        yield environment


def upload(folder: Path, url: object) -> None:
    from codemill.store.paths import store_path

    source, target = store_path(folder), store_path(str(url))
    names = [name for name in source.walk() if not (source / name).is_link]
    target.map(lambda name: (target / name).put(source / name), names)


@contextmanager
def serving(folder: Path) -> Iterator[Server]:
    """With one empty bucket, `BUCKET`, and its data in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    rights = {KEY: ["Read", "Write", "List"], READER: ["Read", "List"]}
    identities = [
        {"name": key, "credentials": [{"accessKey": key, "secretKey": SECRET}], "actions": actions}
        for key, actions in rights.items()
    ]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    ports = _free_ports([f"{it}.port{kind}" for it in _SERVICES for kind in ("", ".grpc")])
    options = ports | {
        "dir": folder,
        "ip": HOST,
        "ip.bind": HOST,
        "s3": "true",
        "s3.config": folder / "s3.json",
        "s3.port.iceberg": 0,
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 1024,
        "volume.max": 100,
    }
    command = [program(), "server", *(f"-{name}={value}" for name, value in options.items())]
    with (folder / "log").open("wb") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + _PATIENCE
        for service, method, path in ("filer", "POST", f"/buckets/{BUCKET}/"), ("s3", "GET", "/"):
            while not _answers(ports[f"{service}.port"], method, path):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"SeaweedFS did not start. See {folder / 'log'}")
                time.sleep(0.1)
        yield Server(ports["s3.port"])
    finally:
        process.kill()
        process.wait()


def _free_ports(names: list[str]) -> dict[str, int]:
    with ExitStack() as stack:
        sockets = {name: stack.enter_context(socket.create_server((HOST, 0))) for name in names}
        return {name: it.getsockname()[1] for name, it in sockets.items()}


def _answers(port: int, method: str, path: str) -> bool:
    connection = HTTPConnection(HOST, port, timeout=5)
    try:
        connection.request(method, path)
        return connection.getresponse().status < 500
    except OSError:
        return False
    finally:
        connection.close()


if __name__ == "__main__":
    upload(Path(sys.argv[1]), sys.argv[2])
