"""What a run did, in words."""

from collections.abc import Mapping, Sequence
from typing import Any

from codemill._util.text import counted, printable
from codemill.store.ledger import StageReport


def _value(value: Any) -> str:
    if isinstance(value, Mapping):
        return "(" + ", ".join(f"{name} {_value(it)}" for name, it in value.items()) + ")"
    return f"{value:,}" if isinstance(value, int) else str(value)


def reasons(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in counts.items())


def stage_line(report: StageReport) -> str:
    work = "cached" if report.tasks_cached and not report.tasks_run else f"{report.seconds:.1f} s"
    return f"{report.name}: {counted(report.kept, 'document')}, {work}"


def stage_table(reports: Sequence[StageReport]) -> str:
    width = max(len(report.name) for report in reports)
    lines = [f"{'stage':<{width}}  {'kept':>9}  {'dropped':>9}"]
    for report in reports:
        facts = ", ".join(
            f"{name} {_value(it)}" for name, it in report.facts.items() if name != "notes"
        )
        remarks = "; ".join(filter(None, [reasons(report.reasons), facts]))
        lines.append(
            f"{report.name:<{width}}  {report.kept:>9,}  {report.dropped:>9,}  {remarks}".rstrip()
        )
    lines += [
        f"Note from {it.name}: {note}." for it in reports for note in it.facts.get("notes", ())
    ]
    return printable("\n".join(lines))
