import random
import re

import numpy as np
import pyarrow as pa
import pytest

import codemill
from codemill import CodemillError
from codemill_stages.score.linear import Scorer, features_in
from helpers import code, contents, jsonl, write

GOOD = '    """Return the {0}."""\n    raise ValueError("no {0}")\n'
BAD = "    print('{0} here')  # TODO remove\n    global tmp\n"


def text(seed, marks):
    """Only its end tells its quality."""
    return code(seed, 12) + "def last():\n" + "".join(mark.format(f"w{seed}") for mark in marks)


def run(folder, sources, options, output="out", **how):
    stages = [{"ingest": {"keep": ["stars"]}}] if "learn" in options else []
    recipe = codemill.Recipe(sources, [*stages, {"score": options}, "write"], folder / output)
    return codemill.run(recipe, **{"workers": 0, "progress": False} | how)


def scores(dataset):
    return {f"{row['repo']}/{row['path']}": row["score"] for row in codemill.texts(dataset)}


def facts(dataset):
    return dataset.manifest["stages"][-2]["facts"]


@pytest.fixture
def sources(tmp_path):
    good = {f"g{n % 5}/f{n}.py": text(n, [GOOD]) for n in range(30)}
    mixed = {
        f"c{n % 5}/{'bad' if n % 6 else 'good'}{n}.py": text(100 + n, [BAD if n % 6 else GOOD])
        for n in range(60)
    }
    return [
        {"path": write(tmp_path / "good", good) / "*", "name": "good"},
        {"path": write(tmp_path / "mixed", mixed) / "*", "name": "goodish"},
    ]


def test_examples_find_their_like_and_the_scorer_serves_again(sources, tmp_path):
    dataset = run(tmp_path, sources, {"like": "good"})
    found = {name: score for name, score in scores(dataset).items() if re.search(r"c\d/", name)}
    assert all("/good" in name for name in sorted(found, key=found.get)[-10:])
    assert facts(dataset)["examples"] == 30
    assert facts(dataset)["held out"]["documents"] == 6 + 12
    assert facts(dataset)["held out"]["accuracy"] > 0.85
    assert codemill.verify(dataset, deep=True) == []

    codemill.gc(tmp_path / "out", keep=0)
    again = run(tmp_path, sources[1:], {"scorer": tmp_path / "out"}, "next")
    assert scores(again) == found
    run(tmp_path, sources, {"like": "goodish"})  # the latest is now another
    assert codemill.reproduce(again, workers=0, progress=False).reproduced


def test_the_partitions_do_not_change_the_version(sources, tmp_path):
    options = {"like": "good"}
    whole = run(tmp_path, sources, options)
    parts = run(tmp_path, sources, options, "parts", overrides={"ingest.partition_size": "5k"})
    assert contents(whole.path) == contents(parts.path)


def rated(folder, label):
    rows = [
        {"repo": f"r{n % 10}", "path": f"{n}.py", "stars": label(n) if n < 300 else None}
        | {"text": text(n, [GOOD, BAD, GOOD + BAD][n % 3 :][:1])}
        for n in range(330)
    ]
    return [write(folder, {"rows.jsonl": jsonl(rows)}) / "rows.jsonl"]


def test_a_column_that_some_have_is_learned_for_all(tmp_path):
    stars = [4, 0, 2]
    dataset = run(
        tmp_path,
        rated(tmp_path, lambda n: stars[n % 3]),
        {"learn": "stars", "sample_size": 150_000},
    )
    assert 90 < facts(dataset)["learned from"] < 130
    ranked = sorted(codemill.texts(dataset), key=lambda row: row["score"])
    assert [stars[int(row["path"][:-3]) % 3] for row in ranked] == sorted(stars * 110)


def test_labels_that_mean_nothing_are_reported(tmp_path):
    chance = random.Random(0)
    dataset = run(tmp_path, rated(tmp_path, lambda n: chance.random() < 0.5), {"learn": "stars"})
    assert "hardly better than chance" in facts(dataset)["notes"][0]


@pytest.mark.parametrize(
    ("options", "label", "message"),
    [
        ({"like": "nobody"}, None, "no document of a source called 'nobody'"),
        ({"like": "rows"}, None, "Add the corpus"),
        ({"learn": "stars"}, 3, "every stars is 3"),
        ({"learn": "stars"}, "good", "numbers or truth values"),
        ({"learn": "stars", "like": "rows"}, 3, "give one of"),
        ({"scorer": "rows.npz"}, None, "no scorer"),
    ],
)
def test_what_cannot_be_learned_is_refused(tmp_path, monkeypatch, options, label, message):
    rows = [{"text": code(n), "stars": label} for n in range(5)]
    monkeypatch.chdir(write(tmp_path, {"rows.jsonl": jsonl(rows), "rows.npz": "PK\3\4 cut"}))
    with pytest.raises(CodemillError, match=message):
        run(tmp_path, [{"path": "rows.jsonl", "name": "rows"}], options)


def features(texts):
    table = pa.table({"text": texts, "language": ["python"] * len(texts)})
    return pa.concat_arrays(features_in(table))


def test_scores_are_those_of_scikit_learn_on_plain_tokens():
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import Ridge

    texts = [text(n, [GOOD, BAD][n % 2 :][:1])[-300:] for n in range(12)] + ["", " \n"]
    labels = np.arange(14.0) % 2
    options = {"binary": True, "lowercase": False, "min_df": 2, "ngram_range": (1, 2)}
    vectors = TfidfVectorizer(token_pattern=r"\w+|\S", **options).fit_transform(texts)
    stored = Scorer.fit(features(texts), labels, logistic=False).to_bytes()
    expected = Ridge(alpha=0.5).fit(vectors, labels).predict(vectors)
    assert Scorer.from_bytes(stored).scores(features(texts)) == pytest.approx(expected, abs=1e-3)


def test_features_keep_their_numbers():
    """Stored scorers depend on them."""
    assert features(["a_long_identifier = 1"]).to_pylist() == [
        [78270, 464232, 579712, 828813, 1042949]
    ]


def test_what_is_held_out_teaches_nothing(sources, tmp_path):
    def scorer(output):
        stages = [{"split": {"validation": ["*/?0"]}}, {"score": {"like": "good"}}, "write"]
        recipe = codemill.Recipe(sources, stages, tmp_path / output)
        dataset = codemill.run(recipe, workers=0, progress=False)
        assert len(scores(dataset)) == 90 and None not in scores(dataset).values()
        return (dataset.path / "scorers/score.npz").read_bytes()

    before = scorer("before")
    write(tmp_path, {"good/g0/f0.py": text(0, [BAD]), "mixed/c0/bad5.py": text(5, [GOOD])})
    assert scorer("held out") == before
    write(tmp_path, {"good/g1/f1.py": text(1, [BAD])})
    assert scorer("training") != before
    with pytest.raises(CodemillError, match="Move split before score"):
        codemill.run(
            {"sources": sources, "stages": [{"score": {"like": "good"}}, "split", "write"]},
            tmp_path / "late",
        )


def test_what_a_version_held_out_teaches_nothing(sources, tmp_path):
    stages = [{"split": {"validation": ["*/?0"]}}, "write"]
    recipe = codemill.Recipe(sources[1:], stages, tmp_path / "first")
    version = codemill.run(recipe, workers=0, progress=False)
    dataset = run(tmp_path, [sources[0], version.path], {"like": "good"})
    assert len(scores(dataset)) == 90 and facts(dataset)["learned from"] == 90 - 12
