"""What each rule of a `select` stage cut, from what that stage put in the manifest."""

from collections.abc import Iterator, Mapping
from typing import Any

from codemill.dataset.inspect.report.markup import Html, element, named, plot
from codemill.dataset.reader import Dataset


def threshold_plots(dataset: Dataset) -> Iterator[Html]:
    for stage in filter(lambda it: it["name"] == "select", dataset.manifest["stages"]):
        scope = ", ".join(stage["facts"].get("languages", ()))
        for cut in sorted(stage["facts"].get("cuts", ()), key=lambda it: -it["failed"]["count"]):
            yield element("div", *_cut(cut, f" in {scope}" if scope else ""))


def _cut(cut: Mapping[str, Any], scope: str) -> Iterator[Html]:
    passed, failed = cut["passed"], cut["failed"]
    total = passed["count"] + failed["count"]
    share = f" ({failed['count'] / total:.1%})" if total else ""
    nulls = f", {cut['nulls']:,} of them for a null" if cut["nulls"] else ""
    yield element("h3", element("code", cut["rule"]))
    yield element("p", f"Cuts {failed['count']:,} of {total:,}{scope}{share}{nulls}.", css="faint")
    if not failed["count"]:
        return
    if cut["edges"]:
        yield plot(cut["edges"], passed["bins"], failed["bins"])
    for title, side, css in (("Cut", failed, "cut"), ("Passed", passed, "passed")):
        if side["examples"]:
            yield element("p", title, css=css)
            yield element("ul", *(named("li", *it) for it in side["examples"]))
