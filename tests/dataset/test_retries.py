"""A cluster may run any task of `shard` again, even while its first try still runs."""

import pytest

import codemill
from codemill import CodemillError, Outbox, Shelf
from codemill.dataset.formats import FORMATS
from codemill.store.paths import store_path
from helpers import Mill, contents, corpus

SHARD = {"shard": {"formats": list(FORMATS), "max_tokens": 200}}


class Killed(BaseException):
    pass


def build(mill):
    return mill.repos(corpus(1, 6), SHARD)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    dataset = build(Mill(tmp_path_factory.mktemp("clean")))
    assert len(dataset.shard_sizes()) > 2
    return contents(dataset.path)


def half_done(deliver, write):
    def dying(folder):
        write(folder)
        for path in filter(lambda it: it.is_file(), folder.rglob("*")):
            path.write_bytes(path.read_bytes()[:7])
        raise Killed

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        patch.setattr("shutil.rmtree", lambda *_, **__: None)  # no time to tidy up
        deliver(dying)


def twice(deliver, write):
    deliver(write)
    return deliver(write)


def after_a_killed_try(deliver, write):
    half_done(deliver, write)
    return deliver(write)


def during_the_first_try(deliver, write):
    def stalling(folder):
        write(folder)
        results.append(deliver(write))

    results = []
    assert [deliver(stalling)] == results
    return results[0]


def before_a_late_try_that_never_ends(deliver, write):
    result = deliver(write)
    half_done(deliver, write)
    return result


@pytest.mark.parametrize(
    "retry", [twice, after_a_killed_try, during_the_first_try, before_a_late_try_that_never_ends]
)
def test_every_format_has_the_files_of_a_single_try(mill, monkeypatch, clean, retry):
    deliver, retried = Outbox.deliver, set()

    def retrying(outbox, write):
        files = retry(lambda it: deliver(outbox, it), write)
        retried.update(name.partition("/")[0] for name in files)
        return files

    monkeypatch.setattr(Outbox, "deliver", retrying)
    dataset = build(mill)
    assert retried == {*FORMATS, "tokenizer", "index.parquet", "ledger.parquet"}
    assert contents(dataset.path) == clean
    assert codemill.verify(dataset) == []


def test_a_second_put_does_not_touch_the_blob_that_a_task_is_reading(tmp_path):
    shelf = Shelf(store_path(tmp_path))
    shelf.put("ids", b"one ", b"try")
    with (tmp_path / "ids").open("rb") as reading:
        shelf.put("ids", b"another")
        assert reading.read() == b"one try"
    assert shelf.get("ids", 2, 5) == b"oth"
    with pytest.raises(CodemillError, match="cut short"):
        shelf.get("ids", 2, 50)
