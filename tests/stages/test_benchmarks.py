"""What `decontaminate` finds, and the layouts of benchmarks that it reads."""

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
    assert (
        matches(tmp_path, fields="Answer ").keys()
        == matches(tmp_path, fields="answer").keys()
        == {0}
    )
    with pytest.raises(UsageError, match="field 'anwser'"):
        matches(tmp_path, fields=["anwser", "context"])


@pytest.mark.parametrize("field", ["question", "Question"])
def test_a_chosen_field_is_sought_though_rows_repeat_it_however_it_is_typed(tmp_path, field):
    rows = [
        {"Question": SOLUTION if n < 4 else code(9 + n), "code": code(40 + n)} for n in range(12)
    ]
    write(tmp_path, {"b.jsonl": jsonl(rows)})
    assert matches(tmp_path, fields=[field, "code"]).keys() == {0}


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


DISTANCE = "    total = 0\n    for left, right in zip(xs, ys):\n        if left != right:\n            total += abs(left - right) * weight\n    return total / len(xs)\n"
HUMAN_EVAL = [
    {
        "task_id": "Eval/0",
        "prompt": "def add(x, y):\n",
        "canonical_solution": "    return x + y\n",
        "test": f"assert f({[*range(20)]})",
    },
    {"task_id": "Eval/1", "prompt": "def distance(xs, ys):\n", "canonical_solution": DISTANCE},
]


@pytest.mark.parametrize(
    ("name", "content", "task"),
    [
        ("b.jsonl", jsonl(HUMAN_EVAL), "b.jsonl Eval/1 (canonical_solution)"),
        (
            "b.json",
            json.dumps(
                [{"task_id": 7, "text": "Add.", "code": DISTANCE, "test_list": ["assert f()"]}],
                indent=1,
            ),
            "b.json 7 (code)",
        ),
        ("b.py", DISTANCE, "b.py"),
    ],
)
def test_decontamination_names_the_task_and_ignores_whitespace_and_trivia(
    mill, name, content, task
):
    files = {
        "copied.py": code(1)
        + "def d(xs, ys):\n"
        + DISTANCE.replace("    ", "\t").replace(" += ", "+=")
        + code(2),
        "trivial.py": f"def add(x, y):\n    return x + y\nDAYS = {[*range(20)]}\n",
        "idiom.py": "def f():\n    total = 0\n    for left, right in zip(xs, ys):\n        pass\n",
    }
    dataset = mill.repo(
        files, {"decontaminate": {"benchmarks": write(mill.folder, {name: content}) / name}}
    )
    assert reasons(dataset) == {"copied.py": "contaminated", "trivial.py": None, "idiom.py": None}
    assert ledger(dataset)["copied.py"]["detail"] == f"100% of {task}"


def test_an_edited_or_useless_benchmark_is_noticed(mill):
    stage = {"decontaminate": {"benchmarks": mill.folder / "b.jsonl"}}
    for seed in (1, 2):
        write(mill.folder, {"b.jsonl": jsonl([{"code": code(seed)}])})
        assert (
            reasons(mill.repo({"1.py": code(1), "2.py": code(2)}, stage))[f"{seed}.py"]
            == "contaminated"
        )
    write(mill.folder, {"b.jsonl": jsonl([{"body": "return x + y"}])})
    with pytest.raises(UsageError, match="hold no text of 24 tokens"):
        mill.repo({}, stage)


def found(tmp_path, benchmark, documents):
    """The places of the documents that match these rows, or these source files."""
    write(tmp_path, benchmark if isinstance(benchmark, dict) else {"b.jsonl": jsonl(benchmark)})
    nulls = dict.fromkeys(["prompt", "language"], pa.nulls(len(documents), "string"))
    (stage := Decontaminate(benchmarks=str(tmp_path))).setup()
    return sorted(stage.apply(pa.table({"text": documents, **nulls})).drops)


HEADER = "".join(
    map("#include <{}>\n".format, ("stdio.h", "math.h", "vector", "string", "map", "set"))
)
HARNESS = code(50, 6)


@pytest.mark.parametrize("tasks", [2, 3, 40])
@pytest.mark.parametrize(
    "task",
    [
        lambda n: {"declaration": f"{HEADER}int f{n}(int a) {{", "code": code(n, 2)},
        lambda n: {"prompt": f"{HEADER}int f{n}() {{", "canonical_solution": code(n, 2)},
        lambda n: {"imports": HEADER, "test": HARNESS, "code": code(n, 2)},
        lambda n: {"test": f"{HARNESS}check({n})", "code": code(n, 2)},
        lambda n: {"code": HEADER + HARNESS + code(n, 2)},
    ],
    ids=range(5),
)
def test_what_the_tasks_share_makes_no_file_contaminated(tmp_path, task, tasks):
    documents = [HEADER + code(90), HARNESS + code(91), HEADER + code(1, 2), code(1, 2)]
    assert found(tmp_path, [*map(task, range(tasks))], documents) == [2, 3]


def test_boilerplate_of_source_files_or_of_one_language_among_several(tmp_path):
    documents = [HEADER + HARNESS + code(90), code(1, 2)]
    files = {f"{n}.cpp": HEADER + HARNESS + code(n, 2) for n in range(4)}
    assert found(tmp_path / "files", files, documents) == [1]
    rows = [{"imports": HEADER * (n < 5), "code": code(n, 2)} for n in range(40)]
    assert found(tmp_path / "rows", rows, documents) == [1]


@pytest.mark.parametrize(
    "rows",
    [
        [{"code": SOLUTION}] * 5,
        [{"prompt": code(10 + n), "code": code(n % 3, 2)} for n in range(12)],
        [{"code": f"{SOLUTION}x = {n}"} for n in range(3)] + [{"code": code(5)}] * 2,
        [{"answer": SOLUTION if n < 4 else code(n), "prompt": code(-n)} for n in range(2, 100)],
    ],
    ids=range(4),
)
def test_a_task_that_a_benchmark_repeats_is_still_found(tmp_path, rows):
    assert found(tmp_path, rows, [code(900), code(901) + SOLUTION + "x = 1"]) == [1]


def test_a_prompt_in_chinese_is_found(tmp_path):
    prompt = "写一个函数找出列表里所有比左右两个邻居都大的数字然后按照从小到大的顺序返回它们的位置"
    documents = [f"# 题目{prompt[:25]}\n# {prompt[25:]}", f"# {prompt[:14]}重复的元素"]
    assert found(tmp_path, [{"prompt": prompt}], documents) == [0]
