"""Every client here has made-up keys and a loopback endpoint."""

import os
from unittest import mock

import pytest
from proxy import proxying

import seaweed
from codemill.store.paths import client, store_path


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with seaweed.serving(tmp_path_factory.mktemp("seaweed")) as server, proxying(server) as proxy:
        yield proxy


@pytest.fixture
def proxy(server, tmp_path):
    """This process, and those that it starts, talk to the server through it."""
    server.reset()
    environment = server.environ() | {"CODEMILL_HOME": str(tmp_path / "home")}
    with mock.patch.dict(os.environ, environment, clear=True):
        yield server
    client.client_of.cache_clear()


@pytest.fixture
def bucket(proxy):
    """An empty folder in the bucket."""
    return store_path(f"s3://{seaweed.BUCKET}/{os.urandom(4).hex()}")
