"""The stage contracts: the one file that a stage author reads.

A stage is a pydantic model. Its fields are its options, and it declares the columns that it reads
and writes. The shortest kind looks at one document at a time:

    class FewPrints(DocumentStage):
        '''Drop files that are full of debugging output.'''

        limit: int = 10

        def process(self, doc):
            count = doc.text.count("print(")
            return Drop("prints", f"{count} > {self.limit}") if count > self.limit else None

A recipe names it as `my_module:FewPrints`, or by an entry point in the group `codemill.stages`.

Results are cached by a stage's code, its options and the content of the columns that it reads, so
it must depend on nothing else. For randomness, give it a `seed` option, which defaults to the
recipe's seed, and hash that with each document's id (`codemill.chance`).
"""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any, ClassVar, Never, Protocol, Self, TypeVar

import pyarrow as pa

from codemill._util.code.classes import note_definition
from codemill._util.hashing import content_digest
from codemill.documents import Drop, Made, Result, column_type
from codemill.options import Options, locations
from codemill.store.cache import Artifact
from codemill.store.exchange import Outbox, Shelf
from codemill.store.partition import Batch, Partition
from codemill.store.paths import Place
from codemill.store.replies import Replies
from codemill.store.shuffle import Bucket, Sender

T = TypeVar("T")

Outcome = Drop | Made | Mapping[str, Any] | None


class Component(Options):
    """What stages and readers share: all that their results may depend on, beside their input."""

    #: In the ledger and in messages. By default the class name in snake case.
    name: ClassVar[str]
    #: Raise it after a change that is in none of the modules that it imports by name.
    version: ClassVar[int] = 1
    #: Distributions whose versions shape the output.
    libraries: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "name" not in vars(cls):
            cls.name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", cls.__name__).lower()
        for declared in ("libraries", "reads", "may_read", "writes", "uses", "publishes"):
            if isinstance(names := vars(cls).get(declared), str | list | Mapping):
                setattr(cls, declared, (names,) if isinstance(names, str) else tuple(names))
        note_definition(cls)

    def local_paths(self) -> Sequence[str]:
        """The files and folders that it reads, which every node of a cluster must see."""
        return [path for paths in locations(self).values() for path in paths]

    def input_digests(self) -> Mapping[str, str]:
        """For each option that names files, a digest of their content, which stands in for it."""
        return {name: content_digest(paths) for name, paths in locations(self).items()}

    def depends_on(self) -> Any:
        """JSON values for whatever else shapes its results. They are no part of a version's id."""
        return None


class Stage(Component):
    """What all stages declare. Subclass one of the kinds below."""

    reads: ClassVar[tuple[str, ...]] = ()
    #: Columns that it reads if an earlier stage writes them.
    may_read: ClassVar[tuple[str, ...]] = ()
    #: Names, or names with their Arrow types: `{"score": pa.float32()}`. It reads back as a tuple.
    writes: ClassVar[Collection[str]] = ()
    #: The types that `writes` gave.
    column_types: ClassVar[Mapping[str, pa.DataType]] = {}
    #: For one that writes `text`: whether every line keeps its number, on which `trace` relies.
    keeps_lines: ClassVar[bool] = False
    #: Whether its results have `Made` documents, which the later stages get beside the others.
    makes_documents: ClassVar[bool] = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        if isinstance(types := vars(cls).get("writes"), Mapping):
            cls.column_types = {name: column_type(name, kind) for name, kind in types.items()}
        super().__init_subclass__(**kwargs)

    def also_reads(self) -> Sequence[str]:
        """The columns that it needs beside `reads`, because its options name them."""
        return ()

    def also_writes(self) -> Sequence[str]:
        """The columns that it makes beside `writes`, because its options name them."""
        return ()

    def bind(self, earlier: Sequence[Stage]) -> Self:
        """The stage as it will run after `earlier`. Raise `UsageError` to refuse the recipe."""
        return self

    def bind_later(self, later: Sequence[Stage]) -> Self:
        """Like `bind`, once that has been called on every stage, for those that follow this one."""
        return self

    def setup(self) -> None:
        """Load what is costly, such as a model, into attributes whose names start with `_`.

        It runs once in each worker before its first task, and not at all if everything is cached.
        """

    def preload(self) -> None:
        """Load now what `apply` would load on first use, without opening a file or a connection.

        For large input a local pool runs `setup` and this once, and forks its workers afterwards,
        so that they share the time and the memory.
        """


