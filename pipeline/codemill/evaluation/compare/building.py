"""Builds the recipes, and refuses those that cannot be compared fairly."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from codemill import api
from codemill.dataset.reader import Dataset, need_tokens
from codemill.dataset.shard import SPLITS
from codemill.errors import UsageError
from codemill.evaluation.compare.entries import Entry
from codemill.evaluation.compare.setting import Setting
from codemill.recipe.model import Recipe
from codemill.recipe.plan import make_plan
from codemill.stage import columns_given_to

_A_TENTH_EACH = {"validation": 0.1, "test": 0.1}


def hold_out_of(entries: Sequence[Entry], given: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    """Make the `split` stage for the repositories that the caller or else the recipes name."""
    said = [entry.held_out for entry in entries if entry.held_out]
    named = {split: names for split, names in given.items() if names}
    if len(named) < len(_A_TENTH_EACH) and any(other != said[0] for other in said):
        raise UsageError("the recipes hold out different repositories. Name them in one alone.")
    named = {
        split: names for split, names in {**(said[0] if said else {}), **named}.items() if names
    }
    if len(named) == 1:
        raise UsageError("name repositories for both --validation and --test, or for neither.")
    return {"split": {**(named or _A_TENTH_EACH), "by": "repo", "seed": 0}}


def prepared(
    entry: Entry, hold_out: Mapping[str, Any], setting: Setting, overrides: Mapping[str, Any]
) -> Recipe:
    """Give a recipe `hold_out` as its `split`, and the setting's vocabulary if it has none."""
    # An option for every recipe would otherwise bring back a stage that this variant turns off.
    off = {name for name, value in entry.overrides.items() if value is False and "." not in name}
    common = {name: value for name, value in overrides.items() if name.partition(".")[0] not in off}
    try:
        plan = make_plan(entry.recipe, {**entry.overrides, **common})
    except UsageError as error:
        raise UsageError(f"{entry.name}: {error}") from None
    stages: list[Any] = []
    for step, written in zip(plan.steps, plan.located()["stages"], strict=True):
        name, options = step.stage.name, written[step.recipe_name]
        options.pop("sources", None)
        if name == "train" and "vocab_size" not in step.stage.model_fields_set:
            options["vocab_size"] = setting.vocab_size
        needs_split = "split" in columns_given_to(step.stage) or step.stage.makes_documents
        # What `encode` drops depends on the tokenizer, and must not change what is held out.
        if (name in ("split", "encode") or needs_split) and hold_out not in stages:
            stages.append(hold_out)
        if name != "split":
            stages.append(written)
    origin = replace(entry.recipe.origin, lines={})
    return replace(entry.recipe, stages=stages, seed=plan.seed, origin=origin)


def build(name: str, recipe: Recipe, folder: Path, workers: int | None) -> Dataset:
    dataset = api.run(recipe, folder / "datasets" / name, workers=workers, progress=False)
    need_tokens(dataset)
    if not dataset.tokenizer.lossless:
        raise UsageError(
            f"{name} has a lossy tokenizer, which would pay nothing for the text that it loses. "
            "Compare lossless ones."
        )
    return dataset


def repositories(dataset: Dataset) -> dict[str, list[str]]:
    rows = dataset.index().group_by(["split", "repo"]).aggregate([]).to_pylist()
    return {split: sorted(row["repo"] for row in rows if row["split"] == split) for split in SPLITS}


def check_sizes(datasets: Mapping[str, Dataset], setting: Setting) -> None:
    sizes = {name: dataset.tokenizer.vocab_size for name, dataset in datasets.items()}
    if len(set(sizes.values())) > 1:
        listed = ", ".join(f"{name} {size:,}" for name, size in sizes.items())
        raise UsageError(
            f"the vocabularies differ in size ({listed}), so the models would too. Give all one "
            f"that the corpus fills: --set train.vocab_size={min(sizes.values())}"
        )
    for name, dataset in datasets.items():
        if sum(dataset.shard_sizes("train")) <= setting.context:
            raise UsageError(f"{name} has less to train on than one window. Add sources.")


def differences(datasets: Mapping[str, Dataset]) -> list[str]:
    """A sentence for each recipe whose documents are not the baseline's."""

    def documents(dataset: Dataset) -> set[tuple[Any, ...]]:
        index = dataset.index()
        columns = (index[name].to_pylist() for name in ("repo", "path", "text_sha256", "copy"))
        return set(zip(*columns, strict=True))

    (baseline, first), *others = datasets.items()
    expected, found = documents(first), []
    for name, dataset in others:
        if odd := (own := documents(dataset)) ^ expected:
            repo, path, *_ = min(odd)
            found.append(
                f"{name} lacks {len(expected - own):,} of the documents of {baseline} and has "
                f"{len(own - expected):,} others; the first that differs is {repo}/{path}."
            )
    return found
