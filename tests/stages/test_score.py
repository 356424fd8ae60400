import json
import shutil
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

import codemill
from codemill import CodemillError, UsageError
from codemill_stages.score import models
from codemill_stages.score.classifier import Classifier
from helpers import code, tasks_run, write

MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"
FILES = {f"f{n}.py": code(n, 1 + n % 3) for n in range(6)} | {"long.go": code(9, 90, "go")}
CLASSIFIER = {"architectures": ["BertForSequenceClassification"]}


def scores(dataset, column="score"):
    index = pq.read_table(dataset.path / "index.parquet").to_pydict()
    return dict(zip(index["path"], index[column], strict=True))


def plainly(location, text, limit):
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(location)
    network = transformers.AutoModelForSequenceClassification.from_pretrained(location)
    return network(
        **tokenizer(text, truncation=True, max_length=limit, return_tensors="pt")
    ).logits[0]


def tiny(folder, seed, labels=("bad", "good")):
    import transformers

    transformers.set_seed(seed)
    sizes = {"hidden_size": 24, "num_hidden_layers": 1, "intermediate_size": 8}
    config = transformers.BertConfig(
        **sizes, id2label=dict(enumerate(labels)), initializer_range=0.5
    )
    transformers.BertForSequenceClassification(config).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(MODEL).save_pretrained(folder)
    return folder


@pytest.mark.parametrize(
    ("config", "label", "message"),
    [
        ({"architectures": ["BertForMaskedLM"]}, None, "needs a sequence classifier"),
        (
            CLASSIFIER | {"auto_map": {"AutoModelForSequenceClassification": "a.B"}},
            None,
            "never runs",
        ),
        (CLASSIFIER, None, "Set `label` to LABEL_0 or LABEL_1"),
        (CLASSIFIER | {"id2label": {0: "bad", 1: "good"}}, "god", "Did you mean 'good'"),
    ],
)
def test_a_model_that_cannot_score_is_refused(tmp_path, config, label, message):
    write(tmp_path, {"config.json": json.dumps(config), "model.safetensors": ""})
    with pytest.raises(UsageError, match=message):
        models.find(str(tmp_path), label)


@pytest.mark.heavy
def test_scores_equal_transformers_whatever_the_partitions(mill):
    score = {"score": {"model": MODEL, "max_tokens": 128, "device": "cpu"}}
    large = mill.repo(FILES, score)
    small = mill.repo(FILES, {"ingest": {"partition_size": 300}}, score)
    assert scores(large) == scores(small) and tasks_run(small)["score"] > 2
    for path in ("f0.py", "long.go"):
        assert scores(large)[path] == pytest.approx(
            plainly(MODEL, FILES[path], 128).item(), abs=1e-4
        )
    pinned = large.provenance["recipe"]["stages"][1]["score"]["model"]
    assert pinned.startswith(f"{MODEL}@") and len(pinned) == len(MODEL) + 41
    assert codemill.reproduce(large, workers=0, progress=False).reproduced


@pytest.mark.heavy
def test_a_score_in_a_batch_does_not_depend_on_the_others():
    classifier = Classifier(models.find(MODEL, None), 128, "float32")
    ids = [classifier.encode(it) for it in FILES.values()]
    together = classifier.scores(ids, "cpu", 512).tolist()
    assert together == pytest.approx(classifier.scores(ids, "cpu", 0).tolist(), abs=1e-4)
    assert together[::-1] == classifier.scores(ids[::-1], "cpu", 512).tolist()
    assert together[3:4] == classifier.scores(ids[3:4], "cpu", 512).tolist()
    assert classifier.encode("a [SEP] b").count(classifier.tokenizer.sep_token_id) == 1


@pytest.mark.heavy
def test_a_folder_for_one_language_is_cached_by_its_content(mill):
    def run(folder):
        return mill.repo(
            FILES, {"score": {"model": {"Go": folder}, "label": "good", "column": "edu"}}
        )

    first = run(folder := tiny(mill.folder / "a", 0))
    expected = plainly(folder, FILES["long.go"], 512).softmax(0)[1].item()
    assert scores(first, "edu") == dict.fromkeys(FILES) | {
        "long.go": pytest.approx(expected, abs=1e-5)
    }
    assert first.manifest["stages"][1]["facts"]["without a score"] == 6
    moved = run(shutil.copytree(folder, mill.folder / "b"))
    assert moved.version == first.version and not tasks_run(moved)
    assert scores(run(tiny(folder, 1)), "edu") != scores(first, "edu")
    for file in folder.glob("tokenizer*"):
        file.unlink()
    with pytest.raises(CodemillError, match="has no tokenizer"):
        run(folder)


@pytest.mark.heavy
def test_only_workers_import_pytorch(tmp_path):
    write(tmp_path / "repo", {"a.py": code(1)})
    stages = [{"score": {"model": MODEL}}, {"train": {"vocab_size": 400, "keywords": False}}, "encode", "shard"]  # fmt: skip
    program = f"""
import sys, codemill
codemill.run(codemill.Recipe(["repo"], {stages}, "out"), workers=1, progress=False)
sys.exit("torch" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
