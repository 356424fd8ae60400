"""What each editor's plug-in and its server make of a cursor in a file, with their defaults.

docs/completion.md shows the layouts, and names the sources that they follow.
"""

import re
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import ClassVar, Literal, NamedTuple

from codemill import UsageError
from codemill.syntax import comment_marks
from codemill_stages.complete.holes import Hole
from codemill_stages.complete.prompts import (
    CUT,
    MOST_CHARACTERS,
    Control,
    Piece,
    Tokens,
    first_lines,
    last_lines,
)
from codemill_stages.complete.retrieval import Chunk, File


class View(NamedTuple):
    """What is sent of the file itself. Only llama.vim has the cursor's `line` apart."""

    prefix: str
    line: str
    suffix: str
    tokens: int


class Editor(ABC):
    chunk_lines: ClassVar[int]
    most_chunks: ClassVar[int]
    #: What its server puts before each text, as SentencePiece does. A `View` has it already.
    space = ""

    def __init__(self, tokens: Tokens, window: int) -> None:
        self.tokens, self.window = tokens, window

    @staticmethod
    @abstractmethod
    def usual_window(room: int) -> int:
        """Its setting for the size of a prompt, or less if that must fit in `room` tokens."""

    def placed(self, text: str, hole: Hole) -> Hole:
        """The hole as this editor would ask for it."""
        return hole

    @abstractmethod
    def view(self, before: str, after: str) -> View | None:
        """None if no sample can match what the editor sends here."""

    @abstractmethod
    def chosen(self, file: File, view: View, chunks: Sequence[Chunk], room: int) -> list[Chunk]:
        """Those of `chunks`, which come best first, that it sends in `room` tokens, in order."""

    @abstractmethod
    def prompt(self, repo: str, file: File, view: View, chunks: Sequence[Chunk]) -> list[Piece]:
        """All that the model is given."""

    def sent_prefix(self, before: str, view: View) -> str:
        """What a request must hold for the server to arrive at the view's prefix."""
        return view.prefix

    def _view(self, prefix: str, suffix: str) -> View:
        """Continue and Tabby both send a newline for an empty suffix."""
        return View(prefix, "", suffix or "\n", self.tokens.size(prefix + suffix))

    def _filled_in(self, prefix: str, suffix: str, *, suffix_first: bool) -> list[Piece]:
        """A template that is one string, as CodeLlama's `<PRE> {prefix} <SUF>{suffix} <MID>`."""
        before, after, *middle = self.tokens.fim
        prefix = " " * self.tokens.layout.leading_space + prefix
        if not suffix_first:
            return [before, prefix, after, suffix, *middle]
        return [after, suffix, before, prefix, *middle * (self.tokens.layout.fim == "spm")]


