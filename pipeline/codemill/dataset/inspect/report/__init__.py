"""One self-contained HTML page about a version. Every list is capped, so its size is too."""

from base64 import b64encode
from hashlib import sha256
from importlib import resources
from pathlib import Path

import jinja2
import pyarrow as pa

from codemill._util.text import counted, in_bytes, printable
from codemill.dataset.inspect.attention import concerns, dominance
from codemill.dataset.inspect.funnels import funnels
from codemill.dataset.inspect.omissions import omissions
from codemill.dataset.inspect.report.columns import column_summaries, shortened
from codemill.dataset.inspect.report.facts import (
    MOST_LISTED,
    drops_of,
    listed_files,
    repos_of,
    tokens_of,
)
from codemill.dataset.manifest import by_language, license_amounts
from codemill.dataset.output.copies import copy_target, report_path, writing_copy
from codemill.dataset.reader import DatasetLike, opened
from codemill.dataset.tables.regrouping import LISTED, Ranking
from codemill.documents import COMMIT_DIGITS, USED
from codemill.store.ledger import StageReport
from codemill.tokenizer.display import fragments
from codemill.version_files import TOKENS


def report(dataset: DatasetLike, output: str | Path | None = None) -> Path:
    """Write the HTML page about a version, by default to `reports/VERSION.html` beside it."""
    dataset = opened(dataset)
    path = copy_target(dataset, output, default := report_path(dataset.version))
    if path.is_dir():
        path /= Path(default).name
    manifest, left_out, repos = dataset.manifest, omissions(dataset), repos_of(dataset)
    licenses, unit = license_amounts(manifest)
    listed = pa.concat_tables(listed_files(dataset, kept=kept) for kept in (True, False))
    script = (resources.files(__name__) / "page.js").read_text()
    template = templates().get_template("page.html")
    page = template.render(
        dataset=dataset,
        manifest=manifest,
        attention=[*concerns(manifest, left_out), *dominance(repos, unit)],
        funnels=funnels([StageReport(**stage) for stage in manifest["stages"]], left_out.others),
        languages=by_language(manifest),
        unit=unit,
        repos=repos,
        licenses=licenses,
        left_out=left_out,
        listed=listed.sort_by([(name, "ascending") for name in ("repo", "path", "id")]).to_pylist(),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        drops=drops_of(dataset),
        tokens=tokens_of(dataset) if dataset.kind == TOKENS else None,
        columns=column_summaries(dataset),
    )
    with writing_copy(dataset, path) as temporary:
        temporary.write_bytes(page.encode())
    return path


def templates(*packages: str) -> jinja2.Environment:
    """The templates in this package and in others, for pages that show users' text safely."""
    loaders = [jinja2.PackageLoader(name, "") for name in (*packages, __name__)]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "bytes": in_bytes,
        "counted": counted,
        "each": lambda groups, name: [(group, groups[group][name]) for group in groups],
        "edge": _edge,
        "percent": "{:.1%}".format,
        "ranking": Ranking.of,
        "shortened": shortened,
    }
    environment.globals |= {
        "COMMIT_DIGITS": COMMIT_DIGITS,
        "LISTED": LISTED,
        "MOST_LISTED": MOST_LISTED,
        "USED": USED,
        "fragments": fragments,
    }
    return environment


def _shown(value: object) -> object:
    """Format a value for the page: numbers get commas, and control characters become escapes."""
    if hasattr(value, "__html__"):
        return value
    return f"{value:,}" if isinstance(value, int) else printable(str(value))


def _edge(value: float) -> str:
    for size, letter in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= max(size, 1e4):
            return f"{value / size:.10g}{letter}"
    return f"{value:.10g}"
