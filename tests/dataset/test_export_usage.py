"""What `export` prints, pasted where it is meant to go."""

import glob
import pickle
import subprocess
from pathlib import Path

import numpy as np
import pytest
import yaml

import codemill
from codemill.dataset.formats import FORMATS, SplitFiles
from codemill.dataset.shard import Shape
from helpers import ROOT, Mill, contents, corpus

ROW = 64


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    mill = Mill(tmp_path_factory.mktemp("usage"))
    shard = {"row_length": ROW, "packing": "best_fit", "max_tokens": 12 * ROW}
    dataset = mill.repos(corpus(3, 6), {"split": {"validation": 0.3}}, {"shard": shard})
    assert len(dataset.shard_sizes()) > 2 and "validation" in dataset.splits
    return dataset


@pytest.fixture
def usage(dataset, tmp_path):
    return lambda format: codemill.export(dataset, format, tmp_path / "it's [v1] é").usage


def as_python(text):
    exec(text, names := {})
    return names


def as_words(text):
    done = subprocess.run(["sh", "-c", f"printf '%s\\n' {text}"], capture_output=True, check=True)
    return done.stdout.decode().splitlines()


def as_flags(text):
    flags = {}
    for word in as_words(text):
        if word.startswith("-"):
            flags[word] = values = []
        else:
            values.append(word)
    return flags


def stream(dataset, split="train"):
    return np.concatenate(
        [dataset.tokens(split, n) for n in range(len(dataset.shard_sizes(split)))]
    )


def test_numpy(dataset, usage):
    assert as_python(usage("npy"))["tokens"].tolist() == dataset.tokens().tolist()


