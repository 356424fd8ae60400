"""What passes through the main process does not grow with the documents."""

from collections import Counter

import cloudpickle

from codemill import Partition
from codemill.runner.executors.base import InProcess
from helpers import jsonl, write

STAGES = [
    {"select": {"top": 0.9, "by": "size", "per": "repo"}},
    "split",
    {"train": {"vocab_size": 400, "keywords": False, "sample_size": 2000}},
    {"encode": {"repo_context": True}},
    {"mix": {"by": "path", "max_repo_tokens": 900, "budget": 4000}},
    "shard",
]


def test_the_main_process_reads_no_partition_and_handles_nothing_for_a_document(mill, monkeypatch):
    """A third of the rows are one repository, and the others have one for every two."""
    submit, read, handled, running = InProcess.submit, Partition.read, Counter(), []

    def counting(executor, function):
        running.append(function)
        future = submit(executor, function)
        handled[rows] += len(cloudpickle.dumps((running.pop(), future.result())))
        return future

    def only_in_a_task(partition, columns):
        assert running
        return read(partition, columns)

    monkeypatch.setattr(InProcess, "submit", counting)
    monkeypatch.setattr(Partition, "read", only_in_a_task)
    for rows in (1000, 3000):
        lines = (
            {"repo": f"r{n // 3 if n % 3 else 0}", "path": f"{n}.py", "text": f"x = {n * n}\n"}
            for n in range(rows)
        )
        source = write(mill.folder / str(rows), {"rows.jsonl": jsonl(lines)}) / "rows.jsonl"
        mill.run([source], *STAGES, output=source.with_name("out"))
    assert handled[3000] - handled[1000] < 2000
