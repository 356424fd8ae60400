"""The layouts of benchmarks that `decontaminate` reads."""

import json
import textwrap

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from codemill import UsageError
from codemill_stages.decontaminate import Decontaminate
from helpers import code, jsonl, ledger, reasons, write

SOLUTION = code(1, 2)


def matches(path, **options):
    (stage := Decontaminate(benchmarks=str(path), **options)).setup()
    result = stage.apply(
        pa.table(
            {
                "text": [SOLUTION, code(2)],
                **dict.fromkeys(["prompt", "language"], pa.nulls(2, "string")),
            }
        )
    )
    return {row: drop.detail for row, drop in result.drops.items()}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("b.json", json.dumps([{"task_id": 7, "Answer": SOLUTION, "test": code(3)}])),
        ("b.jsonl", jsonl([{"task_id": 7, "answer": json.dumps([code(3), SOLUTION])}])),
        ("b.jsonl", jsonl([{"task_id": 7, "answer": [{"methods": {"a": SOLUTION}}]}])),
        ("b.csv", f'Tasks;\r\ntask_id;answer\r\n7;"{SOLUTION}"\r\n'.encode("utf-16")),
        ("b.parquet", [{"task_id": 7, "text": "Add.", "answer": [SOLUTION, code(3)]}]),
    ],
    ids=range(5),
)
def test_a_solution_is_found_in_any_field_and_format(tmp_path, name, content):
    if name == "b.parquet":
        pq.write_table(pa.Table.from_pylist(content), tmp_path / name)
    else:
        write(tmp_path, {name: content})
    assert matches(tmp_path) == {0: f"100% of {name} 7 (answer)"}


def test_fields_can_be_chosen(tmp_path):
    write(tmp_path, {"b.jsonl": jsonl([{"answer": SOLUTION, "context": code(2)}])})
    assert matches(tmp_path).keys() == {0, 1}
    assert matches(tmp_path, fields="answer").keys() == {0}
    with pytest.raises(UsageError, match="field 'anwser'"):
        matches(tmp_path, fields=["anwser", "context"])


def test_a_run_names_unusual_fields_and_files_of_no_use(mill, caplog):
    files = {"b.jsonl": jsonl([{"solution_code": SOLUTION}]), "ids.csv": "id,name\n1,add\n"}
    stage = {"decontaminate": {"benchmarks": write(mill.folder / "bench", files)}}
    dataset = mill.repo({"a.py": SOLUTION, "b.py": code(2)}, stage)
    assert reasons(dataset) == {"a.py": "contaminated", "b.py": None}
    assert ledger(dataset)["a.py"]["detail"] == "100% of b.jsonl line 1 (solution_code)"
    assert dataset.run_report[1].facts == {
        "matches in the field solution_code": 1,
        "snippets": {"b.jsonl": 1, "ids.csv": 0},
        "too short to look for": 0,
    }
    assert "ids.csv" in caplog.text


def test_a_benchmark_that_gives_nothing_is_an_error(mill):
    folder = write(mill.folder, {"b.jsonl": jsonl([{"code": SOLUTION}]), "ids.csv": "id,a\n1,b\n"})
    stage = {"decontaminate": {"benchmarks": [folder / "b.jsonl", folder / "ids.csv"]}}
    with pytest.raises(UsageError, match=r"ids\.csv gives nothing"):
        mill.repo({"a.py": code(2)}, stage)


SIGNATURE = "def initials(names: list[str], joint: str = '.') -> str:\n"
PROMPT = (
    SIGNATURE
    + '''    """The first letter of each name,
    in upper case and in order.
    >>> initials(['al', 'bo'])
    'A.B'
    """
'''
)
BODY = "    return joint.join(it[0].upper() for it in names)\n"


@pytest.mark.parametrize(
    "copy",
    [
        *(textwrap.indent(PROMPT, mark) for mark in ("# ", "// ", " * ", "-- ")),
        json.dumps(PROMPT),
        PROMPT.replace("'", '"'),
        SIGNATURE + BODY,
    ],
    ids=range(7),
)
def test_reformatted_copies_are_found(tmp_path, copy):
    write(tmp_path, {"b.jsonl": jsonl([{"prompt": PROMPT, "canonical_solution": BODY}])})
    nulls = dict.fromkeys(["prompt", "language"], pa.nulls(2, "string"))
    table = pa.table({"text": [code(1) + copy, code(1) + BODY], **nulls})
    (stage := Decontaminate(benchmarks=str(tmp_path))).setup()
    assert stage.apply(table).drops.keys() == {0}
