"""A little HTML. Everything that is not already `Html` is escaped, so users' text stays text."""

import html
from collections.abc import Iterable, Sequence

from codemill._util.text import printable

_LONGEST_CELL = 160  # characters


class Html(str):
    """Markup that is safe to put in the page as it is."""


def text(value: object) -> Html:
    if isinstance(value, Html):
        return value
    return Html(html.escape(printable(f"{value:,}" if isinstance(value, int) else str(value))))


def join(items: Iterable[object]) -> Html:
    return Html("".join(map(text, items)))


def element(name: str, *children: object, css: str = "", style: str = "") -> Html:
    attributes = "".join(
        f' {key}="{text(it)}"' for key, it in (("class", css), ("style", style)) if it
    )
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
            element("td", remark, css="number faint"),
        )
        for label, amount, remark in rows
    )
    return element("table", *cells) if rows else element("p", "None.", css="faint")


def section(title: str, *children: object, css: str = "") -> Html:
    return element("section", element("h2", title), *children, css=css)
