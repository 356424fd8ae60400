"""The form in which a row's path, repository, licence and other labels are stored."""

import re
from typing import Any

from codemill.toolkit import on_one_line, without_credentials
from codemill_stages._shared.licenses import from_labels
from codemill_stages.ingest.columns.evidence import is_missing

_QUOTED = re.compile(r"""['"]([^'"]*)['"]""")


def cleaned(role: str, value: Any) -> Any:
    if value is None or role == "task":
        return value
    if role in ("license", "repo") and isinstance(value, str) and value.startswith("["):
        value = _QUOTED.findall(value) or value  # a list that was saved in a CSV file
    if role == "license":
        return _license(value)
    if role in ("vendored", "generated"):  # a mark that is not set leaves it to `filter`
        return str(value).lower() in ("true", "1") or None
    if role == "repo" and isinstance(value, list):  # as opt-outs take several
        names = (_label(name) for name in value if not is_missing(name))
        return ",".join(filter(None, names)) or None
    if role == "path":  # Windows writes it with backslashes
        return (_label(str(value).replace("\\", "/")) or "").lstrip("/") or None
    return _label(value)


def _label(value: Any) -> str | None:
    return on_one_line(without_credentials(str(value).strip())) or None


def _license(value: Any) -> str | None:
    names = value if isinstance(value, list) else [value]
    return from_labels(filter(None, (_label(name) for name in names if not is_missing(name))))
