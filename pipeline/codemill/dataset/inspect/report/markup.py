"""A little HTML. Everything that is not already `Html` is escaped, so users' text stays text."""

import html
from collections import Counter
from collections.abc import Iterable, Sequence

from codemill._util.text import printable

LISTED = 10
_LONGEST_CELL = 160  # characters


class Html(str):
    """Markup that is safe to put in the page as it is."""


def text(value: object) -> Html:
    if isinstance(value, Html):
        return value
    return Html(html.escape(printable(f"{value:,}" if isinstance(value, int) else str(value))))


def join(items: Iterable[object]) -> Html:
    return Html("".join(map(text, items)))


def element(name: str, *children: object, css: str = "", style: str = "", title: str = "") -> Html:
    given = {"class": css, "style": style, "title": title}
    attributes = "".join(f' {key}="{text(it)}"' for key, it in given.items() if it)
    return Html(f"<{name}{attributes}>{join(children)}</{name}>")


def shortened(value: str) -> str:
    return value if len(value) <= _LONGEST_CELL else "…" + value[-_LONGEST_CELL:]


def bar(share: float) -> Html:
    return element("div", element("div", style=f"width:{100 * share:.1f}%"), css="bar")


def bars(rows: Sequence[tuple[str, int, str]]) -> Html:
    """A label, an amount and a remark in each row."""
    most = max((amount for _, amount, _ in rows), default=0) or 1
    cells = (
        element(
            "tr",
            element("th", shortened(label)),
            element("td", bar(amount / most), css="wide"),
            element("td", amount, css="number"),
            element("td", remark, css="remark faint"),
        )
        for label, amount, remark in rows
    )
    return element("table", *cells) if rows else element("p", "None.", css="faint")


def section(title: str, *children: object, css: str = "") -> Html:
    return element("section", element("h2", title), *children, css=css)


def named(tag: str, path: str, remark: str) -> Html:
    name = element("code", shortened(path))
    return element(tag, name, " ", element("span", shortened(remark), css="faint"))


def largest(counts: Counter[str]) -> Html:
    top, total = counts.most_common(LISTED), counts.total() or 1
    if len(counts) > LISTED:
        top.append((f"{len(counts) - LISTED:,} more", total - sum(count for _, count in top)))
    return bars([(name, count, f"{count / total:.1%}") for name, count in top])


def plot(edges: Sequence[float], counts: Sequence[int], cut: Sequence[int] = ()) -> Html:
    """A histogram, with what was cut on top in another colour."""
    pairs = list(zip(counts, cut or [0] * len(counts), strict=True))
    most, every = max(map(sum, pairs)) or 1, -(-len(pairs) // 5)

    def column(place: int) -> Html:
        count, lost = pairs[place]
        parts = (
            element("div", css=css, style=f"height:{100 * amount / most:.1f}%")
            for amount, css in ((lost, "cut"), (count, "passed"))
            if amount
        )
        low, high = map(_edge, edges[place : place + 2])
        label = [element("span", low)] if place % every == 0 else []
        title = f"{low} to under {high}: {count:,}" + (f" passed, {lost:,} cut" if cut else "")
        return element("div", *parts, *label, title=title)

    return element("div", *map(column, range(len(pairs))), css="plot")


def _edge(value: float) -> str:
    for size, letter in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= max(size, 1e4):
            return f"{value / size:.10g}{letter}"
    return f"{value:.10g}"