class MapStage(Stage):
    """A pure function from a partition to new columns and drops."""

    @abstractmethod
    def apply(self, table: pa.Table) -> Result:
        """Process a table that holds the columns in `reads` and `may_read`."""

    def facts(self) -> Mapping[str, Any]:
        """JSON values for the manifest and the summary that are no sum over the partitions."""
        return {}


class DocumentStage(MapStage):
    """A map stage written for one document at a time."""

    reads: ClassVar[tuple[str, ...]] = ("id", "repo", "path", "language", "text")

    @abstractmethod
    def process(self, doc: SimpleNamespace) -> Outcome | Sequence[Outcome]:
        """Return None to keep `doc` as it is, a `Drop`, or values for the columns in `writes`.

        A stage that makes documents returns a `Made`, or a list of those and of the above.
        """

    def apply(self, table: pa.Table) -> Result:
        columns: dict[str, list[Any]] = {name: [] for name in writes_of(self)}
        drops, made = {}, []
        for row, values in enumerate(table.to_pylist()):
            returned = self.process(_Row(**values))
            for outcome in returned if isinstance(returned, list | Iterator) else [returned]:
                if isinstance(outcome, Drop):
                    drops[row] = outcome
                elif isinstance(outcome, Made):
                    made.append(outcome._replace(parents=[row]))
                elif isinstance(outcome, Mapping) and set(outcome) <= set(columns):
                    values |= outcome
                elif outcome is not None:
                    raise TypeError(
                        f"process() returned {outcome!r:.60}. Return None, Drop(reason), or a dict "
                        f"whose keys are in writes = {self.writes}"
                    )
            for name, column in columns.items():
                column.append(values.get(name))
        return Result(columns, drops, made=made)


class RepositoryStage(Stage):
    """A pure function from the documents of one repository to new columns, drops or documents."""

    #: A larger repository comes in parts, each a run of its folders. A file counts for its `size`
    #: and 500 bytes.
    max_repository_bytes: ClassVar[int] = 64_000_000

    @abstractmethod
    def apply(self, table: pa.Table) -> Result:
        """Process a table that holds the columns in `reads` and `may_read`, sorted by path."""


def reads_of(stage: Stage) -> tuple[str, ...]:
    return *stage.reads, *stage.also_reads()


def writes_of(stage: Stage) -> tuple[str, ...]:
    return *stage.writes, *stage.also_writes()


def columns_given_to(stage: Stage) -> list[str]:
    """A `DocumentStage` also gets what it writes, since a value that it does not return stays.

    So does a global stage, which may map one.
    """
    kept = writes_of(stage) if isinstance(stage, DocumentStage | GlobalStage) else ()
    return list(dict.fromkeys([*reads_of(stage), *stage.may_read, *kept]))


class _Row(SimpleNamespace):
    def __getattr__(self, name: str) -> Never:
        raise AttributeError(f"the document has no {name!r}. Add that column to `reads`")

    def __setattr__(self, name: str, value: Any) -> Never:
        raise AttributeError(f"a document cannot be changed. Return {{{name!r}: ...}} instead")


class GlobalStage(Stage):
    """Sees every partition. It runs in the main process and hands work to `context`."""

    #: Names of the artifacts that it takes from earlier stages, and of those that it publishes.
    uses: ClassVar[tuple[str, ...]] = ()
    publishes: ClassVar[tuple[str, ...]] = ()
    #: False for a stage that reads or writes outside the cache, and so runs every time.
    cached: ClassVar[bool] = True

    @abstractmethod
    def run(self, partitions: Sequence[Partition], context: Context) -> Sequence[Partition]:
        """Return the partitions in the same order, each as given or after `map` or `amend`."""


class OutputStage(GlobalStage):
    """The last stage: it writes the files of the version."""

    cached: ClassVar[bool] = False

    @abstractmethod
    def write(self, partitions: Sequence[Partition], folder: Path, context: Context) -> Output:
        """Fill `folder`, which is empty, or have tasks fill it through `context.outbox`.

        The partitions have the user's columns too, declared or not.
        """

    def run(self, partitions: Sequence[Partition], context: Context) -> Sequence[Partition]:
        return partitions


