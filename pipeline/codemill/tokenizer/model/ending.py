"""The EOS that a trained tokenizer's post-processor puts after a text.

A server would end every prompt with it, so a tokenizer that is served without code is saved without
it. The digest is of the file that has it. Each of these two edits undoes the other to the byte.
"""

import re

from codemill.tokenizer.format import controls as c

_TRAINED = re.compile(rf'"id":\s*4,\s*"content":\s*"{c.NEWLINE}"'.encode())
#: The template for one text, as far as `<bos> $A`.
_TEMPLATE = re.compile(
    rb'"single":\s*\[(\s*\{[^}]*"<bos>"[^}]*\}\s*\}),\s*\{\s*"Sequence"[^}]*\}\s*\}'
)


def without_eos(definition: bytes) -> bytes:
    before, eos, after = _around_eos(definition)
    return before + after.removeprefix(eos)


def with_eos(definition: bytes) -> bytes:
    before, eos, after = _around_eos(definition)
    return before + eos + after if re.match(rb"\s*\]", after) else definition


def _around_eos(definition: bytes) -> tuple[bytes, bytes, bytes]:
    """What precedes its place, its entry laid out as that of the BOS is, and the rest."""
    if not (_TRAINED.search(definition) and (template := _TEMPLATE.search(definition))):
        return definition, b"", b""
    entry = b"," + template[1].replace(c.BOS.encode(), c.EOS.encode())
    return definition[: template.end()], entry, definition[template.end() :]