class LlamaCpp(Editor):
    """llama.vim, and `/infill` of llama-server, which encodes each of the texts by itself."""

    chunk_lines, most_chunks = 32, 16
    _SEPARATOR = "\n\n--- snippet ---\n\n"
    #: The spellings by which the server finds a model's tokens.
    _PREFIXES = (
        *("<|fim_prefix|>", "<fim-prefix>", "<fim_prefix>", "<\uff5cfim▁begin\uff5c>"),
        *("<PRE>", "▁<PRE>", "<|code_prefix|>"),
    )
    _REPOSITORIES = ("<|fim_repo|>", "<|repo_name|>", "<fim-repo>", "<REPO>", "<reponame>")

    def __init__(self, tokens: Tokens, window: int) -> None:
        super().__init__(tokens, window)
        if tokens.find(*self._PREFIXES) != tokens.fim[0]:
            raise UsageError(
                f"llama.cpp finds FIM tokens by their spelling, and does not know "
                f"{tokens.fim[0].spelling}. Use `editor: continue` or `editor: tabby`."
            )
        self._repository = tokens.find(*self._REPOSITORIES)
        self._separator = tokens.find("<|file_sep|>")
        self.space = " " * tokens.layout.leading_space

    @staticmethod
    def usual_window(room: int) -> int:
        return min(1024, 1 << (room * 3 // 4).bit_length() - 1)

    def placed(self, text: str, hole: Hole) -> Hole:
        """On a line that holds only whitespace, llama.vim sends none of that."""
        start = text.rfind("\n", 0, hole.start) + 1
        end = found if (found := text.find("\n", hole.end)) >= 0 else len(text)
        is_blank = not (text[start : hole.start] + text[hole.end : end]).strip()
        return Hole(hole.kind, start, end) if is_blank else hole

    def view(self, before: str, after: str) -> View | None:
        above, line = self._above(before), before[before.rfind("\n") + 1 :]
        rest, _, below = first_lines(after, 65).removesuffix("\n").partition("\n")
        quarter, typed = self.window // 4, self.tokens.size(line and self.space + line)
        if typed + 2 >= quarter:  # the server would send no suffix
            return None
        clipped = self.tokens.clipped
        prefix = clipped(self.space + above, 3 * quarter, keep_end=True)
        suffix = clipped(f"{self.space}{rest}\n{below}\n", quarter - 2 - typed, keep_end=False)
        return prefix and suffix and View(prefix[0], line, suffix[0], prefix[1] + typed + suffix[1])

    def chosen(self, file: File, view: View, chunks: Sequence[Chunk], room: int) -> list[Chunk]:
        def size(chunk: Chunk) -> int:
            texts = self._heading(chunk), chunk.text
            return 1 + sum(self.tokens.size(self.space + text) for text in texts)

        return _fitting(chunks, size, room - view.tokens)[::-1]

    def sent_prefix(self, before: str, view: View) -> str:
        """A prefix that came clipped would get SentencePiece's space in the wrong place."""
        return self._above(before) if self.space else view.prefix

    @staticmethod
    def _above(before: str) -> str:
        return last_lines(before, 257).rpartition("\n")[0] + "\n"

    def _heading(self, chunk: Chunk) -> str:
        return f"{chunk.file.path}\n" if self._separator else self._SEPARATOR

    def prompt(self, repo: str, file: File, view: View, chunks: Sequence[Chunk]) -> list[Piece]:
        space, (before, after, middle) = self.space, self.tokens.fim
        pieces: list[Piece] = [self._repository, space + "myproject\n"] if self._repository else []
        for chunk in chunks:
            pieces += self._separator or CUT, space + self._heading(chunk), CUT, space + chunk.text
        if self._separator:
            pieces += self._separator, space + "filename\n"
        prefix: list[Piece] = [before, view.prefix, CUT, view.line and space + view.line]
        suffix: list[Piece] = [after, view.suffix]
        both = suffix + prefix if self.tokens.layout.suffix_first else prefix + suffix
        return [*pieces, *self.tokens.start[:1], *both, middle]


class Continue(Editor):
    """Continue's autocomplete, with the template that it picks for the model's family."""

    chunk_lines, most_chunks = 16, 6

    @staticmethod
    def usual_window(room: int) -> int:
        return min(1024, room)

    def view(self, before: str, after: str) -> View | None:
        prefix = self._lines(last_lines(before, self.window).split("\n")[::-1], 0.3)[::-1]
        suffix = self._lines(first_lines(after, self.window).split("\n"), 0.2)
        return self._view("\n".join(prefix), "\n".join(suffix)) if prefix else None

    def _lines(self, lines: Sequence[str], share: float) -> Sequence[str]:
        """The first that fit in a share of the window, counted one by one and with newlines."""
        most, sizes = share * self.window + 1, list[int]()
        while len(sizes) < len(lines) and sum(sizes) <= most:
            sizes += (size + 1 for size in self.tokens.count(lines[len(sizes) :][:32]))
        return lines[: bisect_right([*accumulate(sizes)], most)]

    def chosen(self, file: File, view: View, chunks: Sequence[Chunk], room: int) -> list[Chunk]:
        chunks = [chunk for chunk in chunks if chunk.text.strip() not in view.prefix + view.suffix]
        size = self.tokens.size

        def as_written(chunk: Chunk) -> int:
            return size(self._comment(file, f"Path: {chunk.file.path}\n{chunk.text}")) + 2

        chunks = _fitting(chunks, lambda chunk: size(chunk.text) + 10, self.window - view.tokens)
        return _fitting(
            chunks, as_written, room - view.tokens - size(self._comment(file, file.path))
        )

    def prompt(self, repo: str, file: File, view: View, chunks: Sequence[Chunk]) -> list[Piece]:
        tokens, prefix, head = self.tokens, view.prefix, list[Piece]()
        repository, separator = tokens.find("<|repo_name|>"), tokens.find("<|file_sep|>")
        *names, own = _shortest_unique([*(chunk.file.path for chunk in chunks), file.path])
        named = list(zip(names, (chunk.text for chunk in chunks), strict=True))
        is_codestral = tokens.layout.fim == "spm_no_middle"
        if repository and separator:  # Qwen2.5-Coder
            if chunks:
                head += repository, f"{repo.rpartition('/')[2]}\n"
                for name, text in named:
                    head += separator, f"{name}\n{text}\n"
                head += separator, f"{own}\n"
        elif is_codestral:
            if chunks:
                others = "".join(f"+++++ {name} \n{text}\n\n" for name, text in named)
                prefix = f"{others}+++++ {own}\n{prefix}"
            elif not (prefix + view.suffix).strip():
                prefix = f"+++++ {_last_two(file.path)}\n{prefix}"
        else:
            quoted = (f"Path: {_last_two(chunk.file.path)}\n{chunk.text}" for chunk in chunks)
            others = "\n".join(self._comment(file, text) for text in quoted)
            prefix = f"{others}\n{self._comment(file, _last_two(file.path))}\n{prefix}"
        filled = self._filled_in(prefix, view.suffix, suffix_first=is_codestral)
        return [*tokens.start, *head, *filled]

    @staticmethod
    def _comment(file: File, text: str) -> str:
        """It takes a language that it does not know for TypeScript."""
        mark = _line_comment(file) if file.language in _CONTINUE_KNOWS else "//"
        return "\n".join(f"{mark} {line}" for line in text.strip().split("\n"))


class Tabby(Editor):
    """Tabby's agent and server, with the model's own order as its `prompt_template`."""

    chunk_lines, most_chunks = 8, 5
    _SNIPPET_BYTES, _ALL_SNIPPETS = 500, 768
    _NO_WORDS = re.compile(r"[^\w\n]*$", re.ASCII | re.MULTILINE)

    @staticmethod
    def usual_window(room: int) -> int:
        return min(1536, 5 * room // 2)  # bytes, of which few texts have fewer to a token

    def placed(self, text: str, hole: Hole) -> Hole:
        """If no word follows on the line, the agent sends none of its rest, and replaces that."""
        rest = self._NO_WORDS.match(text, hole.end)
        return hole._replace(end=rest.end()) if rest else hole

    def view(self, before: str, after: str) -> View | None:
        view = self._view(last_lines(before, 20), first_lines(after, 20))
        kept = view.prefix if self.tokens.layout.suffix_first else view.suffix
        return view if len(kept.encode()) < 0.8 * self.window else None  # or it loses the other

    def chosen(self, file: File, view: View, chunks: Sequence[Chunk], room: int) -> list[Chunk]:
        if file.language not in _TABBY_KNOWS:
            return []
        chunks = [chunk for chunk in chunks if len(chunk.text.encode()) <= self._SNIPPET_BYTES]
        return _fitting(chunks, lambda chunk: len(chunk.text.encode()), self._ALL_SNIPPETS)

    def prompt(self, repo: str, file: File, view: View, chunks: Sequence[Chunk]) -> list[Piece]:
        quoted = "\n".join(f"Path: {chunk.file.path}\n{chunk.text}" for chunk in chunks)
        mark = _line_comment(file)
        lines = (f"{mark} {line}\n" if line else f"{mark}\n" for line in quoted.split("\n")[:-1])
        prefix, suffix_first = "".join(lines) + view.prefix, self.tokens.layout.suffix_first
        filled = self._filled_in(prefix, view.suffix, suffix_first=suffix_first)
        return [*self.tokens.start, *reversed([*self._end_of(filled)])]

    def _end_of(self, pieces: Sequence[Piece]) -> Iterator[Piece]:
        """The server keeps a prompt's last bytes, even if that cuts off a control token."""
        room = self.window
        for piece in reversed(pieces):
            data = (piece.spelling if isinstance(piece, Control) else piece).encode()
            if (room := room - len(data)) < 0:
                yield data[-room:].decode(errors="ignore")
                return
            yield piece


EditorName = Literal["llama.cpp", "continue", "tabby"]
EDITORS: dict[EditorName, type[Editor]] = {
    "llama.cpp": LlamaCpp,
    "continue": Continue,
    "tabby": Tabby,
}

#: The languages whose line comments they know, as far as codemill does too.
_BOTH_KNOW = {"python", "ruby", "r", "lua"}
_CONTINUE_KNOWS = {*_BOTH_KNOW, "haskell", "clojure", "julia", "yaml", "markdown"}
_TABBY_KNOWS = {
    *(*_BOTH_KNOW, "c", "c#", "c++", "dart", "elixir", "gdscript", "go", "java", "javascript"),
    *("kotlin", "php", "rust", "scala", "solidity", "tsx", "typescript"),
}


def _line_comment(file: File) -> str:
    return next((mark for mark in comment_marks(file.language) or () if " " not in mark), "")


def _fitting(chunks: Sequence[Chunk], size_of: Callable[[Chunk], int], room: int) -> list[Chunk]:
    """Those that may be short enough, until one does not fit."""
    found = []
    for chunk in chunks:
        if len(chunk.text) <= MOST_CHARACTERS * room:
            if (size := size_of(chunk)) <= room:
                found.append(chunk)
                room -= size
            elif found:
                break
    return found


def _last_two(path: str) -> str:
    return "/".join(path.split("/")[-2:])


def _shortest_unique(paths: Sequence[str]) -> list[str]:
    """For each path, the fewest of its last steps that no other of them ends in, or else all."""
    steps = (path.split("/") for path in paths)
    endings = [["/".join(own[-n:]) for n in range(1, len(own) + 1)] for own in steps]
    counts = Counter(ending for own in endings for ending in own)
    return [next((ending for ending in own if counts[ending] == 1), own[-1]) for own in endings]
