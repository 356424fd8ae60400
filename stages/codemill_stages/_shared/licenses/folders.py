"""Which files are licence files, and what several of them in one folder add up to."""

import re
from collections.abc import Mapping

from codemill_stages._shared.licenses.allowed import is_permissive
from codemill_stages._shared.licenses.expressions import (
    UNKNOWN,
    all_of,
    any_of,
    families,
    holds,
    spdx_spelling,
)
from codemill_stages._shared.licenses.texts import file_license

_REUSE = "LICENSES/"
#: Every pattern below needs one of these, and few paths have any.
_MAY_BE_ONE = re.compile(r"cen[sc]e|copy|eula|[gmeu]pl|cddl|sspl|busl|cc-by")
_NAME = re.compile(r"(?:mit-|un)?(?:licen[sc]e|copying)(?:[-_.][\w.+-]*)?", re.I)
#: After the last dot of a name such as `license.txt` or `copying.lesser`, but not `license.sh`.
_ENDING = re.compile(
    r"txt|text|md|markdown|rst|adoc|html?|rtf|mit|bsd|isc|zlib|lib|lesser"
    r"|(?:apache|[al]?gpl|mpl|cc0|v?\d)[\w+-]*",
    re.I,
)
#: Terms under their own name. A stray `apache-2.0.txt` is left out: it would free its neighbours.
_TERMS = re.compile(
    r"(?:(?:\w+[-_ ])?eula(?:[-_ ][\w-]+)?|(?:end[-_ ]user[-_ ])?licen[sc]e[-_ ]?agreement"
    r"|(?:gnu[-_ ]?)?[al]?gpl(?:[-_ ]?v?\d(?:\.\d)?)?(?:\+|-only|-or-later)?"
    r"|(?:mpl|epl|eupl|cddl|sspl|busl|cc-by(?:-nc|-sa|-nd)*)[-_]?v?\d(?:\.\d)?)"
    r"(?:\.(?:txt|text|md|markdown|rst|html?|rtf))?",
    re.I,
)
#: The licence of the documentation, which speaks for the folder of that name.
_FOR_DOCS = re.compile(r"(?:licen[sc]e|copying)[-_.](docs?|documentation)(?:\.txt|\.md)?", re.I)
#: A wheel keeps its licence here, for all that is in it.
_WHEEL_METADATA = re.compile(r"[^/]+\.dist-info(?:/licenses)?")
#: A page of documentation that only includes the real file, or a link that was saved as text.
_STUB = re.compile(
    r"(?:include(?:::|\}|_relative|-markdown| ['\"])|--8<--|\A\.\./).*(?:LICEN[SC]E|COPYING)"
)
_LONGEST_STUB = 500  # characters


def license_place(path: str) -> tuple[str, str] | None:
    """Of a licence file: the folder that it speaks for, and its name from there."""
    if not _MAY_BE_ONE.search(path.casefold()):
        return None
    folder, _, name = path.rpartition("/")
    if f"/{folder}/".endswith(f"/{_REUSE}") and _reuse_id(name):
        folder, name = folder.rpartition("/")[0], _REUSE + name
    elif docs := _FOR_DOCS.fullmatch(name):
        if folder.rpartition("/")[2].lower() not in ("doc", "docs", "documentation"):
            folder = f"{folder}/{docs[1].lower()}".lstrip("/")
    elif not (_is_license_name(name) or _TERMS.fullmatch(name)):
        return None
    return "" if _WHEEL_METADATA.fullmatch(folder) else folder, name


def folder_license(texts: Mapping[str, str], above: str | None = None) -> str | None:
    """From a folder's licence files, by the names that `license_place` gives.

    One that is not recognised makes it None, whatever the licence `above` is.
    """
    found = {name: _license(name, text) for name, text in texts.items() if not _is_stub(text)}
    if not found:
        return above
    # A file that only says which of the others to read adds nothing to them.
    stated = {
        name: it or UNKNOWN
        for name, it in found.items()
        if it or _TERMS.fullmatch(name) or not _cites(texts[name], found)
    }
    if own := {name: it for name, it in stated.items() if not name.startswith(_REUSE)}:
        stated = own | {name: it for name, it in stated.items() if not is_permissive(it)}

    offered = {it for name, it in stated.items() if _is_named_for(name, it)}
    licenses = set(stated.values())
    if len(alternatives := set(filter(is_permissive, offered))) > 1:
        licenses = {it for it in licenses if not families(it) <= families(any_of(alternatives))}
        licenses.add(any_of(alternatives))
    # A file that offers a choice in so many words covers the texts that it chooses among.
    choices = [it for it in licenses if " OR " in it]
    licenses -= {it for it in offered if any(holds(one, it.__eq__) for one in choices)}
    return None if licenses == {UNKNOWN} else all_of(licenses)


def _is_license_name(name: str) -> bool:
    if not _NAME.fullmatch(name):
        return False
    stem, dot, ending = name.rpartition(".")
    is_extension = len(ending) <= 4 and ending.islower()  # which LICENSE.python does not have
    return not dot or bool(_ENDING.fullmatch(ending)) or (stem.isupper() and not is_extension)


def _reuse_id(name: str) -> str | None:
    return spdx_spelling(name.removesuffix(".txt").removesuffix(".md"))


def _license(name: str, text: str) -> str | None:
    found = file_license(text)
    if not name.startswith(_REUSE):
        return found
    # The name tells -only from -or-later, which the text cannot. It does not excuse a changed text.
    claimed = _reuse_id(name.removeprefix(_REUSE)) or UNKNOWN
    return found if found and is_permissive(claimed) and not is_permissive(found) else claimed


def _is_stub(text: str) -> bool:
    return len(text) <= _LONGEST_STUB and bool(_STUB.search(text)) and not file_license(text)


def _cites(text: str, files: Mapping[str, str | None]) -> bool:
    return not text.strip() or any(name in text for name, it in files.items() if it)


def _is_named_for(name: str, license: str) -> bool:
    """As LICENSE-APACHE and UNLICENSE are."""
    word = re.split(r"[-\d]", license.lower().lstrip("0"))[0]
    return " " not in license and not name.startswith(_REUSE) and word in name.lower()
