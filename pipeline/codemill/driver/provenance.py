"""`provenance.json`: how a version was built and where its inputs lie, with no absolute path."""

import os
import platform
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

from codemill.dataset.manifest import read_sealed, write_sealed
from codemill.loading import Input
from codemill.options import map_strings
from codemill.recipe.plan import Plan
from codemill.repos import OPT_OUTS, UNNAMED, add_origins, hashed, origins_in
from codemill.runner.fingerprint import library_version
from codemill.store.ledger import StageReport
from codemill.store.outputs.private import concealing, note_location
from codemill.store.paths import StorePath
from codemill.version_files import PROVENANCE

_ALWAYS_USED = ("codemill", "numpy", "pyarrow")


def libraries(plan: Plan) -> dict[str, str]:
    """The versions of everything that shapes the output."""
    names = {*_ALWAYS_USED, *(name for step in plan.steps for name in step.stage.libraries)}
    return {name: library_version(name) for name in sorted(names)}


def public_stages(
    stages: Sequence[dict[str, Any]],
    excluded: Sequence[str],
    hide: Callable[[str], str],
    spared: Sequence[str] = (),
) -> list[dict[str, Any]]:
    """A recipe's stages with `excluded` for its opt-outs, and with `hide` applied to its paths."""

    def hide_path(text: str) -> str:  # `/docs` and `/lib/*.js` are globs
        is_path = text.startswith("/") and "/" in text.strip("/") and os.path.lexists(text)
        return hide(text) if is_path else text

    ((name, options),) = stages[0].items()
    if excluded:  # last, whether or not the entries came from a file
        options = {key: value for key, value in options.items() if key != OPT_OUTS}
        options[OPT_OUTS] = list(excluded)
    later = (own if own.keys() <= {*spared} else map_strings(hide_path, own) for own in stages[1:])
    return [{name: options}, *later]


def provenance(
    plan: Plan, read: Input, reports: Sequence[StageReport], output: StorePath
) -> dict[str, Any]:
    stages = (step.stage for step in plan.steps[1:])
    return {
        "created": datetime.now(UTC).isoformat(timespec="microseconds"),
        **_inputs(plan, read, output),
        "rewriters": [
            stage.name for stage in stages if "text" in stage.writes and not stage.keeps_lines
        ],
        "python": platform.python_version(),
        "libraries": libraries(plan),
        "code": [step.fingerprint.code for step in plan.steps],
        "seconds": [round(report.seconds, 3) for report in reports],
    }


def update_provenance(version: StorePath, plan: Plan, read: Input) -> None:
    """Record where a version's inputs are now. A repository keeps its earlier origins too."""
    stored, inputs = read_sealed(version / PROVENANCE), _inputs(plan, read, version.parent)
    earlier, excluded = origins_in(stored), set(read.excluded)
    kept = {repo: urls for repo, urls in earlier.items() if hashed(repo) not in excluded}
    add_origins(inputs["origins"], kept)
    if stored | inputs != stored:
        write_sealed(version / PROVENANCE, stored | inputs)


def _inputs(plan: Plan, read: Input, output: StorePath) -> dict[str, Any]:
    hide = concealing(output)
    declared = {path: hide(path) for step in plan.steps[1:] for path in step.stage.local_paths()}
    stages = map_strings(lambda text: declared.get(text, text), plan.located()["stages"])
    readers = (
        source.get("reader") or "" for source in read.pinned if UNNAMED not in source["name"]
    )
    has_modules = any(
        ":" in name for name in (*readers, *(step.recipe_name for step in plan.steps))
    )
    return {
        "recipe": {
            "sources": map_strings(hide, list(read.pinned)),
            "stages": public_stages(stages, read.excluded, hide),
            "seed": plan.seed,
        },
        "origins": {repo: sorted({*map(_short, urls)}) for repo, urls in read.origins.items()},
        "output": note_location(str(output)),
        "folder": hide(f"{plan.folder}/") if has_modules else ".",
    }


def _short(url: str) -> str:
    """Only the owner and the name of a repository on this machine."""
    return "/".join(url.rstrip("/").split("/")[-2:]) if url.startswith("file:") else url
