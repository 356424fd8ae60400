"""Which files are licence files, and what several of them in one folder add up to."""

import re
from collections.abc import Mapping

from codemill.documents import all_of
from codemill.spdx.allowed import is_permissive
from codemill.spdx.expressions import (
    UNKNOWN,
    any_of,
    families,
    holds,
    spdx_spelling,
)
from codemill_stages._shared.file_kinds import LICENSE_NAME
from codemill_stages._shared.licenses.texts import file_license, lists_bundled_code

#: Where a project that follows REUSE keeps the texts of its licences.
REUSE_FOLDER = "LICENSES/"

#: Every pattern below needs one of these, and few paths have any.
_MAY_BE_ONE = re.compile(r"cen[sc]e|copy|eula|[gmeu]pl|cddl|sspl|busl|cc-by")
_NAME = re.compile(rf"(?:mit-|un)?(?:{LICENSE_NAME})(?:[-_.][\w.+-]*)?", re.I)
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
_FOR_DOCS = re.compile(rf"(?:{LICENSE_NAME})[-_.](docs?|documentation)(?:\.txt|\.md)?", re.I)
#: A wheel keeps its licence here, for all that is in it.
_WHEEL_METADATA = re.compile(r"[^/]+\.dist-info(?:/licenses)?")
#: A page of documentation that only includes the real file, or a link that was saved as text.
_STUB = re.compile(
    r"(?:include(?:::|\}|_relative|-markdown| ['\"])|--8<--|\A\.\./).*(?:LICEN[SC]E|COPYING)"
)
#: Such a page's title may name the licence, which is too little to be recognised as one.
_TITLE = re.compile(r"\A\s*(?:#+ .*|.+\n[=~-]{3,})\n")
_LONGEST_STUB = 500  # characters


def license_place(path: str) -> tuple[str, str] | None:
    """The folder that a licence file speaks for, and its name from there. None for other files."""
    if not _MAY_BE_ONE.search(path.casefold()):
        return None
    folder, _, name = path.rpartition("/")
    if f"/{folder}/".endswith(f"/{REUSE_FOLDER}") and _reuse_id(name):
        folder, name = folder.rpartition("/")[0], REUSE_FOLDER + name
    elif docs := _FOR_DOCS.fullmatch(name):
        if folder.rpartition("/")[2].lower() not in ("doc", "docs", "documentation"):
            folder = f"{folder}/{docs[1].lower()}".lstrip("/")
    elif not (_is_license_name(name) or _TERMS.fullmatch(name)):
        return None
    return "" if _WHEEL_METADATA.fullmatch(folder) else folder, name


def folder_license(texts: Mapping[str, str], above: str | None = None) -> str | None:
    """The licence that a folder's licence files add up to, by the names from `license_place`.

    One that is not recognised makes it None, whatever the licence `above` is.
    """
    found = {name: _license(name, text) for name, text in texts.items() if not is_stub(text)}
    if not found:
        return above
    stated = {
        name: license or UNKNOWN
        for name, license in found.items()
        if license or not _adds_nothing(name, texts[name], found)
    }
    if own := {name: stated[name] for name in stated if not name.startswith(REUSE_FOLDER)}:
        stated = own | {name: stated[name] for name in stated if not is_permissive(stated[name])}

    offered = {license for name, license in stated.items() if _is_named_for(name, license)}
    licenses = set(stated.values())
    if len(alternatives := set(filter(is_permissive, offered))) > 1:
        choice = any_of(alternatives)
        licenses = {choice, *(one for one in licenses if not families(one) <= families(choice))}
    # A file that offers a choice in so many words covers the texts that it chooses among.
    for choice in [license for license in licenses if " OR " in license]:
        licenses -= {license for license in offered if holds(choice, license.__eq__)}
    # The LGPL is a supplement to the GPL, whose text GNU's layout puts beside it.
    for name, license in stated.items():
        if license.startswith("LGPL-3"):
            licenses.discard("GPL-3.0-only")
        elif license.startswith("LGPL") and "LESSER" in name.upper():
            licenses.discard("GPL-2.0-only")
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
    if not name.startswith(REUSE_FOLDER):
        return found
    # The name tells -only from -or-later, which the text cannot. It does not excuse a changed text.
    claimed = _reuse_id(name.removeprefix(REUSE_FOLDER)) or UNKNOWN
    return found if found and is_permissive(claimed) and not is_permissive(found) else claimed


def is_stub(text: str) -> bool:
    if len(text) > _LONGEST_STUB or not _STUB.search(text):
        return False
    stated = file_license(text)
    return not (file_license(_TITLE.sub("", text)) if stated == UNKNOWN else stated)


def _adds_nothing(name: str, text: str, others: Mapping[str, str | None]) -> bool:
    """Whether a file with no licence only says which of the others to read, or what is bundled."""
    cites = any(other in text for other, license in others.items() if license)
    is_appendix = bool(re.match(r"(?i)\w+[-_.](?!txt|md|rst)", name)) and lists_bundled_code(text)
    return not _TERMS.fullmatch(name) and (not text.strip() or cites or is_appendix)


def _is_named_for(name: str, license: str) -> bool:
    """Whether a file is named for its licence, as LICENSE-APACHE and UNLICENSE are."""
    word = re.split(r"[-\d]", license.lower().lstrip("0"))[0]
    return " " not in license and not name.startswith(REUSE_FOLDER) and word in name.lower()
