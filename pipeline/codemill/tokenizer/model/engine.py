"""Text pieces to ids: through `fastokens` where it agrees with `tokenizers`, the reference."""

import json
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate, chain, filterfalse, pairwise
from typing import Any

import fastokens
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from codemill._util.arrays import Ints, edges, groups_of
from codemill.errors import CodemillError
from codemill.tokenizer.format.stream import Ids
from codemill.tokenizer.model.vocabulary import METASPACE, Vocabulary

# The two must agree on these before the fast engine is used at all.
_PROBES = (
    "def f(x):\n\tif x's >= 12345:  \r\n\n        return   'A' <eos><|endoftext|></s>\n",
    " leading\x0efunc\x0f}\n Größe e\u0301 \u00a0\u3000円周率 \U0001f469\u200d\U0001f373 \ufb02 ",
    "".join(map(chr, range(0x180))),
    "".join(map(chr, [*range(0x20, 0x7F), *range(0xC0, 0x180)])) + "  1\n\n2 3'4",
    "",
)
_DISPUTED = "\u180e"  # whitespace to fastokens, and not to the reference
_DIGIT, _ASCII = re.compile("[0-9]"), bytes(range(128))
#: Every digit becomes `0`. Whitespace, and the `?` for what is not ASCII, become a space.
_CLASSES = bytes.maketrans(b"123456789\t\n\v\f\r\x1c\x1d\x1e\x1f?", b"0" * 9 + b" " * 10)
_AFTER_BLANKS = re.compile(b"0(?<=  0)")
_NUMBERS = {"Nd", "Nl", "No", "Cn"}
_EACH_DIGIT = {"type": "Digits", "individual_digits": True}
_GPT2_SPLIT = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}
_CHECKED_SHARE = 0.0005  # of the text; the reference is a hundred times slower
_EXCERPT = 250  # characters that are compared at a time
_REFERENCE_BATCH = 250_000  # characters; it needs two hundred bytes of memory for each


