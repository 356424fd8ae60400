"""What a run did, in words."""

import os
import shlex
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from codemill._util.tables import table
from codemill._util.text import counted, first_few, in_bytes, largest_first, printable
from codemill.dataset.inspect.attention import Concern, concerns
from codemill.dataset.inspect.funnels import FILE, MADE, funnels
from codemill.dataset.inspect.omissions import Large, Omissions, omissions
from codemill.dataset.manifest import license_amounts, split_counts
from codemill.dataset.reader import Dataset
from codemill.documents import SPLITS
from codemill.store.ledger import StageReport
from codemill.version_files import TOKENS

_GROUPS = 5
_LANGUAGES = _LICENSES = 8
_NAMED = 3
#: Notes get lines of their own, and cuts are for the report.
_UNLISTED = ("notes", "cuts")
#: Globs of the facts that the short summary omits. Those of `redact` are among its concerns.
_ROUTINE = {
    "ingest": ("languages", "commits"),
    "redact": ("*",),
    "edits": ("made",),
    "complete": ("made", "* holes"),
    "generate": ("made", "model", "column"),
    "encode": ("samples", "plain edits"),
    "train": ("vocab_size", "sample_bytes"),
    "write": ("files", "rows", "text"),
}


def summary(dataset: Dataset, *, verbose: bool) -> str:
    """Say what a run kept and left out, what its stages noted, and what needs attention."""
    reports, found = dataset.run_report, omissions(dataset, _NAMED)
    notes = [
        f"Note from {report.name}: {note}."
        for report in reports
        for note in report.facts.get("notes", ())
    ]
    if verbose:
        parts = [stage_table(reports), left_out(dataset), licenses(dataset), "\n".join(notes)]
    else:
        final = [_as_published(own, dataset) if own.name == "split" else own for own in reports]
        parts = ["\n".join([*_outcome(final, found), *notes])]
    if attention := concerns(dataset.manifest, found):
        output = _output(dataset)
        parts.append("\n".join(["Needs attention:", *(_concern(own, output) for own in attention)]))
    return printable("\n\n".join(filter(None, parts)))


def next_steps(dataset: Dataset) -> str:
    export = f", or codemill export {_output(dataset)} --format FORMAT" * (dataset.kind == TOKENS)
    return printable(f"Next: codemill report {_output(dataset)}{export}")


def _output(dataset: Dataset) -> str:
    """Give a version's output folder as one would type it here."""
    return shlex.quote(str(dataset.location.parent).removeprefix(os.getcwd() + os.sep))


def _as_published(split: StageReport, dataset: Dataset) -> StageReport:
    """Give `split` the version's counts, since later stages drop and make documents."""
    if not (splits := split_counts(dataset.manifest)):
        return split
    emptied = {name: 0 for name in SPLITS if name in split.facts}
    counts = {name: splits[name]["documents"] for name in splits}
    return replace(split, facts=split.facts | emptied | counts)


def _outcome(reports: Sequence[StageReport], found: Omissions) -> Iterator[str]:
    by_noun = funnels(reports, found.others)
    kept = [counted(funnel.kept, noun) for noun, funnel in by_noun.items() if funnel.kept]
    if by_noun.keys() == {FILE}:
        kept = [counted(reports[-1].kept, "document")]
    scope = ", not counting prompts" * (MADE in by_noun)
    yield f"Kept {' and '.join(kept)}: {_languages(found, _NAMED)}{scope}."
    for noun, funnel in by_noun.items():
        if dropped := funnel.left_out():
            count = dropped.total()
            amount = counted(count, noun)
            if noun != FILE:
                amount = f"{count:,} of {counted(funnel.seen, noun)}"
            yield f"Left out {amount}: {reasons(dropped)}."
    for report in reports:
        if facts := _facts(report, _ROUTINE.get(report.name, ())):
            yield f"{report.name}: {facts}."


def _concern(concern: Concern, output: str) -> str:
    command = concern.command.replace(" OUT", f" {output}")
    return f"  {concern.finding}" + (f" {concern.action}: {command}" if command else "")


def _facts(report: StageReport, omitted: Collection[str] = ()) -> str:
    globs = (*_UNLISTED, *omitted)
    names = (name for name in report.facts if not any(fnmatchcase(name, glob) for glob in globs))
    return ", ".join(f"{name} {_value(report.facts[name])}" for name in names)


def _languages(found: Omissions, count: int) -> str:
    languages = largest_first(found.kept)
    return first_few([f"{name} {in_bytes(size)}" for name, size in languages], count)


def _value(value: Any) -> str:
    if isinstance(value, Mapping):
        return "(" + ", ".join(f"{name} {_value(part)}" for name, part in value.items()) + ")"
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    return f"{value:,}" if isinstance(value, int) else str(value)


def reasons(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{reason} ({count:,})" for reason, count in Counter(counts).most_common())


def stage_line(report: StageReport) -> str:
    work = "cached" if report.tasks_cached and not report.tasks_run else f"{report.seconds:.1f} s"
    return f"{report.name}: {counted(report.kept, 'document')}, {work}"


def stage_table(reports: Sequence[StageReport]) -> str:
    def remarks(report: StageReport) -> str:
        return "; ".join(filter(None, [reasons(report.reasons), _facts(report)]))

    rows = [(report.name, report.kept, report.dropped, remarks(report)) for report in reports]
    return "\n".join(table([("stage", "kept", "dropped", ""), *rows]))


def left_out(dataset: Dataset) -> str:
    """The most that is missing from a version, and how to get it. Empty if nothing is."""
    found = omissions(dataset, _NAMED)
    if not found.files:
        return ""
    rows = [
        (group.name, found.files[group], in_bytes(found.sizes[group]), *group[1:])
        for group in found.largest_groups(_GROUPS)
    ]
    lines = table([("left out", "files", "size", "reason", "to let them in"), *rows], right=[2])
    if names := [name for name, _ in found.barren.top]:
        lines.append(f"Gave no document: {first_few(names, _NAMED, found.barren.names)}.")
    for title, largest in (("left out", found.largest_dropped), ("kept", found.largest_kept)):
        if largest:
            lines.append(f"Largest {title}: {', '.join(map(_file, largest))}.")
    return "\n".join([*lines, f"Kept: {_languages(found, _LANGUAGES)}."])


def licenses(dataset: Dataset) -> str:
    """Each licence's share of a version's tokens, or of its bytes if it has none."""
    amounts, unit = license_amounts(dataset.manifest)
    if not (total := amounts.total()):
        return ""
    shares = [f"{name} {amount:,} ({amount / total:.1%})" for name, amount in amounts.most_common()]
    return f"{unit.title()} by licence: {first_few(shares, _LICENSES)}."


def _file(file: Large) -> str:
    return f"{file.name} ({', '.join(filter(None, [in_bytes(file.size), file.reason]))})"
