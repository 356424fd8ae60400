"""Which documents are held out."""

from collections import Counter

import pytest

import codemill
from codemill import UsageError
from helpers import jsonl, write


@pytest.fixture
def split(tmp_path):
    """From the sizes of each repository's files, the split of each file, and the stage's facts."""

    def run(repos, seed=0, partition_size="4M", **options):
        rows = [
            {"repo": repo, "path": f"{n}.py", "text": "x" * size}
            for repo, sizes in repos.items()
            for n, size in enumerate(sizes)
        ]
        stages = [{"ingest": {"partition_size": partition_size}}, {"split": options}, "write"]
        source = write(tmp_path, {"rows.jsonl": jsonl(rows)}) / "rows.jsonl"
        recipe = codemill.Recipe([source], stages, tmp_path / "out", seed)
        dataset = codemill.run(recipe, workers=0, progress=False)
        splits = {(row["repo"], row["path"]): row["split"] for row in dataset.index().to_pylist()}
        return splits, dataset.run_report[1].facts

    return run


def even(repos, files):
    return {f"r{n}": [10] * files for n in range(repos)}


def repositories(splits, name):
    return {repo for (repo, _), split in splits.items() if split == name}


@pytest.mark.parametrize("by", ["repo", "file"])
def test_adding_repositories_moves_no_document(split, by):
    few, many = (split(even(n, 3), by=by, validation=0.25, test=0.25)[0] for n in (20, 40))
    assert few.items() <= many.items()
    assert 15 < Counter(many.values())["validation"] < 45 and "test" in many.values()
    assert (len({(repo, name) for (repo, _), name in many.items()}) == 40) == (by == "repo")


@pytest.mark.parametrize(("repos", "by"), [(99, "file"), (100, "repo")])
def test_the_default_picks_a_unit_and_records_it(split, repos, by):
    _, facts = split(even(repos, 2), validation=0.0001)
    assert facts["by"] == by and facts["validation"] == (2 if by == "repo" else 1)
    assert "picked for it" in facts["notes"][0]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("share", [0.01, 0.3])
def test_six_files_spare_some_for_each_split_but_never_the_giant(split, seed, share):
    splits, _ = split({"app": [9000, 10, 20, 30, 40, 50]}, seed, validation=share, test=0.01)
    assert splits["app", "0.py"] == "train" and "validation" in splits.values()
    assert share > 0.01 or "test" in splits.values()


def test_a_handful_is_all_for_training_and_zero_means_none(split):
    splits, facts = split(even(1, 5))
    assert set(splits.values()) == {"train"} and "no validation split" in facts["notes"][0]
    assert split(even(1, 1), validation=0.7)[0] == {("r0", "0.py"): "train"}
    assert split(even(1, 50), validation=0)[1] == {"train": 50, "by": "repo"}


def test_the_size_of_partitions_changes_nothing(split):
    repos = {f"r{n}": [10 + n % 7] * 3 for n in range(300)} | {"r7": [50_000] * 2}
    whole, parts = (split(repos, 0, size, validation=0.5, test=1e-6) for size in ("4M", "8k"))
    assert whole == parts and whole[0]["r7", "0.py"] == "train" and whole[1]["test"] == 3


def test_named_repositories_are_held_out_whole(split):
    repos = even(1, 20) | {name: [10, 10] for name in ("search", "web-a", "web-b", "x[1]")}
    splits, facts = split(repos, validation=["search", "web-*"], test="x[1]")
    assert repositories(splits, "validation") == {"search", "web-a", "web-b"}
    assert repositories(splits, "test") == {"x[1]"} and facts["train"] == 20
    splits, facts = split(repos, test="r0")
    assert (facts["test"], facts["validation"]) == (20, 1)


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"validation": ["serch"]}, "no repository 'serch'. Did you mean 'search'"),
        ({"validation": ["s*"], "test": ["search"]}, "search is named for both"),
        ({"validation": ["*"]}, "every repository is held out"),
        ({"validation": 1.5}, "less than or equal to 1"),
        ({"validation": 0.5, "test": 0.5}, "nothing to train on"),
    ],
)
def test_what_cannot_be_meant_is_refused(split, options, problem):
    with pytest.raises(UsageError, match=problem):
        split({"search": [10], "web": [10]}, **options)
