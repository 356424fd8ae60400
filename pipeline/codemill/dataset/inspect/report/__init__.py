"""One self-contained HTML page about a version. Every list is capped, so its size is too."""

from collections import Counter
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from string import Template

import numpy as np

from codemill._util.files import replacing
from codemill._util.text import counted, in_bytes
from codemill.dataset.copies import note_copy
from codemill.dataset.inspect.omissions import Group, Omissions, omissions
from codemill.dataset.inspect.report.columns import column_plots
from codemill.dataset.inspect.report.facts import Facts, gather
from codemill.dataset.inspect.report.markup import (
    LISTED,
    Html,
    bar,
    bars,
    element,
    join,
    largest,
    named,
    section,
    shortened,
)
from codemill.dataset.inspect.report.thresholds import threshold_plots
from codemill.dataset.manifest import TOKENS, by_language
from codemill.dataset.reader import Dataset, DatasetLike, Document, opened
from codemill.store.versions import REPORTS, beside, outside
from codemill.tokenizer.display import Fragment, fragments

_SHOWN_TOKENS = 400
_ON_THRESHOLDS = (
    "Each rule on its own, over the documents that reached its stage, so a document may be cut by "
    "several. The examples are the nearest to the threshold."
)


def report(dataset: DatasetLike, output: str | Path | None = None) -> Path:
    """Write the HTML page about a version, by default to `reports/VERSION.html` beside it."""
    dataset = opened(dataset)
    path = outside(dataset.path, Path(output or beside(dataset.location) / REPORTS))
    if not output or path.is_dir():
        path /= f"{dataset.version}.html"
    template = Template((resources.files(__name__) / "page.html").read_text("utf-8"))
    page = template.substitute(
        version=join([dataset.version]), body=join(_body(dataset, gather(dataset)))
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(page.encode())
    note_copy(dataset.location, path)
    return path


def _body(dataset: Dataset, facts: Facts) -> Iterator[Html]:
    manifest, has_tokens = dataset.manifest, dataset.kind == TOKENS
    seen = manifest["stages"][0]["kept"] + manifest["stages"][0]["dropped"]
    figures: dict[str, object] = {"files seen": seen, "documents": len(dataset)}
    if has_tokens:
        text_bytes = sum(it["bytes"] for it in by_language(manifest).values())
        figures |= {
            "tokens": manifest["tokens"],
            "bytes per token": f"{text_bytes / manifest['tokens']:.2f}",
            "vocabulary": dataset.shape.vocab_size,
        }
    cells = (element("div", element("dt", name), element("dd", it)) for name, it in figures.items())
    clusters = [(name, count, "removed") for name, count in facts.clusters.most_common(LISTED)]
    redactions = [
        (kind, count, "")
        for stage in manifest["stages"]
        if stage["name"] == "redact"
        for kind, count in stage["facts"].items()
    ]

    yield element("dl", *cells)
    yield section(f"From files to {dataset.kind}", *_funnel(dataset, facts, seen), css="full")
    yield from _plots("Thresholds", _ON_THRESHOLDS, list(threshold_plots(dataset)))
    yield from _plots("Columns", "Of the documents that were kept.", list(column_plots(dataset)))
    yield from _left_out(left_out := omissions(dataset, LISTED))
    if has_tokens:
        yield from _tokens(dataset, facts)
    else:
        yield section("Languages, in bytes as read", largest(left_out.kept))
    yield section("Largest duplicate clusters", bars(clusters))
    yield section("Redactions", bars(redactions))
    if has_tokens:
        legend = (element("span", name, css=name) for name in ("tag", "indent", "control"))
        samples = (_sample(dataset, doc) for doc in facts.samples)
        yield section("Sample documents", element("p", *legend, css="legend"), *samples, css="full")


def _plots(title: str, remark: str, plots: list[Html]) -> Iterator[Html]:
    if plots:
        grid = element("div", *plots, css="plots")
        yield section(title, element("p", remark, css="faint"), grid, css="full")


def _left_out(found: Omissions) -> Iterator[Html]:
    def row(group: Group) -> Html:
        cells = (found.files[group], in_bytes(found.sizes[group]))
        return element(
            "tr",
            element("td", shortened(f"{group.name}: {group.reason}")),
            *(element("td", it, css="number") for it in cells),
            element("td", element("code", group.remedy)),
        )

    titles = (("", ""), ("files", "number"), ("size", "number"), ("to let them in", ""))
    head = element("tr", *(element("td", it, css=f"faint {css}") for it, css in titles))
    rows = list(map(row, found.largest_groups(LISTED)))
    yield section("Left out", element("table", head, *rows) if rows else bars([]), css="full")
    yield section("Repositories that gave nothing, in bytes", largest(found.barren))
    for title, files in (
        ("files left out", found.largest_dropped),
        ("documents", found.largest_kept),
    ):
        yield section(
            f"Largest {title}, in bytes", bars([(it.name, it.size, it.reason) for it in files])
        )


def _tokens(dataset: Dataset, facts: Facts) -> Iterator[Html]:
    languages = [
        (name, it["tokens"], f"{it['bytes'] / it['tokens']:.2f} B each")
        for name, it in by_language(dataset.manifest).items()
    ]
    splits = Counter({name: it["tokens"] for name, it in dataset.manifest["splits"].items()})
    yield section("Tokens by language", bars(languages))
    yield section("Tokens by split", largest(splits))
    yield section("Tokens by repository", largest(facts.repos))
    yield section("Tokens by licence", largest(facts.licenses))
    yield section("Document lengths", *_lengths(facts.lengths))


def _funnel(dataset: Dataset, facts: Facts, seen: int) -> Iterator[Html]:
    def step(label: str, count: int, remark: str) -> Html:
        cells = element("b", label), bar(count / seen), element("span", count, css="number")
        return element("div", *cells, element("span", remark, css="number faint"), css="step")

    yield step("seen", seen, "")
    for stage in filter(lambda it: it["dropped"], dataset.manifest["stages"]):
        yield step(stage["name"], stage["kept"], f"-{stage['dropped']:,}")
        for reason, count in list(stage["reasons"].items())[: 2 * LISTED]:
            heading = element("summary", count, " ", shortened(reason))
            examples = (named("li", *it) for it in facts.examples[stage["name"], reason])
            yield element("details", heading, element("ul", *examples))
    if dataset.kind != TOKENS:
        return
    shards = sum(len(it["shards"]) for it in dataset.manifest["splits"].values())
    documents, tokens = len(dataset), dataset.manifest["tokens"]
    written = f"{counted(tokens, 'token')} in {counted(shards, 'shard')}"
    yield element("p", f"{written}, from {counted(documents, 'document')}.")


def _lengths(lengths: np.ndarray) -> Iterator[Html]:
    counts = np.bincount(np.ceil(np.log2(np.maximum(lengths, 64))).astype(int))
    rows = [
        (f"up to {2**power:,}", int(n), f"{n / len(lengths):.1%}") for power, n in enumerate(counts)
    ]
    yield bars(rows[int(np.flatnonzero(counts)[0]) :])
    yield element("p", "In tokens. The median is ", int(np.median(lengths)), ".", css="faint")


def _sample(dataset: Dataset, doc: Document) -> Html:
    def token(parts: list[Fragment]) -> Html:
        shown = (it if kind == "text" else element("span", it, css=kind) for it, kind in parts)
        return element("i", *shown)

    tokens = fragments(dataset.tokenizer, doc.ids[:_SHOWN_TOKENS].tolist())
    size = f"{min(len(doc.ids), _SHOWN_TOKENS):,} of {len(doc.ids):,} tokens"
    title = named("h3", f"{doc.repo}/{doc.path}", size)
    return join([title, element("pre", *map(token, tokens))])
