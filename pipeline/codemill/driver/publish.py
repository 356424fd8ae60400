"""Completes the folder that the last stage has filled, and gives it its name."""

import logging
import platform
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from codemill._util.hashing import digest
from codemill.dataset import tables
from codemill.dataset.inspect.verify import damage_in
from codemill.dataset.manifest import (
    PROVENANCE,
    TEXT,
    TOKENS,
    read_sealed,
    version_id,
    write_sealed,
)
from codemill.driver.accounts import write_tables
from codemill.errors import CodemillError
from codemill.options import plain
from codemill.recipe.plan import Plan
from codemill.runner.fingerprint import library_version
from codemill.runner.state import RunState
from codemill.stage import Input, Stage
from codemill.store.bucket import Place, at_once
from codemill.store.carried import carried_schema
from codemill.store.draft import Draft
from codemill.store.ledger import StageReport
from codemill.store.places import entry_of
from codemill.store.versions import MANIFEST

log = logging.getLogger(__name__)

_ALWAYS_USED = ("codemill", "numpy", "pyarrow")
_CARD = "README.md"
_ADDED = (_CARD, MANIFEST, PROVENANCE, tables.LEDGER_FILE)


def libraries(plan: Plan) -> dict[str, str]:
    """The versions of everything that shapes the output."""
    names = {*_ALWAYS_USED, *(name for step in plan.steps for name in step.stage.libraries)}
    return {name: library_version(name) for name in sorted(names)}


def stable(report: StageReport) -> dict[str, Any]:
    """The part of a stage's report that is the same in every run."""
    return {name: getattr(report, name) for name in ("name", "kept", "dropped", "reasons", "facts")}


def publish(plan: Plan, state: RunState, reports: Sequence[StageReport]) -> str:
    """Return the version's id. If that version exists already, only damage in it is mended."""
    from codemill.dataset.inspect.card import card

    assert state.input and state.output
    staging, draft, output = state.workspace.staging, state.workspace.draft, state.output
    files, has_tokens = draft.entries(output.files), output.kind == TOKENS
    if taken := files.keys() & {
        *_ADDED,
        *(() if output.kind in (TOKENS, TEXT) else [tables.INDEX_FILE]),
    }:
        raise CodemillError(
            f"stage {reports[-1].name!r} wrote {min(taken)}, which is a name that every version "
            "uses for a file of its own. Write into a subfolder."
        )
    content = dict(output.content or {"files": digest(files)})
    digests, accounts = write_tables(state, reports[0])
    content, files = content | digests, files | accounts
    if carried := carried_schema([*filter(len, state.partitions)]):
        content["columns"] = digest([(it.name, str(it.type)) for it in carried])
    manifest: dict[str, Any] = {
        "format_version": 2,
        "kind": output.kind,
        "version": None,  # it follows from the rest, and stands here for the reader's sake
        "documents": reports[-1].kept,
        **(output.summary if has_tokens else {"summary": output.summary}),
        "content": content,
        "stages": list(map(stable, reports)),
        "recipe": {"sources": state.input.described, **plan.portable()},
    }
    manifest = plain(manifest)
    manifest["version"] = version = version_id(manifest)
    (staging / _CARD).write_bytes(card(manifest).encode())
    manifest["files"] = draft.entries(files)
    write_sealed(staging / MANIFEST, manifest)
    write_sealed(staging / PROVENANCE, _provenance(plan, state.input, reports))
    folder = state.workspace.destination / version
    if not draft.publish(folder) and (problem := damage_in(folder)):
        log.warning("%s. The version is being mended.", problem)
        _mend(folder, draft, manifest["files"])
    return version


def _mend(folder: Place, draft: Draft, files: Mapping[str, Any]) -> None:
    """Replace what differs. Sound files stay, since a trainer may have them open."""
    found = at_once(entry_of, (folder / name for name in files))
    spoilt = [name for name, entry in zip(files, found, strict=True) if entry != files[name]]
    try:
        read_sealed(folder / PROVENANCE)
    except CodemillError:
        spoilt.append(PROVENANCE)
    draft.replace(folder, [*spoilt, MANIFEST])


def _moves_lines(stage: Stage) -> bool:
    return "text" in stage.writes and not stage.keeps_lines


def _provenance(plan: Plan, read: Input, reports: Sequence[StageReport]) -> dict[str, Any]:
    return {
        "created": datetime.now(UTC).isoformat(timespec="microseconds"),
        "recipe": {"sources": read.pinned, **plan.located()},
        "origins": read.origins,
        "folder": str(plan.folder),
        "rewriters": [it.stage.name for it in plan.steps[1:] if _moves_lines(it.stage)],
        "python": platform.python_version(),
        "libraries": libraries(plan),
        "code": [step.fingerprint.code for step in plan.steps],
        "seconds": [round(report.seconds, 3) for report in reports],
    }
