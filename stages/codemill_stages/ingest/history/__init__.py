"""A repository's commits. Each passes through these modules in order.

1. `log`: a worker goes through the log, and cuts it into batches that the commits' ids decide.
2. `changes`: another finds what each commit of a batch changed, and leaves out the useless ones.
3. `messages` and `trees`: the message loses its people, and each file gets its licence of that day.
4. `reading` and `rows`: the commits and the revisions of their files become partitions.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from codemill import UsageError
from codemill.documents import COMMIT_DIGITS
from codemill.loading import InputContext, Unit
from codemill.syntax import identity_digest
from codemill.toolkit import digest, first_few
from codemill_stages.ingest.expansion import Single
from codemill_stages.ingest.history.log import log_of
from codemill_stages.ingest.history.reading import partitions_of
from codemill_stages.ingest.options import IngestOptions
from codemill_stages.ingest.units import Units

_COMMIT_BYTES = 30_000  # of revisions, on average


class Histories:
    """The units of input for the checkouts that `files` has come across, once it has been read."""

    def __init__(
        self, files: Units, options: IngestOptions, with_files: bool, context: InputContext
    ) -> None:
        """Unless it is `with_files`, a commit is only its message."""
        self._files, self._options, self._context = files, options, context
        self._with_files, self._shallow, self._idle = with_files, list[str](), list[str]()
        #: About how many bytes are in the units so far.
        self.size = 0

    def __iter__(self) -> Iterator[Unit]:
        checkouts = self._files.pins.checkouts
        readings = [replace(self._files.reading, source=own.single.source) for own in checkouts]
        pairs = list(zip(checkouts, readings, strict=True))
        logs = self._context.survey(partial(log_of, *pair) for pair in pairs)
        for (checkout, reading), log in zip(pairs, logs, strict=True):
            self._shallow += [checkout.repo] * log.is_shallow
            self._idle += [checkout.repo] * (not log.batches)
            self.size += _COMMIT_BYTES * sum(batch.size for batch in log.batches)
            most = reading.source.history and reading.source.history.max_files
            facts = checkout.single.name, checkout.repo, most, self._with_files, identity_digest()
            for batch in log.batches:
                key = digest(facts, batch)
                read = partial(
                    partitions_of, checkout, batch, key, self._with_files, reading, self._options
                )
                name = f"the commits of {checkout.repo} up to {batch.commits[:COMMIT_DIGITS]}"
                yield Unit([], read, key=key, name=name, size=_COMMIT_BYTES * batch.size)

    def notes(self, singles: Sequence[Single]) -> Iterator[str]:
        """For the summary, once the units have been read. They name nothing that is opted out."""
        pins = self._files.pins
        if not (pins.checkouts or self._options.opt_outs.key):
            raise UsageError(
                "`history` is set, and no source is a git repository with commits. Give the top "
                "folders of checkouts, bare repositories or URLs."
            )
        read = {checkout.single.name for checkout in pins.checkouts}
        plain = (own.name for own in singles if own.entry.history and own.name not in read)
        if names := [
            name for name in plain if name not in pins.of_source and not self._options.opt_outs.key
        ]:
            yield f"there is no history in {first_few(names)} (not the top folder of a repository)"
        if self._idle:
            yield f"no commit of {first_few(self._idle)} lies between `since` and `until`"
        if self._shallow:
            yield (
                f"the history of {first_few(self._shallow)} is short, as the clone is shallow. "
                "`git fetch --unshallow` gets the rest"
            )
        if not self._with_files:
            yield "a commit is only its message. For its change, add `edits` after `split`"
