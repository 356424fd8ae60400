"""One self-contained HTML page about a version. Every list is capped, so its size is too."""

from collections import Counter
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from string import Template

import numpy as np

from codemill.dataset.diff import by_language
from codemill.dataset.export import outside_version
from codemill.dataset.reader import Dataset, DatasetLike, Document, opened
from codemill.dataset.report.facts import Facts, gather
from codemill.dataset.report.markup import Html, bar, bars, element, join, section, shortened
from codemill.files import replacing
from codemill.tokenizer.display import fragments

_LISTED = 10
_SHOWN_TOKENS = 400


def report(dataset: DatasetLike, output: str | Path | None = None) -> Path:
    """Write the page, by default to `reports/VERSION.html` beside the version."""
    dataset = opened(dataset)
    path = outside_version(dataset, Path(output or dataset.path.parent / "reports"))
    if not output or path.is_dir():
        path /= f"{dataset.version}.html"
    template = Template((resources.files(__name__) / "page.html").read_text("utf-8"))
    page = template.substitute(
        version=join([dataset.version]), body=join(_body(dataset, gather(dataset)))
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(page.encode())
    return path


def _body(dataset: Dataset, facts: Facts) -> Iterator[Html]:
    manifest, languages = dataset.manifest, by_language(dataset.manifest)
    seen, tokens = (
        manifest["stages"][0]["kept"] + manifest["stages"][0]["dropped"],
        manifest["tokens"],
    )
    figures = {
        "files seen": seen,
        "documents": len(dataset),
        "tokens": tokens,
        "bytes per token": f"{sum(it['bytes'] for it in languages.values()) / tokens:.2f}",
        "vocabulary": dataset.shape.vocab_size,
    }
    yield element(
        "dl",
        *(element("div", element("dt", name), element("dd", it)) for name, it in figures.items()),
    )
    yield section("From files to tokens", *_funnel(dataset, facts, seen), css="full")
    yield section(
        "Tokens by language",
        bars(
            [
                (name, it["tokens"], f"{it['bytes'] / it['tokens']:.2f} B each")
                for name, it in languages.items()
            ]
        ),
    )
    yield section(
        "Tokens by split",
        _largest(Counter({name: it["tokens"] for name, it in manifest["splits"].items()})),
    )
    yield section("Tokens by repository", _largest(facts.repos))
    yield section("Tokens by licence", _largest(facts.licenses))
    yield section("Document lengths", *_lengths(facts.lengths))
    clusters = [(name, count, "removed") for name, count in facts.clusters.most_common(_LISTED)]
    yield section("Largest duplicate clusters", bars(clusters))
    redactions = [
        (kind, n, "")
        for it in manifest["stages"]
        if it["name"] == "redact"
        for kind, n in it["facts"].items()
    ]
    yield section("Redactions", bars(redactions))
    legend = (element("span", name, css=name) for name in ("tag", "indent", "control"))
    samples = (_sample(dataset, doc) for doc in facts.samples)
    yield section("Sample documents", element("p", *legend, css="legend"), *samples, css="full")


def _funnel(dataset: Dataset, facts: Facts, seen: int) -> Iterator[Html]:
    def step(label: str, count: int, remark: str) -> Html:
        cells = element("b", label), bar(count / seen), element("span", count, css="number")
        return element("div", *cells, element("span", remark, css="number faint"), css="step")

    yield step("seen", seen, "")
    for stage in filter(lambda it: it["dropped"], dataset.manifest["stages"]):
        yield step(stage["name"], stage["kept"], f"-{stage['dropped']:,}")
        for reason, count in list(stage["reasons"].items())[: 2 * _LISTED]:
            examples = (
                element(
                    "li",
                    element("code", shortened(name)),
                    " ",
                    element("span", shortened(detail), css="faint"),
                )
                for name, detail in facts.examples[stage["name"], reason]
            )
            yield element(
                "details",
                element("summary", count, " ", shortened(reason)),
                element("ul", *examples),
            )
    shards = sum(len(it["shards"]) for it in dataset.manifest["splits"].values())
    yield element(
        "p",
        len(dataset),
        " documents make ",
        dataset.manifest["tokens"],
        " tokens in ",
        shards,
        " shards.",
    )


def _largest(counts: Counter[str]) -> Html:
    top, total = counts.most_common(_LISTED), counts.total()
    if len(counts) > _LISTED:
        top.append((f"{len(counts) - _LISTED:,} more", total - sum(count for _, count in top)))
    return bars([(name, count, f"{count / total:.1%}") for name, count in top])


def _lengths(lengths: np.ndarray) -> Iterator[Html]:
    counts = np.bincount(np.ceil(np.log2(np.maximum(lengths, 64))).astype(int))
    rows = [
        (f"up to {2**power:,}", int(n), f"{n / len(lengths):.1%}") for power, n in enumerate(counts)
    ]
    yield bars(rows[int(np.flatnonzero(counts)[0]) :])
    yield element("p", "In tokens. The median is ", int(np.median(lengths)), ".", css="faint")


def _sample(dataset: Dataset, doc: Document) -> Html:
    def token(parts: list[tuple[str, str]]) -> Html:
        shown = (
            text if kind == "text" else element("span", text.replace("<NL>", "<NL>\n"), css=kind)
            for text, kind in parts
        )
        return element("i", *shown)

    tokens = fragments(dataset.tokenizer, doc.ids[:_SHOWN_TOKENS].tolist())
    size = f"{min(len(doc.ids), _SHOWN_TOKENS):,} of {len(doc.ids):,} tokens"
    title = element(
        "h3",
        element("code", shortened(f"{doc.repo}/{doc.path}")),
        " ",
        element("span", size, css="faint"),
    )
    return join([title, element("pre", *(token(list(it)) for it in tokens))])
