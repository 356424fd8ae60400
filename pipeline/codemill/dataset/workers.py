"""How a function that reads a version has its parts worked on, without knowing by whom."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, TypeVar

T = TypeVar("T")


class Workers(Protocol):
    @property
    def threads(self) -> int | None:
        """For work that lets go of the interpreter. None stands for every core."""

    def call(self, functions: Iterable[Callable[[], T]]) -> Iterator[T]:
        """Their results in order. They must pickle, and are taken only as workers come free."""


class _ThisProcess:
    threads = None

    def call(self, functions: Iterable[Callable[[], T]]) -> Iterator[T]:
        return (function() for function in functions)


THIS_PROCESS: Workers = _ThisProcess()
