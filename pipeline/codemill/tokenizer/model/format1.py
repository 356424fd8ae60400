"""Gives a tokenizer of the first release the rules that it does not store.

That release tagged five languages, and gave no tag to a definition with a syntax error in it.
`format1.json` has its descriptions and queries, which decide those tokenizers' ids and never
change. Format 2 still went by them for each of the five that a tokenizer did not store.
"""

import json
from importlib import resources
from typing import Any


def with_rules(stored: dict[str, Any]) -> dict[str, Any]:
    """The settings in a `codemill.json` of any format, with every language that they tag."""
    if stored["format_version"] > 2 or not (stored.get("tags") or stored.get("indent")):
        return stored
    implied = json.loads((resources.files(__package__) / "format1.json").read_bytes())
    return stored | {"languages": implied | stored.get("languages", {})}
