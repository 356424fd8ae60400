"""What a version holds or lacks that its maker should look at, for the summary and the report."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from codemill import reasons
from codemill._util.text import counted, first_few, in_bytes, tallied
from codemill.dataset.inspect.funnels import REVISION
from codemill.dataset.inspect.omissions import Omissions
from codemill.dataset.manifest import license_amounts, redaction_counts
from codemill.dataset.tables.regrouping import Ranking
from codemill.documents import USED
from codemill.spdx.classes import license_class

_NAMED = 3
#: A group that was left out is large if it would have been this share of the version's bytes.
_LARGE_SHARE = 0.1
#: Reasons for a drop that is no loss: the file lives on in samples, or the recipe asks for less.
_UNMISSED = (
    *(USED, reasons.REVISION, reasons.LOCK_FILE, reasons.FILES_OFF, reasons.OVER_BUDGET),
    *(reasons.NOT_SAMPLED, reasons.NOT_IN + reasons.TOP, reasons.REPOSITORY_CAP),
)
#: A repository dominates with twice an even share, but the bar stays within these bounds.
_DOMINANT_SHARES = (0.25, 0.8)


class Concern(NamedTuple):
    finding: str
    #: What the reader may want to do, such as "Leave them out", and the flags or command for it.
    action: str = ""
    command: str = ""
    #: Find the files in the report's list: some words, and "kept" or "dropped".
    search: str = ""
    fate: str = "kept"


def concerns(manifest: Mapping[str, Any], left_out: Omissions) -> list[Concern]:
    """Work out those that need no table, so that they cost nothing at the end of a run."""
    return [*_licenses(manifest), *_redactions(manifest, left_out), *_missing(left_out)]


def dominance(repos: Ranking, unit: str) -> Iterator[Concern]:
    if repos.names < 2 or not repos.total:
        return
    (name, amount), (least, most) = repos.top[0], _DOMINANT_SHARES
    if amount / repos.total > min(max(2 / repos.names, least), most):
        yield Concern(
            f"{name} has {_share(amount, repos.total)} of the {unit}, "
            f"among {repos.names:,} repositories.",
            *("Cap it", "--set mix.max_repo_tokens=N", f"{name}/"),
        )


def _licenses(manifest: Mapping[str, Any]) -> Iterator[Concern]:
    amounts, unit = license_amounts(manifest)
    classes, total = (
        {name: license_class(name) for name, _ in amounts.most_common()},
        amounts.total(),
    )
    if names := [name for name in classes if classes[name] in ("copyleft", "other")]:
        share = _share(sum(amounts[name] for name in names), total)
        yield Concern(
            f"{share} of the {unit} are under copyleft or other terms that are not permissive: "
            f"{first_few(names, _NAMED)}.",
            *("Leave them out", "--set 'filter.licenses=[permissive, unknown]'", names[0]),
        )
    if unknown := sum(amounts[name] for name in classes if classes[name] == "unknown"):
        flags = "--set filter.licenses=permissive" if unknown < total else ""
        finding = f"{_share(unknown, total)} of the {unit} have no known licence."
        yield Concern(finding, "Leave them out", flags, "unknown")


def _redactions(manifest: Mapping[str, Any], left_out: Omissions) -> Iterator[Concern]:
    scope = ", counting old revisions" * any(fate.noun == REVISION for fate in left_out.others)
    if kinds := redaction_counts(manifest):
        yield Concern(
            f"redact made {counted(kinds.total(), 'change')}{scope}: {tallied(kinds)}.",
            *("Review them", "codemill redactions OUT", "redact:"),
        )


def _missing(left_out: Omissions) -> Iterator[Concern]:
    groups = left_out.largest_groups(len(left_out.files))
    wanted = (
        own for own in groups if reasons.BINARY not in own and not own.reason.startswith(_UNMISSED)
    )
    taken = left_out.kept.total() + left_out.used
    for group in [*wanted][:_NAMED]:
        if (size := left_out.sizes[group]) > _LARGE_SHARE * (taken + size):
            files = counted(left_out.files[group], f"{group.name} file")
            finding = f"Left out {files} of {in_bytes(size)}: {group.reason}."
            search = f"{group.name.removeprefix('*')} {group.reason}"
            yield Concern(finding, "Let them in", group.remedy, search, "dropped")
    if names := [name for name, _ in left_out.barren.top]:
        barren = first_few(names, _NAMED, left_out.barren.names)
        yield Concern(f"No document came from {barren}.", search=f"{names[0]}/", fate="dropped")


def _share(part: int, whole: int) -> str:
    """Round to a percentage, but to 100% only for all, and never to 0%."""
    return "100%" if part == whole else f"{min(max(part / whole, 0.001), 0.999):.1%}"
