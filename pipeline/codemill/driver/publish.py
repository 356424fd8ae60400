"""Completes the folder that the last stage has filled, and gives it its name."""

import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any

from codemill._util.hashing import digest
from codemill.dataset.inspect.omissions import Remedies
from codemill.dataset.inspect.verify import damage_in
from codemill.dataset.manifest import FORMAT_VERSION, read_sealed, version_id, write_sealed
from codemill.driver.accounts import write_tables
from codemill.driver.notices import keep_notices
from codemill.driver.provenance import provenance, public_stages
from codemill.errors import CodemillError
from codemill.options import plain
from codemill.recipe.plan import Plan
from codemill.recipe.registry import FLOW
from codemill.repos import UNNAMED
from codemill.runner.fingerprint import library_version
from codemill.runner.state import RunState
from codemill.store.carried import carried_schema
from codemill.store.ledger import StageReport
from codemill.store.paths import StorePath
from codemill.store.paths.base import at_once
from codemill.version_files import CARD, INDEX_FILE, MANIFEST, PROVENANCE, PUBLISHED, TEXT, TOKENS

log = logging.getLogger(__name__)


def stable(report: StageReport) -> dict[str, Any]:
    """The part of a stage's report that is the same in every run."""
    return {name: getattr(report, name) for name in ("name", "kept", "dropped", "reasons", "facts")}


def publish(plan: Plan, state: RunState, reports: Sequence[StageReport]) -> tuple[str, bool]:
    """Return the version's id, and whether it is new. If not, only damage in it is mended."""
    from codemill.dataset.inspect.card import card

    assert state.input and state.output
    workspace, staging, output = state.workspace, state.workspace.staging, state.output
    for artifact in state.attached:
        for name, data in artifact.read().items():
            (staging / name).parent.mkdir(parents=True, exist_ok=True)
            (staging / name).write_bytes(data)
    files, has_tokens = workspace.manifest_entries(output.files), output.kind == TOKENS
    reserved = {*PUBLISHED, *(() if output.kind in (TOKENS, TEXT) else [INDEX_FILE])}
    if taken := reserved & {name.partition("/")[0] for name in files}:
        raise CodemillError(
            f"stage {reports[-1].name!r} wrote {min(taken)}, which is a name that every version "
            "uses for a file of its own. Write into a subfolder."
        )
    notices = keep_notices(plan, state)
    content = dict(output.content or {"files": digest(files)}) | notices.content
    if carried := carried_schema([*filter(len, state.partitions)]):
        content["columns"] = digest([(column.name, str(column.type)) for column in carried])
    opt_outs = [UNNAMED] if state.input.excluded else []
    # Digests stand for the paths of built-in stages, so what is left is a glob, even if it exists.
    stages = public_stages(plan.portable()["stages"], opt_outs, os.path.basename, spared=FLOW)
    manifest: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "release": library_version("codemill"),
        "kind": output.kind,
        "version": None,  # it follows from the rest, and stands here for the reader's sake
        "documents": reports[-1].kept,
        "notices": notices.rows,
        **(output.summary if has_tokens else {"summary": output.summary}),
        "content": content,
        "stages": list(map(stable, reports)),
        "recipe": {"sources": state.input.described, "stages": stages, "seed": plan.seed},
    }
    manifest = plain(manifest)
    accounts = write_tables(state, reports, Remedies.of(manifest))
    manifest["content"] |= accounts.digests
    manifest["omissions"] = accounts.omissions.as_json()
    manifest["version"] = version = version_id(manifest)
    (staging / CARD).write_bytes(card(manifest).encode())
    manifest["files"] = workspace.manifest_entries(files | accounts.files | notices.files)
    write_sealed(staging / MANIFEST, manifest)
    folder = state.workspace.destination / version
    write_sealed(staging / PROVENANCE, provenance(plan, state.input, reports, folder.parent))
    if not (is_new := workspace.publish(folder)) and (problem := damage_in(folder)):
        log.warning("%s. The version is being mended.", problem)
        _mend(folder, workspace.staged(), manifest["files"])
    return version, is_new


def _mend(folder: StorePath, staged: Mapping[str, StorePath], files: Mapping[str, Any]) -> None:
    """Replace what differs. Sound files stay, since a trainer may have them open."""
    found = at_once(StorePath.manifest_entry, (folder / name for name in files))
    spoilt = [name for name, entry in zip(files, found, strict=True) if entry != files[name]]
    try:
        read_sealed(folder / PROVENANCE)
    except CodemillError:
        spoilt.append(PROVENANCE)
    for name in (*spoilt, MANIFEST):
        (folder / name).put(staged[name])
