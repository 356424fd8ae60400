"""Ids back to text. Any sequence of valid ids decodes, however a model has mangled the grammar."""

import codecs
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from codemill.errors import UsageError
from codemill.syntax import indent
from codemill.syntax.indent import Restorer
from codemill.syntax.languages import LANGUAGES
from codemill.tokenizer import controls as c
from codemill.tokenizer.vocabulary import Vocabulary

IdsLike = Sequence[int] | np.ndarray

_UNITS = {token: unit for unit, token in c.UNIT_TOKENS.items()}
_LANGUAGES = {language.token: name for name, language in LANGUAGES.items()}
_TASKS = {token: task for task, token in c.TASKS.items()}
_STARTS_FILE = (c.BOS, c.EOS, c.REPO_NAME, c.FILE_SEP, c.PROMPT)
_STRUCTURE = (*_STARTS_FILE, c.GO_VERSION, c.CODE, *c.FIM, *_UNITS, *_LANGUAGES, *_TASKS)
_CONTEXT = 6  # ids that a tokenizer without bytes sees again, to space the next ones rightly


class Spelling:
    """What each id stands for, with the markers as the bytes that `Restorer` reads."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        ids = vocabulary.controls
        #: The ids that steer the decoder. Of two roles with one token, EOS wins over BOS.
        self.structure = {ids[name]: name for name in _STRUCTURE if name in ids}
        written = {c.NEWLINE: b"\n", c.INDENT: indent.INDENT, c.DEDENT: indent.DEDENT}
        written |= {name: bytes([byte]) for byte, name in c.ESCAPES.items()}
        #: The ids that are not the model's to decode.
        self.literal = dict.fromkeys(vocabulary.special, b"")
        self.literal |= {ids[name]: data for name, data in written.items() if name in ids}
        if not vocabulary.byte_level and "\n" in vocabulary.ids:
            self.literal[vocabulary.ids["\n"]] = b"\n"

    @cached_property
    def table(self) -> list[bytes]:
        """Of a byte-level vocabulary."""
        old, new = indent.INDENT + indent.DEDENT, b"\xf8\xf8"  # as invalid as they were
        if self.vocabulary.settings.indent == "merged":
            old, new = old + bytes([c.INDENT_BYTE, c.DEDENT_BYTE]), new + old
        markers = bytes.maketrans(old, new)
        tokens = enumerate(self.vocabulary.token_bytes)
        return [self.literal.get(id, data.translate(markers)) for id, data in tokens]

    def checked(self, ids: IdsLike | Any) -> list[int]:
        """Takes a list, a NumPy array or a tensor."""
        try:
            array = np.asarray(ids.cpu() if hasattr(ids, "cpu") else ids)
        except ValueError:  # rows of different lengths
            array = np.empty((0, 0))
        if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
            raise UsageError(
                "expected one flat sequence of whole numbers; decode_batch takes several."
            )
        size = self.vocabulary.size
        if array.size and not 0 <= int(array.min()) <= int(array.max()) < size:
            place = next(i for i, id in enumerate(array.tolist()) if not 0 <= id < size)
            raise UsageError(
                f"id {array[place]} at position {place} is outside the vocabulary "
                f"(0 to {size - 1}). Is this the tokenizer that made the ids?"
            )
        return array.tolist()  # type: ignore[no-any-return]

    def shown(self, id: int) -> bytes:
        """A token for people to read: control tokens and markers by name."""
        vocabulary = self.vocabulary
        if id in vocabulary.special or not vocabulary.byte_level:
            return vocabulary.tokens.get(id, "").replace("\u2581", " ").encode()
        data = self.table[id].replace(indent.INDENT, c.INDENT.encode())
        return data.replace(indent.DEDENT, c.DEDENT.encode())


class _Reader:
    """Bytes for runs of ids. A vocabulary without bytes needs its own decoder, and context."""

    def __init__(self, spelling: Spelling) -> None:
        self._spelling = spelling
        self._seen: list[int] = []
        self._held: list[int] = []  # part of a character

    def read(self, ids: Sequence[int]) -> bytes:
        if self._spelling.vocabulary.byte_level:
            return b"".join(map(self._spelling.table.__getitem__, ids))
        chunks = []
        for id in ids:
            if (literal := self._spelling.literal.get(id)) is None:
                self._held.append(id)
            elif literal:
                chunks += [self.flush(), literal]
        return b"".join([*chunks, self._release(final=False)])

    def flush(self) -> bytes:
        data, self._seen = self._release(final=True), []
        return data

    def _release(self, *, final: bool) -> bytes:
        if not self._held:
            return b""
        decode = self._spelling.vocabulary.reference.decode
        text: str = decode(self._seen + self._held, False)[len(decode(self._seen, False)) :]
        if text.endswith("\ufffd") and not final:
            return b""
        self._seen, self._held = (self._seen + self._held)[-_CONTEXT:], []
        return text.encode()


class Sample(NamedTuple):
    """A prompt and code sample, read back."""

    language: str | None
    task: str | None
    prompt: str
    code: str


@dataclass
class _File:
    """The state of the file that is being decoded."""

    body: Restorer
    #: Where text goes: body, suffix, prompt or field.
    section: str = "body"
    suffix: Restorer = field(default_factory=Restorer)
    suffix_text: bytes = b""
    #: Whether it has indent markers and is no FIM document, whose cut lines have their own rule.
    relative: bool = False


class Decoder:
    """Decodes ids as they come. `CodeTokenizer.decoder` makes one.

    The suffix of a FIM document comes out when the document ends, so the text is in order.
    """

    def __init__(self, spelling: Spelling, unit: str) -> None:
        self._spelling, self._unit = spelling, unit
        self._reader = _Reader(spelling)
        self._utf8 = codecs.getincrementaldecoder("utf-8")("replace")
        self._file = _File(Restorer(unit))
        self._language: str | None = None
        self._task: str | None = None
        self._prompt: bytes | None = None

    def feed(self, ids: IdsLike | int) -> str:
        """The text that these ids complete. Half a character or bare indentation is held back."""
        single = not isinstance(ids, list | tuple) and np.ndim(ids) == 0
        run = self._spelling.checked([int(cast(int, ids))] if single else ids)
        structure, chunks, start = self._spelling.structure, [], 0
        for place in [place for place, id in enumerate(run) if id in structure]:
            chunks.append(self._text(self._reader.read(run[start:place]) + self._reader.flush()))
            chunks.append(self._control(structure[run[place]]))
            start = place + 1
        chunks.append(self._text(self._reader.read(run[start:])))
        return self._utf8.decode(b"".join(chunks))

    def finish(self) -> str:
        """Whatever was held back."""
        return self._utf8.decode(self._text(self._reader.flush()) + self._end_file(), final=True)

    def skip(self, prompt: IdsLike) -> None:
        """Take a prompt's state, and none of its text."""
        self.feed(prompt)
        body = self._file.body
        if (typed := body.flush()) and self._file.relative:  # it ends in a line's indentation
            body.level = (len(typed) - len(typed.lstrip(body.unit[:1]))) // len(body.unit)
        self._file.suffix_text, self._file.suffix = b"", Restorer()

    def line_of(self, ids: IdsLike, position: int) -> int | None:
        """The line of the decoded text on which a token starts; None if it is in the header."""
        mark = uuid.uuid4().hex  # follows the token wherever decoding moves it
        text = self.feed(ids[:position]) + self._utf8.decode(self._text(mark.encode()))
        before, found, _ = (text + self.feed(ids[position:]) + self.finish()).partition(mark)
        return before.count("\n") + 1 if found else None

    def sample(self, ids: IdsLike) -> Sample:
        code = self.feed(ids) + self.finish()
        if self._prompt is None:
            raise UsageError(f"these ids hold no {c.PROMPT}, so they are no sample. Use decode.")
        return Sample(self._language, self._task, self._prompt.decode(errors="replace"), code)

    def _text(self, data: bytes) -> bytes:
        file = self._file
        if file.section == "field":
            _, newline, data = data.partition(b"\n")
            file.section = "body" if newline else "field"
        if file.section == "suffix":
            file.suffix_text += file.suffix.feed(data)
        elif file.section == "prompt":
            self._prompt = (self._prompt or b"") + data
        elif data:
            return file.body.feed(data)
        return b""

    def _control(self, name: str) -> bytes:
        ended = self._end_file() if name in _STARTS_FILE else b""
        file = self._file
        if name in _LANGUAGES:
            self._language = _LANGUAGES[name]
        elif name in _TASKS:
            self._task = _TASKS[name]
        elif name in _UNITS:
            file.body.unit = file.suffix.unit = _UNITS[name].encode()
            file.relative = True
            file.section = "body" if file.section == "field" else file.section
        elif name in (c.REPO_NAME, c.FILE_SEP, c.GO_VERSION):
            file.section = "field"
        elif name == c.PROMPT:
            file.section, self._prompt = "prompt", b""
        else:
            file.section = "suffix" if name == c.FIM_SUFFIX else "body"
            file.relative = file.relative and name not in c.FIM
        return ended

    def _end_file(self) -> bytes:
        file, self._file = self._file, _File(Restorer(self._unit))
        return file.body.flush() + file.suffix_text + file.suffix.flush()


def show(spelling: Spelling, ids: Iterable[int]) -> str:
    gap = b"" if spelling.vocabulary.byte_level else b" "
    return gap.join(map(spelling.shown, ids)).decode(errors="replace")
