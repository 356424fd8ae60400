import compileall
import functools
import gc
import os
from unittest import mock

import fastokens
import pytest
from hypothesis import HealthCheck, settings

import codemill
import codemill_stages
from helpers import SAMPLE, SAMPLE_TEXTS, SMALL, Mill

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure():
    """Where Python writes no bytecode, each of the tests' many processes would compile it all."""
    for package in (codemill, codemill_stages):
        compileall.compile_dir(package.__path__[0], quiet=2)


@pytest.fixture(scope="session", autouse=True)
def own_home(tmp_path_factory):
    with mock.patch.dict(os.environ, CODEMILL_HOME=str(tmp_path_factory.mktemp("home"))):
        yield


def pytest_collection_finish():
    """Keep the garbage collector from going through all that is imported, again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session", autouse=True)
def no_waiting_for_the_disk():
    """Syncing takes half of a small build's time, and only a power cut could tell."""
    with mock.patch.object(os, "fsync", lambda descriptor: None):
        yield


@pytest.fixture(scope="session", autouse=True)
def shared_engines():
    """Build each definition's engine once. The many small ones do not push out the costly ones."""
    small, large = (functools.lru_cache(8)(fastokens.Tokenizer.from_json_str) for _ in range(2))

    def from_json_str(definition):
        return (large if len(definition) > 500_000 else small)(definition)

    with mock.patch.object(fastokens.Tokenizer, "from_json_str", from_json_str):
        yield


@pytest.fixture
def mill(tmp_path):
    return Mill(tmp_path)


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """The sample repositories through the default recipe. Tests must not change it."""
    output = tmp_path_factory.mktemp("sample")
    return codemill.build(SAMPLE / "*", output, workers=0, progress=False)


@pytest.fixture(scope="session")
def tokenizers():
    """By indent mode."""
    train = codemill.CodeTokenizer.train
    return {mode: train(SAMPLE_TEXTS, indent=mode, **SMALL) for mode in ("merged", "atomic", None)}


@pytest.fixture(scope="session")
def tokenizer(tokenizers):
    return tokenizers["merged"]