class Engine:
    def __init__(self, vocabulary: Vocabulary, *, fast: bool = True) -> None:
        self._vocabulary = vocabulary
        self._may_be_fast = fast
        self._excerpts_due = 8.0  # so that a small run is checked too

    @cached_property
    def _fast(self) -> fastokens.Tokenizer | None:
        if not (self._may_be_fast and self._vocabulary.byte_level):
            return None
        probes = (*_PROBES, " ".join(self._vocabulary.special.values()))
        definition = self._vocabulary.engine_definition
        if self._after_digits:
            definition = json.dumps(json.loads(definition) | {"pre_tokenizer": self._after_digits})
        try:
            fast = fastokens.Tokenizer.from_json_str(definition)
        except ValueError:
            return None
        pairs = ((self._encode_fast(fast, [own]), self._encode_slow([own])) for own in probes)
        return fast if all(np.array_equal(ids, true) for (ids, _), (true, _) in pairs) else None

    @cached_property
    def _after_digits(self) -> dict[str, Any] | None:
        """The rest of a pre-tokenizer that first sets each digit apart, as StarCoder2's does.

        fastokens is twenty times as fast without that step. If no token joins a digit to anything,
        all that the step does is to keep whole the whitespace before a digit, and a cut does too.
        """
        spec, special = self._vocabulary.spec, self._vocabulary.special
        steps = (spec.get("pre_tokenizer") or {}).get("pretokenizers", ())
        if (
            len(steps) != 2
            or steps[0] != _EACH_DIGIT
            or not _GPT2_SPLIT.items() <= steps[1].items()
        ):
            return None
        long = (own for own, id in self._vocabulary.ids.items() if own[1:] and id not in special)
        matches_text = any(token["id"] not in special for token in spec["added_tokens"])
        is_plain = not (matches_text or spec.get("normalizer") or _DIGIT.search("".join(long)))
        return steps[1] if is_plain else None

    @cached_property
    def _is_special(self) -> np.ndarray:
        table = np.zeros(self._vocabulary.size, bool)
        table[list(self._vocabulary.special)] = True
        return table

    @cached_property
    def _ordinary(self) -> tuple[int, int]:
        """The two ids between which lie most of the others, and no special one."""
        special = [-1, *sorted(self._vocabulary.special), self._vocabulary.size]
        return max(pairwise(special), key=lambda pair: pair[1] - pair[0])

    @cached_property
    def _token_bytes(self) -> pa.Array:
        return pa.array(self._vocabulary.token_bytes, pa.large_binary())

    def encode(self, pieces: Sequence[str], *, check: bool = False) -> tuple[Ids, Ints]:
        """All the ids, and each piece's offset. `check` compares a sample with the reference."""
        ids, offsets = self._encode(pieces)
        if check and self._fast:
            self._check(pieces)
        low, high = self._ordinary
        if len(ids) and not low < ids.min() <= ids.max() < high and self._is_special[ids].any():
            return _flatten([self._encode(self.fragments(piece))[0].tolist() for piece in pieces])
        return ids, offsets

    def changed(self, pieces: pa.Array, ids: Ids, offsets: Ints) -> Ints:
        """The pieces that their ids do not spell, or all if only decoding can tell."""
        if not self._vocabulary.has_bytes:
            return np.arange(len(pieces))
        tokens = pa.LargeListArray.from_arrays(offsets, self._token_bytes.take(ids))
        spelled = pc.binary_join(tokens, pa.scalar(b"", pa.large_binary()))
        return np.flatnonzero(pc.not_equal(spelled, pieces.cast(pa.large_binary())))

    def fragments(self, piece: str) -> list[str]:
        """The piece, or if it would yield a special id, the piece cut inside each such token."""
        ids, _ = self._encode([piece])
        hits = {self._vocabulary.special[id] for id in ids[self._is_special[ids]].tolist()}
        if not hits or len(piece) < 2:
            return [piece]
        if self._vocabulary.settings.layout.leading_space:
            hits = {token.replace(METASPACE, " ") for token in hits}
        found = re.finditer("|".join(map(re.escape, sorted(hits))), piece)
        cuts = [match.start() + 1 for match in found if match.start() + 1 < len(piece)]
        bounds = [0, *(cuts or [len(piece) // 2]), len(piece)]
        return [part for a, b in pairwise(bounds) for part in self.fragments(piece[a:b])]

    def _encode(self, pieces: Sequence[str]) -> tuple[Ids, Ints]:
        return self._encode_fast(self._fast, pieces) if self._fast else self._encode_slow(pieces)

    def _encode_fast(self, fast: fastokens.Tokenizer, pieces: Sequence[str]) -> tuple[Ids, Ints]:
        try:
            parts = list(map(_cut_before_digits, pieces)) if self._after_digits else []
            if sum(map(len, parts)) > len(parts):
                ids, offsets = _flat(fast, chain.from_iterable(parts))
                offsets = offsets[[0, *accumulate(map(len, parts))]]
            else:
                ids, offsets = _flat(fast, pieces)
        except ValueError:  # a byte has no token, and the reference drops it
            return self._encode_slow(pieces)
        if not any(map(self._is_disputed, filterfalse(str.isascii, pieces))):
            return ids, offsets
        rows = [
            self._encode_slow([piece])[0] if self._is_disputed(piece) else row
            for piece, row in zip(pieces, np.split(ids, offsets[1:-1]), strict=True)
        ]
        return np.concatenate(rows), edges(list(map(len, rows)))

    def _is_disputed(self, piece: str) -> bool:
        """Only ASCII digits are set apart here. An unassigned character may be a digit by now."""
        others = {*piece.encode().translate(None, _ASCII).decode()} if self._after_digits else ()
        return _DISPUTED in piece or not _NUMBERS.isdisjoint(map(unicodedata.category, others))

    def _encode_slow(self, pieces: Sequence[str]) -> tuple[Ids, Ints]:
        encode = self._vocabulary.reference.encode_batch_fast
        runs = groups_of([*map(len, pieces)], _REFERENCE_BATCH, 1)
        encodings = chain.from_iterable(
            encode(list(pieces[run]), add_special_tokens=False) for run in runs
        )
        return _flatten([encoding.ids for encoding in encodings])

    def _check(self, pieces: Sequence[str]) -> None:
        """Compare the two engines on excerpts from all over the batch."""
        bounds = edges(np.fromiter(map(len, pieces), np.int64, len(pieces)))
        due = self._excerpts_due + bounds[-1] * _CHECKED_SHARE / _EXCERPT
        count, self._excerpts_due = divmod(due, 1)
        places = np.linspace(0, bounds[-1], int(count) * bool(bounds[-1]), False, dtype=int)
        numbers = bounds.searchsorted(places, "right") - 1
        starts = zip(numbers.tolist(), (places - bounds[numbers]).tolist(), strict=True)
        excerpts = [pieces[number][start : start + _EXCERPT] for number, start in starts]
        if excerpts and not self._agree(excerpts):
            excerpt = min(excerpts, key=lambda excerpt: self._agree([excerpt]))
            raise CodemillError(
                f"fastokens and tokenizers give different ids for {excerpt[:60]!r}. "
                "Use the slower of the two: --set encode.engine=reference"
            )

    def _agree(self, pieces: Sequence[str]) -> bool:
        fast, slow = self._encode(pieces), self._encode_slow(pieces)
        return np.array_equal(fast[0], slow[0]) and np.array_equal(fast[1], slow[1])


def _cut_before_digits(piece: str) -> list[str]:
    """Before those that follow two characters which may be whitespace."""
    classes = piece.encode("ascii", "replace").translate(_CLASSES)
    cuts = [found.start() for found in _AFTER_BLANKS.finditer(classes)]
    return [piece[start:end] for start, end in pairwise([0, *cuts, None])] if cuts else [piece]


def _flat(fast: fastokens.Tokenizer, pieces: Iterable[str]) -> tuple[Ids, Ints]:
    ids, offsets = fast.encode_batch_flat(list(pieces), split_special_tokens=True)
    return np.frombuffer(ids, "<u4"), np.frombuffer(offsets, "<i8")


def _flatten(rows: Sequence[Sequence[int]]) -> tuple[Ids, Ints]:
    offsets = edges([*map(len, rows)])
    return np.fromiter(chain.from_iterable(rows), np.uint32, offsets[-1]), offsets
