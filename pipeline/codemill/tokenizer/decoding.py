"""Ids back to text. Any sequence of valid ids decodes, however a model has mangled the grammar."""

import codecs
import uuid
from dataclasses import dataclass, field
from typing import NamedTuple, cast

import numpy as np

from codemill.errors import UsageError
from codemill.syntax.indent import Restorer
from codemill.tokenizer.format import controls as c
from codemill.tokenizer.format.comments import PATH_COMMENT, UNDECIDED
from codemill.tokenizer.model.spelling import ByteReader, IdsLike, Spelling

_UNITS = {token: unit for unit, token in c.UNIT_TOKENS.items()}
_LANGUAGES = {token: name for name, token in c.LANGUAGE_TOKENS.items()}
_TASKS = {token: task for task, token in c.TASKS.items()}
_STARTS_FILE = (c.BOS, c.EOS, c.REPO_NAME, c.FILE_SEP, c.PROMPT)
_IN_HEADER = (c.GO_VERSION, c.LANGUAGE, c.CODE, *_UNITS, *_LANGUAGES, *_TASKS)
_STRUCTURE = (*_STARTS_FILE, *_IN_HEADER, *c.FIM)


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
    #: Whether the line that names the language comes first.
    naming: bool = False
    suffix: Restorer = field(default_factory=Restorer)
    suffix_text: bytes = b""
    #: Whether it has indent markers and is no FIM document, whose cut lines have their own rule.
    relative: bool = False
    #: Whether the path's line is still to come, and whether any of the body has come.
    path_ahead: bool = False
    begun: bool = False
    #: The start of the body, while it may yet be a comment with the path.
    held: bytes = b""


class Decoder:
    """Decodes ids as they come. `CodeTokenizer.decoder` makes one.

    The suffix of a FIM document comes out when the document ends, so the text is in order.
    """

    def __init__(self, spelling: Spelling, unit: str, prompt: IdsLike = ()) -> None:
        self._spelling, self._unit = spelling, unit
        ids, self._layout = spelling.vocabulary.controls, spelling.vocabulary.settings.layout
        #: The ids that steer it. Of two roles with one token, EOS wins over BOS.
        self._structure = {ids[name]: name for name in _STRUCTURE if name in ids}
        self._reader = ByteReader(spelling)
        self._utf8 = codecs.getincrementaldecoder("utf-8")("replace")
        self._file = _File(Restorer(unit))
        self._language = b""
        self._task: str | None = None
        self._prompt: bytes | None = None
        self._skip(prompt)

    def feed(self, ids: IdsLike | int) -> str:
        """The text that these ids complete. Half a character or bare indentation is held back."""
        single = not isinstance(ids, list | tuple | str) and np.ndim(ids) == 0
        run = self._spelling.checked([int(cast(int, ids))] if single else ids)
        structure, chunks, start = self._structure, [], 0
        for place in [place for place, id in enumerate(run) if id in structure]:
            chunks.append(self._text(self._reader.read(run[start:place]) + self._reader.flush()))
            chunks.append(self._control(structure[run[place]]))
            start = place + 1
        chunks.append(self._text(self._reader.read(run[start:])))
        return self._utf8.decode(b"".join(chunks))

    def finish(self) -> str:
        """Whatever was held back."""
        return self._utf8.decode(self._text(self._reader.flush()) + self._end_file(), final=True)

    def _skip(self, prompt: IdsLike) -> None:
        """Take a prompt's state, and none of its text."""
        self.feed(prompt)
        body = self._file.body
        if self._file.held:
            body.feed(self._file.held)
            self._file.held, self._file.begun = b"", True
        if (typed := body.flush()) and self._file.relative:  # it ends in a line's indentation
            body.level = (len(typed) - len(typed.lstrip(body.unit[:1]))) // len(body.unit)
        self._file.suffix_text, self._file.suffix = b"", Restorer()

    def _text(self, data: bytes) -> bytes:
        file = self._file
        if file.naming:
            name, newline, data = data.partition(b"\n")
            self._language, file.naming = self._language + name, not newline
        if file.section == "field":
            _, newline, data = data.partition(b"\n")
            file.section = "body" if newline else "field"
        if file.section == "suffix":
            file.suffix_text += file.suffix.feed(data)
        elif file.section == "prompt":
            self._prompt = (self._prompt or b"") + data
        elif data := self._without_opening(data):
            return file.body.feed(data)
        return b""

    def _without_opening(self, data: bytes) -> bytes:
        """Less the path and the space that a layout puts in front of a file's text."""
        file = self._file
        if data and file.path_ahead:
            _, newline, data = data.partition(b"\n")
            file.path_ahead = not newline
        if file.begun or not data:
            return data
        if self._layout.path_in_comment:
            data, file.held = file.held + data, b""
            if UNDECIDED.fullmatch(data):
                file.held = data
                return b""
            data = data[comment.end() :] if (comment := PATH_COMMENT.match(data)) else data
        file.begun = True
        return data.removeprefix(b" ") if self._layout.leading_space else data

    def _control(self, name: str) -> bytes:
        ended = self._end_file() if name in _STARTS_FILE else b""
        file = self._file
        file.naming = name == c.LANGUAGE
        if file.naming:
            self._language = b""
            file.section = "body" if file.section == "field" else file.section
        elif name in _LANGUAGES:
            self._language = _LANGUAGES[name].encode()
        elif name in _TASKS:
            self._task = _TASKS[name]
        elif name in _UNITS:
            file.body.unit = file.suffix.unit = _UNITS[name].encode()
            file.relative = True
            file.section = "body" if file.section == "field" else file.section
        elif name == c.FILE_SEP and self._layout.path_in_prefix:
            file.path_ahead = True
        elif name in (c.REPO_NAME, c.FILE_SEP, c.GO_VERSION):
            file.section = "field"
        elif name == c.PROMPT:
            file.section, self._prompt = "prompt", b""
        else:
            file.section = "suffix" if name == c.FIM_SUFFIX else "body"
            file.relative = file.relative and name not in c.FIM
            file.begun |= name == c.CODE and self._layout.path_in_comment  # a sample
        return ended

    def _end_file(self) -> bytes:
        file, self._file = self._file, _File(Restorer(self._unit))
        return (
            file.body.feed(file.held) + file.body.flush() + file.suffix_text + file.suffix.flush()
        )


def read_sample(decoder: Decoder, ids: IdsLike) -> Sample:
    code = decoder.feed(ids) + decoder.finish()
    if decoder._prompt is None:
        raise UsageError(f"these ids hold no {c.PROMPT}, so they are no sample. Use decode.")
    language, prompt = (it.decode(errors="replace") for it in (decoder._language, decoder._prompt))
    return Sample(language or None, decoder._task, prompt, code)


def line_of(decoder: Decoder, ids: IdsLike, position: int) -> int | None:
    """The line of the decoded text on which a token starts; None if it is in the header."""
    mark = uuid.uuid4().hex  # follows the token wherever decoding moves it
    text = decoder.feed(ids[:position]) + decoder._utf8.decode(decoder._text(mark.encode()))
    before, found, _ = (text + decoder.feed(ids[position:]) + decoder.finish()).partition(mark)
    return before.count("\n") + 1 if found else None