@pytest.mark.parametrize("format", ["arrow", "parquet"])
def test_datasets(dataset, usage, format, tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr("datasets.config.HF_UPDATE_DOWNLOAD_COUNTS", False)
    loaded = as_python(usage(format))["dataset"]
    for split in dataset.splits:
        assert list(loaded[split]["input_ids"]) == stream(dataset, split).reshape(-1, ROW).tolist()


@pytest.mark.parametrize("format", ["jsonl", "parquet"])
def test_datasets_finds_the_texts(dataset, format, tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr("datasets.config.HF_UPDATE_DOWNLOAD_COUNTS", False)
    usage = codemill.export(dataset, format, tmp_path / "out[1]", text=True).usage
    assert sum(map(len, as_python(usage)["dataset"].values())) == dataset.manifest["documents"]


def test_nanogpt_finds_its_three_files(dataset, usage):
    config = as_python(usage("bin"))
    folder = Path("data", config["dataset"])
    meta = pickle.loads((folder / "meta.pkl").read_bytes())
    assert meta == {"vocab_size": dataset.tokenizer.vocab_size}
    for name, split in {"train.bin": "train", "val.bin": "validation"}.items():
        tokens = np.fromfile(folder / name, np.uint16)
        assert tokens.tolist() == stream(dataset, split).tolist()
        assert len(tokens) > config.get("block_size", 1024)


def test_llmc_globs_find_the_shards(dataset, usage):
    flags = as_flags(usage("llmc"))
    for flag, split in {"-i": "train", "-j": "validation"}.items():
        shards = [np.fromfile(it, "<u2", offset=1024) for it in sorted(glob.glob(*flags[flag]))]
        assert np.concatenate(shards).tolist() == stream(dataset, split).tolist()


@pytest.mark.parametrize(
    ("size", "dtype", "flag", "caveat"),
    [
        (50_257, "<u2", "-i", ""),
        (50_258, "<u2", "-i", "Raise vocab_size"),
        (128_256, "<u4", "--input_bin", "train_llama3.py"),
    ],
)
def test_llmc_says_which_of_its_programs_takes_the_vocabulary(size, dtype, flag, caveat):
    shape = Shape(dtype, size, 0, None, False)
    splits = [SplitFiles(Path("llmc"), name, shape, [9]) for name in ("train", "validation")]
    notes = FORMATS["llmc"].caveats(splits)
    assert FORMATS["llmc"].usage(splits).split()[0] == flag
    assert [caveat in it for it in notes] == [True] * bool(caveat)


def test_no_export_passes_training_tokens_off_as_validation(mill, caplog):
    dataset = mill.repos(corpus(1, 3), {"shard": {"formats": "bin"}})
    assert "nanoGPT does not start" in dataset.run_report[-1].facts["notes"][0]
    exported = codemill.export(dataset, "bin")
    assert sorted(contents(exported.path)) == ["meta.pkl", "train.bin"]
    assert list(as_flags(codemill.export(dataset, "llmc").usage)) == ["-i"]
    assert "llm.c does not start" in caplog.text and "split.validation=" in caplog.text

    (exported.path / "val.bin").write_bytes(b"mine")
    assert (codemill.export(dataset, "bin").path / "val.bin").read_bytes() == b"mine"


def test_megatron_shards_are_weighted_by_their_tokens(dataset, usage):
    flags = as_flags(usage("megatron"))
    assert list(map(int, flags["--train-data-path"][::2])) == dataset.shard_sizes()
    assert flags["--seq-length"] == [str(ROW)]


@pytest.mark.heavy
def test_megatron_goes_on_for_several_epochs_in_whole_rows(dataset, usage):
    from megatron.core.datasets.blended_megatron_dataset_builder import (
        BlendedMegatronDatasetBuilder,
    )
    from megatron.core.datasets.gpt_dataset import GPTDataset, GPTDatasetConfig
    from megatron.core.datasets.utils import get_blend_from_list
    from megatron.core.tokenizers import MegatronTokenizer

    flags = as_flags(usage("megatron"))
    rows = {tuple(it) for it in stream(dataset).reshape(-1, ROW).tolist()}
    config = GPTDatasetConfig(
        random_seed=0,
        sequence_length=int(*flags["--seq-length"]),
        blend_per_split=[
            get_blend_from_list(flags.get(f"--{it}-data-path")) for it in ("train", "valid", "test")
        ],
        tokenizer=MegatronTokenizer.from_pretrained(
            *flags["--tokenizer-model"], {"library": "huggingface"}
        ),
        reset_position_ids=False,
        reset_attention_mask=False,
        eod_mask_loss=False,
    )
    wanted = 3 * len(rows)
    builder = BlendedMegatronDatasetBuilder(GPTDataset, [wanted, 4, 0], lambda: True, config)
    train, validation, _ = builder.build()
    assert len(train) >= wanted and len(validation) >= 4
    assert {tuple(train[n]["tokens"].tolist()) for n in range(len(train))} == rows


@pytest.mark.heavy
def test_datatrove_reads_whole_rows_at_the_length_that_is_printed(dataset, tmp_path, caplog):
    from datatrove.utils.dataset import DatatroveFolderDataset

    text = codemill.export(dataset, "datatrove", tmp_path / "it's: é").usage  # it globs a [
    folder = yaml.safe_load(text)["data_stages"][0]["data"]["dataset"]["dataset_folder"]
    length = int(text.rpartition("sequence_length: ")[2])
    reader = DatatroveFolderDataset(folder, length)
    found = [reader[n]["input_ids"].tolist() for n in range(len(reader))]
    assert found == stream(dataset).reshape(-1, ROW).tolist()
    assert f"set it to {length}" in caplog.text


def test_the_manuals_map_leaves_the_version_as_it_is(mill, monkeypatch):
    dataset = mill.repos(corpus(1, 3))
    before = contents(dataset.path)
    monkeypatch.chdir(mill.folder)
    example = (ROOT / "docs/training.md").read_text().split("```python\n")[1].partition("```")[0]
    assert len(as_python(example)["short"]) and contents(dataset.path) == before