@dataclass(frozen=True)
class Output:
    """What an output stage has written. The ledger, the card and the manifest are added to it."""

    #: Such as "csv". "tokens" and "text" are those of `shard` and `write`.
    kind: str
    #: Digests of what was written, for the version's id. By default those of the files.
    content: Mapping[str, str] = field(default_factory=dict)
    #: Counts and other JSON values for the manifest.
    summary: Mapping[str, Any] = field(default_factory=dict)
    #: The `bytes` and `sha256` of files by their paths in the folder, to spare reading them again.
    files: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)


class Context(Protocol):
    """What the runner does for a global stage.

    A function that is sent to a worker must pickle, and may run twice.
    """

    @property
    def workers(self) -> int:
        """How many tasks run at once. Results must not depend on it."""

    @property
    def scratch(self) -> Path:
        """A folder for files that are removed when the stage ends.

        Workers see it, unless they are on nodes that share no folder. `shelf` serves there too.
        """

    @property
    def shelf(self) -> Shelf:
        """For bytes that go from one task to another."""

    @property
    def outbox(self) -> Outbox:
        """For an output stage: how a task adds files to the version."""

    @property
    def own_folders(self) -> Sequence[Place]:
        """The output and cache folders, resolved. They are never input."""

    @property
    def replies(self) -> Replies:
        """For what a model's server has answered. `gc` leaves it alone."""

    @property
    def scale(self) -> float | None:
        """None, unless this is an estimate from a sample: then how many times that the input is.

        An estimate must pay for nothing. A stage returns its input, and records as `_cost` the
        `requests`, `prompt_tokens` and `reply_tokens` that all of it would take.
        """

    def map(
        self, stage: MapStage | RepositoryStage, partitions: Sequence[Partition]
    ) -> list[Partition]:
        """Apply `stage` to each partition, in parallel and cached, or to each repository."""

    def amend(self, partition: Partition, result: Result) -> Partition:
        """Add columns, drops or notes that were worked out in the main process."""

    def batches(self, partitions: Sequence[Partition]) -> list[Batch]:
        """Runs of partitions that are worth a task each, in which every document has a `number`."""

    def shuffle(self, senders: Iterable[Sender], buckets: int) -> list[Bucket]:
        """Call each function in a worker, and bring the rows of their tables together by key.

        A function returns a table, or yields several. A row goes to the bucket `key % buckets`,
        where `key` is a column of whole numbers. Hand each `Bucket` to a function that reads it,
        in `call`, in `join` or in another shuffle.
        """

    def free(self, buckets: Sequence[Bucket]) -> None:
        """Give back the room of a shuffle before the stage ends. None of it can be read again."""

    def join(
        self,
        partitions: Sequence[Partition],
        senders: Iterable[Sender],
        decide: Callable[[Partition, pa.Table], Result],
    ) -> list[Partition]:
        """`amend` for decisions that workers have made, each in a row with a document's `number`.

        `decide` runs in a worker for each partition that has been sent any. It gets those rows
        with the document's `row` in place of its `number`, and sorted by that.
        """

    def call(self, functions: Iterable[Callable[[], T]]) -> list[T]:
        """Call each function in a worker, uncached, and return the (small) results in order."""

    def keep(
        self, key: str, functions: Iterable[Callable[[], Mapping[str, bytes | memoryview]]]
    ) -> list[Artifact]:
        """Call each function in a worker, and cache the named files that it returns.

        Only `key` and the stage's code count, not its options or its input. If all are cached,
        `functions` is not consumed.
        """

    def publish(self, name: str, files: Mapping[str, bytes]) -> Artifact:
        """Store files for later stages."""

    def artifact(self, name: str) -> Artifact:
        """What an earlier stage published."""

    def attach(self, files: Mapping[str, bytes]) -> None:
        """Put small files in the version, by their paths there."""

    def needs(self, lists: Iterable[str]) -> None:
        """Keep the replies in these `replies.list_used` for as long as the version exists."""

    def record(self, **facts: Any) -> None:
        """Put JSON values under this stage in the manifest and in the closing summary."""
