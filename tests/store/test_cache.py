"""The cache's files, and what a layer leaves out."""

import hashlib
import random

import pytest

from codemill import GlobalStage, MapStage, Result
from codemill.store.cache import Cache, DamagedEntryError
from codemill.store.layer import Layer
from codemill.store.paths import store_path
from helpers import code, decoded


@pytest.mark.parametrize("size", [0, 1000, 2**20 - 1, 2**20, 5_000_000])
def test_a_blob_of_any_size_comes_back_and_its_damage_is_seen(tmp_path, size):
    (tmp_path / "entries").mkdir()
    cache = Cache(store_path(tmp_path))
    blob = (b"\x04\x22\x4d\x18" + random.Random(0).randbytes(996) * 6000)[:size]
    path = cache.put("key", {}, {"blob": blob}).path.local
    assert cache.get("key").read("blob").to_pybytes() == blob
    stored = path.read_bytes()
    assert len(stored) < 2000 + size / 10
    path.write_bytes(stored[:-1] + bytes([stored[-1] ^ 1]))
    with pytest.raises(DamagedEntryError):
        cache.get("key").read("blob")


@pytest.mark.parametrize(
    ("line", "clean", "patched"),
    [
        ("# nobody\n", "# nobody\n", 0),
        ("# ada@lovelace.org\n", "# redacted.441f98eb@example.com\n", 1),
    ],
)
def test_text_is_stored_again_only_for_the_rows_that_a_stage_has_changed(
    mill, line, clean, patched
):
    files = {"a.py": code(1), "b.py": "", "c.py": line + code(2)}
    dataset = mill.repo(files, "filter", "redact")
    assert sorted(decoded(dataset).values()) == sorted([code(1), clean + code(2)])
    cache = Cache(store_path(mill.folder / ".out.codemill"))
    entries = (cache.get(path.name) for path in cache.entries.local.glob("*/*"))
    layers = [Layer.of("", entry) for entry in entries if "text" in entry.blobs]
    assert sorted(len(layer.column("text")) for layer in layers) == [patched, 3]


class Same(MapStage):
    reads = writes = ("text",)

    def apply(self, table):
        return Result({"text": table["text"]})


class Hashes(GlobalStage):
    reads = writes = ("text",)

    def run(self, partitions, context):
        done = context.map(Same(), partitions)
        context.record(hashes=done[0].read(["text_sha256"])[0].to_pylist())
        return done


def test_the_hash_of_a_text_is_written_with_it_even_if_it_has_not_changed(mill):
    facts = mill.repo({"a.py": code(1)}, Hashes()).manifest["stages"][1]["facts"]
    assert facts["hashes"] == [hashlib.sha256(code(1).encode()).hexdigest()]
