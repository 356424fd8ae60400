"""The licence that a package declares in its manifest."""

import json
import re
import tomllib
from functools import lru_cache
from typing import Any

from codemill.documents import all_of
from codemill.spdx.allowed import is_permissive
from codemill.spdx.expressions import UNKNOWN, any_of
from codemill_stages._shared.licenses.folders import license_place
from codemill_stages._shared.licenses.texts import label_license

#: The fields that may hold it, by the manifest's name.
MANIFESTS = {
    "package.json": ("license", "licenses"),
    "composer.json": ("license",),
    "Cargo.toml": ("package.license", "package.license-file", "workspace.package.license"),
    "pyproject.toml": (
        "project.license",
        "project.license.file",
        "tool.poetry.license",
        "project.classifiers",
    ),
}
_CLASSIFIER = r"License :: (?:OSI Approved :: )?(?!OSI Approved)([^']*)"


def with_manifests(license: str | None, own: bool, manifests: dict[str, str]) -> str | None:
    """A folder's licence, given that of the licence files, which are its `own` or further up.

    A manifest may make a licence stricter, but frees nothing that a licence file binds.
    """
    declared = all_of(filter(None, (_declared(*manifest) for manifest in manifests.items())))
    is_open = license is None or is_permissive(license)
    if declared and is_permissive(declared):
        return declared if is_open and not own else license
    return declared if declared and (is_open or not own) else license


@lru_cache(64)
def _declared(name: str, text: str) -> str | None:
    try:
        manifest = json.loads(text) if name.endswith(".json") else tomllib.loads(text)
    except (ValueError, RecursionError):  # such as a template of one
        return _license(re.findall(r"""(?m)^[ \t"]*license"? ?[:=] ?"(.*?)\"""", text)[:1])
    for field in MANIFESTS[name]:
        value = manifest
        for key in field.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if key == "classifiers":
            value = re.findall(_CLASSIFIER, str(value))
        found = _license(f"SEE LICENSE IN {value}" if value and key.endswith("file") else value)
        if found and (name, found) != ("package.json", "ISC"):  # `npm init` writes that unasked
            return found
    return None


def _license(value: Any) -> str | None:
    """A list offers a choice. A licence file that it names is read anyway, and adds nothing."""
    if isinstance(value, list):
        return any_of(filter(None, (_license(one) for one in value if not isinstance(one, list))))
    label = value.get("type") or value.get("text") if isinstance(value, dict) else value
    if not isinstance(label, str):
        return None
    if label.upper().startswith("SEE LICENSE IN"):
        return None if license_place(label.split()[-1].strip("<>'\"")) else UNKNOWN
    return label_license(re.sub(r"(?<=\w)/(?=[A-Z])", " OR ", label))
