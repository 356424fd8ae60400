"""Builds that must give one version however they are run, and their sources."""

import json
import os
from unittest import mock

import codemill
from helpers import GPT2, ROOT, commit, write

FIXTURES = ROOT / "tests/fixtures/release-1"
FULLEST = "every stage, trained"
NAMES = ("default, trained", "default, given", "default, GPT-2", FULLEST, "every stage, GPT-2")
#: So that there are tasks to share out. It changes no version.
IN_PARTS = {"ingest.partition_size": "2k"}
_SMALL = {"train.vocab_size": 1500, "split.validation": 0.2}
_DATES = dict.fromkeys(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"], "2026-01-01T00:00:00Z")


def lay_out(folder):
    """`code` has the five languages alone. `mixed` has what lies around them in real life."""
    write(folder, json.loads((FIXTURES / "sources.json").read_text()))
    with mock.patch.dict(os.environ, _DATES):
        commit(folder / "code/checkout", {})
    return folder


def _every_stage(folder, *tokenizing):
    stages = [
        "filter",
        "redact",
        {"decontaminate": {"benchmarks": folder / "benchmark.jsonl"}},
        "dedup",
        {"split": {"validation": 0.15, "test": 0.1}},
        {"tag": {"share": 0.9}},
        {"fim": {"middle": "syntax"}},
        *tokenizing,
        {"mix": {"repeats": {"go": 2.5, "python": 0.8}}},
        {
            "shard": {
                "formats": ["npy", "arrow", "megatron", "datatrove", "llmc", "bin", "parquet"],
                "row_length": 256,
                "packing": "best_fit",
                "max_tokens": 8000,
            }
        },
    ]
    return codemill.Recipe([folder / "code/*", folder / "samples.jsonl"], stages, seed=7)


def build(name, folder, output, **options):
    options = {"workers": 0, "progress": False} | options
    if name == "default, trained":
        options["overrides"] = _SMALL | options.get("overrides", {})
        return codemill.build(folder / "code/*", output, **options)
    if name == "default, given":
        given = ROOT / "tests/fixtures/format-1/bytes-only"
        return codemill.build(folder / "code/*", output, tokenizer=given, **options)
    if name == "default, GPT-2":
        return codemill.build(folder / "code/*", output, tokenizer=GPT2, **options)
    tokenizing = {
        "every stage, trained": [
            "indent",
            {"train": {"vocab_size": 1500}},
            {"encode": {"repo_context": True}},
        ],
        "every stage, GPT-2": [
            {"indent": {"mode": "atomic"}},
            {"encode": {"tokenizer": GPT2, "extend": True, "repo_context": True}},
        ],
    }
    return codemill.run(_every_stage(folder, *tokenizing[name]), output, **options)


def identity(dataset):
    return {"version": dataset.version, **dataset.manifest["content"]}
