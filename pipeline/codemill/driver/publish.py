"""Completes the folder that the last stage has filled, and gives it its name."""

import json
import platform
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from codemill.dataset import tables
from codemill.dataset.manifest import (
    FORMAT_VERSION,
    PROVENANCE,
    file_entry,
    version_id,
    write_sealed,
)
from codemill.documents import LEDGER
from codemill.recipe.order import SHARDS
from codemill.recipe.plan import Plan
from codemill.runner.fingerprint import library_version
from codemill.runner.runner import Runner
from codemill.store.ledger import StageReport, ledger
from codemill.store.versions import MANIFEST

_ALWAYS_USED = ("codemill", "numpy", "pyarrow")


def libraries(plan: Plan) -> dict[str, str]:
    """The versions of everything that shapes the output."""
    names = {*_ALWAYS_USED, *(name for step in plan.steps for name in step.stage.libraries)}
    return {name: library_version(name) for name in sorted(names)}


def stable(report: StageReport) -> dict[str, Any]:
    """The part of a stage's report that is the same in every run."""
    return {name: getattr(report, name) for name in ("name", "kept", "dropped", "reasons", "facts")}


def publish(plan: Plan, runner: Runner, reports: Sequence[StageReport]) -> str:
    """Return the version's id. If that version exists already, it stays as it is."""
    from codemill.dataset.inspect.card import card

    staging, shards = runner.workspace.staging, runner.artifacts[SHARDS].read()
    summary, described = json.loads(shards["summary.json"]), json.loads(shards["files.json"])
    ledgers = map(ledger, runner.partitions)
    summary["content"]["ledger"] = tables.write(staging / tables.LEDGER_FILE, LEDGER, ledgers)
    sources = json.loads(runner.artifacts["sources"].read()["sources.json"])
    manifest = {
        "format_version": FORMAT_VERSION,
        "version": None,  # it follows from the rest, and stands here for the reader's sake
        "documents": sum(split["documents"] for split in summary["splits"].values()),
        "tokens": sum(split["tokens"] for split in summary["splits"].values()),
        **summary,
        "stages": list(map(stable, reports)),
        "recipe": {"sources": sources, **plan.portable()},
    }
    manifest["version"] = version = version_id(manifest)
    (staging / "README.md").write_bytes(card(manifest).encode())

    files = (path for path in staging.rglob("*") if path.is_file())
    names = sorted(path.relative_to(staging).as_posix() for path in files)
    manifest["files"] = {name: described.get(name) or file_entry(staging / name) for name in names}
    write_sealed(staging / MANIFEST, manifest)
    write_sealed(staging / PROVENANCE, _provenance(plan, runner, reports))
    if not (runner.workspace.output / version).exists():
        staging.rename(runner.workspace.output / version)
    return version


def _provenance(plan: Plan, runner: Runner, reports: Sequence[StageReport]) -> dict[str, Any]:
    return {
        "created": datetime.now(UTC).isoformat(timespec="microseconds"),
        "recipe": {**runner.provenance, **plan.located()},
        "folder": str(plan.folder),
        "python": platform.python_version(),
        "libraries": libraries(plan),
        "code": [step.fingerprint.code for step in plan.steps],
        "seconds": [round(report.seconds, 3) for report in reports],
    }
