"""What a run prints when it ends."""

import shlex

import pytest

import codemill
from helpers import SAMPLE, cli, code, commit, reasons, write


def test_the_summary_is_short_and_verbose_adds_each_stage(tmp_path):
    building = "build", SAMPLE / "*", "-o", "out", "--set", "train.vocab_size=2000"
    short = cli(*building, cwd=tmp_path).stderr.splitlines()
    assert len(short) <= 10 and short[0].startswith("Kept 17 documents: go 2.2 kB, python")
    assert (
        short[1] == "Left out 5 files: empty (1), generated (1), minified (1), vendored (1), "
        "near duplicate (1)."
    )
    assert short[-1] == "Next: codemill report out, or codemill export out --format FORMAT"
    long = cli(*building, "--verbose", cwd=tmp_path).stderr.splitlines()
    assert "encode: 17 documents, cached" in long
    notes = [line for line in short if line.startswith("Note from split")]
    assert notes and {*notes} < {*long}


def test_commits_are_counted_apart_from_files(tmp_path):
    app = tmp_path / "app"
    commit(app, {"a.py": code(1), "b@0123456789ab": "", "vendor/c.py": code(2, 9)})
    commit(app, {"a.py": code(1) + "x = 1\n"})
    commit(app, {"a.py": code(1) + "x = 2\n"})
    stages = "[filter, split, edits, write]"
    write(tmp_path, {"r.yaml": f"{{sources: [{{path: app, history: true}}], stages: {stages}}}"})
    said = cli("run", "r.yaml", "-o", "out", cwd=tmp_path).stderr.splitlines()
    assert said[0].startswith("Kept 1 file and 2 made documents: python")
    assert said[1:3] == [
        "Left out 2 files: not source (1), vendored (1).",
        "Left out 1 of 3 commits: a file was dropped (1).",
    ]
    assert [line[:24] for line in said if "  Left out" in line] == ["  Left out 1 python file"]
    page = codemill.report(tmp_path / "out").read_text()
    assert "<dt>files seen</dt><dd>3</dd>" in page and "<dt>commits seen</dt><dd>3</dd>" in page
    assert page.count('class="row used"') == 2 and "<code>app/a.py@" not in page


def test_the_summary_counts_the_versions_splits_and_expects_the_drops_that_were_asked_for(
    mill, capsys
):
    files = {f"{number}.py": code(number) for number in range(20)}
    halving = {"select": {"top": 0.5, "by": "size"}}
    dataset = mill.repo(files, {"split": {"validation": 0.3}}, halving, progress=True)
    said, splits = capsys.readouterr().err, dataset.index()["split"].to_pylist()
    assert f"split: train {splits.count('train')}, validation {splits.count('validation')}," in said
    assert "Left out 10 files: not in the top" in said and "  Left out" not in said
    mill.repo(files, {"mix": {"max_repo_tokens": 200}}, progress=True)
    assert "repository cap" in (said := capsys.readouterr().err) and "  Left out" not in said


class FirstLine(codemill.DocumentStage):
    makes_documents = True

    def process(self, doc):
        return [codemill.Made(doc.text.splitlines()[0]), codemill.Drop("made into a line")]


def test_a_file_that_was_made_into_samples_is_not_left_out(mill, capsys):
    files = {"a.py": code(1, 30), "vendor/b.py": code(2)}
    mill.repo(files, "filter", FirstLine(), progress=True)
    said = capsys.readouterr().err
    assert "Kept 1 made document: python" in said
    assert [line for line in said.splitlines() if "Left out" in line] == [
        "Left out 1 file: vendored (1)."
    ]


class Looks(codemill.MapStage):
    reads = ("text",)

    def apply(self, table):
        return codemill.Result(counts={"odd ones": len(table)})


def test_guesses_and_the_counts_of_a_users_stage_are_in_the_short_summary(mill, capsys):
    mill.repo({"a.py": "# déjà été là, très âgé\n".encode("cp1252")}, Looks(), progress=True)
    said = capsys.readouterr().err
    assert "ingest: guessed_encodings 1." in said and "looks: odd ones 1." in said


@pytest.mark.parametrize(
    ("finding", "path", "reason"),
    [
        ("not permissive: GPL-3.0-only.", "gpl.py", "license"),
        ("have no known licence.", "bare.py", "license"),
        ("Left out 1 python file of", "vendor/big.py", None),
    ],
)
def test_the_flags_beside_a_concern_settle_it(tmp_path, finding, path, reason):
    header = "# SPDX-License-Identifier: {}\n".format
    files = {"mit.py": header("MIT") + code(1), "gpl.py": header("GPL-3.0-only") + code(2)}
    files |= {"bare.py": code(3), "vendor/big.py": code(4, 9), "logo.png": b"\0" * 9000}
    write(tmp_path, {"r.yaml": "{sources: [app], stages: [filter, write], output: out}"})
    write(tmp_path / "app", files)
    _, attention = cli("run", "r.yaml", cwd=tmp_path).stderr.split("Needs attention:")
    assert "binary" not in attention
    (line,) = (line for line in attention.splitlines() if finding in line)
    again = cli("run", "r.yaml", *shlex.split(line[line.index("--set") :]), cwd=tmp_path)
    assert finding not in again.stderr
    assert reasons(codemill.open_dataset(tmp_path / "out"))[path] == reason


def test_a_wrong_column_type_gets_no_advice_on_installing(tmp_path):
    stage = "import codemill\nclass S(codemill.DocumentStage):\n    writes = {'stars': int}\n"
    write(tmp_path, {"typed.py": stage, "r.yaml": "{sources: [.], stages: ['typed:S', write]}"})
    said = cli("run", "r.yaml", "-o", "out", cwd=tmp_path, code=2).stderr
    assert said.endswith("the column 'stars' must be Arrow's, such as pa.float32().\n")
