import os
import re
import subprocess
import sys

import pytest

import codemill
from codemill import CodemillError, DocumentStage, Drop, GlobalStage, MapStage, Result, UsageError
from codemill_stages.dedup import Dedup
from helpers import ROOT, SAMPLE, TRAIN, cli_json, code, ledger, reasons, tasks_run, write

END = "  - train\n  - encode\n  - shard\n"


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ("  - dedupe\n" + END, r":4: there is no stage 'dedupe'. Did you mean 'dedup'\?"),
        (
            "  - dedup:\n      treshold: 1\n" + END,
            r":5: dedup has no option 'treshold'. Did you mean 'threshold'\?",
        ),
        (
            "  - dedup: {threshold: high}\n" + END,
            ":4: dedup option 'threshold' should be a valid number",
        ),
        ("  - indent: {mode: both}\n" + END, ":4: .*'merged' or 'atomic', not 'both'"),
        (
            "  - dedup:\n    threshold: 0.8\n" + END,
            ":4: each stage is a name, or one name with its options",
        ),
        ("  - dedup: 0.8\n" + END, ":4: the options of dedup go in braces"),
        ("  - tag\n  - redact\n" + END, ":5: .*Move redact before tag"),
        ("  - indent\n  - fim\n" + END, ":4: .*Move fim before indent"),
        ("  - train\n  - tag\n  - encode\n  - shard\n", ":4: .*Move tag before train"),
        ("  - encode\n  - train\n  - shard\n", ":4: .*Move train before encode"),
        ("  - shard\n", ":4: shard needs 'ids'. Add encode before it"),
        ("  - encode\n  - shard\n", ":4: encode needs either `train`"),
        ("  - filter\n", ":4: the last stage must write the output"),
        ("  - filter\n  - ingest\n" + END, ":5: ingest must be the first"),
        ("  - decontaminate\n" + END, ":4: decontaminate needs the option 'benchmarks'"),
        ("  - nowhere:Stage\n" + END, ":4: cannot load 'nowhere:Stage'"),
        ("\t- filter\n", ":4: not valid YAML.*Indent with spaces"),
        (END + "stages: []\n", ":7: 'stages' is given twice"),
        (END + "sed: 1\n", r":7: a recipe has no key 'sed'. Did you mean 'seed'\?"),
        (
            "  - train: {vocab_size: 70000}\n  - encode\n  - shard: {formats: bin}\n",
            ":6: the format bin holds at most 65,536",
        ),
    ],
)
def test_a_wrong_recipe_gives_file_line_and_fix_before_any_work(tmp_path, stages, message):
    (tmp_path / "r.yaml").write_text(f"sources: [{SAMPLE}]\noutput: out\nstages:\n{stages}")
    with pytest.raises(UsageError, match=r"r\.yaml" + message):
        codemill.run(tmp_path / "r.yaml", workers=0)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("missing/*", "nothing is at .*missing"),
        ("{path: ., txt: a}", "a source has no option 'txt'. Did you mean 'text'"),
        ("{git: ., rev: 1.10}", "Put it in quotes"),
        ("{name: a}", "exactly one of"),
    ],
)
def test_a_wrong_source_gives_its_line(tmp_path, source, message):
    (tmp_path / "r.yaml").write_text(f"output: out\nsources:\n  - .\n  - {source}\n")
    with pytest.raises(UsageError, match=rf"r\.yaml:4: .*{message}"):
        codemill.dry_run(tmp_path / "r.yaml")


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\r")]
)
def test_a_recipe_however_it_was_saved(tmp_path, sample, encoding, newline):
    text = f"# café\nsources: {SAMPLE}/*\noutput: out\n"
    (tmp_path / "r.yaml").write_text(text, encoding, newline=newline)
    assert codemill.run(tmp_path / "r.yaml", workers=0).version == sample.version


def test_overrides_set_options_and_add_stages(mill):
    overrides = {"seed": 3, "dedup": False, "fim.rate": 1, "shard.max_tokens": "1k"}
    recipe = mill.repo({"a.py": code(1)}, "dedup", "tag", "indent", overrides=overrides).manifest[
        "recipe"
    ]
    options = {name: it for stage in recipe["stages"] for name, it in stage.items()}
    assert list(options) == ["ingest", "tag", "fim", "indent", "train", "encode", "shard"]
    assert (options["fim"]["seed"], options["shard"]["max_tokens"]) == (3, 1000)
    with pytest.raises(UsageError, match=r"--set dedup\.treshold: .*Did you mean"):
        mill.repo({}, overrides={"dedup.treshold": 1})


@pytest.mark.parametrize(
    "recipe", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda path: path.stem
)
def test_every_shipped_recipe_runs(recipe, tmp_path):
    dataset = codemill.run(recipe, tmp_path, workers=0)
    assert len(dataset) >= 3
    assert codemill.verify(dataset, deep=True) == []


class Shout(DocumentStage):
    writes = ("text",)
    words: frozenset[str] = frozenset({"a", "b", "c"})

    def process(self, doc):
        return Drop("quiet", doc.path) if "quiet" in doc.text else {"text": doc.text.upper()}


class Length(MapStage):
    reads, writes = ("text",), ("length",)

    def apply(self, table):
        return Result({"length": [len(it) for it in table["text"].to_pylist()]})


class Longest(GlobalStage):
    reads = ("text",)

    def run(self, partitions, context):
        lengths = [
            it.read(["length"])["length"].to_pylist() for it in context.map(Length(), partitions)
        ]
        context.record(longest=(most := max(map(max, lengths))))
        drops = [{row: Drop("short") for row, n in enumerate(own) if n < most} for own in lengths]
        return [
            context.amend(it, Result(drops=own)) for it, own in zip(partitions, drops, strict=True)
        ]


def test_stage_objects_of_every_kind(mill):
    files = {"a.py": "quiet = 1234567\n", "b.py": "loud = 1\n", "c.py": "x\n", "d.py": "loud = 1\n"}
    stages = {"ingest": {"partition_size": 1}}, Shout(), Dedup(near=False), Longest()
    dataset = mill.repo(files, *stages)
    assert reasons(dataset) == {"a.py": "quiet", "b.py": None, "c.py": "short", "d.py": "duplicate"}
    assert ledger(dataset)["a.py"]["stage"] == "shout"
    assert [dataset.tokenizer.decode(it.ids) for it in dataset.documents()] == ["LOUD = 1\n"]
    assert dataset.manifest["recipe"]["stages"][1] == {
        "test_recipe:Shout": {"words": ["a", "b", "c"]}
    }
    assert codemill.verify(dataset, deep=True) == []
    assert tasks_run(mill.repo(files, *stages)) == {}


def test_a_stage_that_breaks_its_contract_is_told_so(mill):
    class Chatty(DocumentStage):
        def process(self, doc):
            return True

    with pytest.raises(CodemillError, match=r"'chatty' failed on repo/a\.py: .*Return None, Drop"):
        mill.repo({"a.py": "x\n"}, Chatty())


OWN = """
import codemill

class Picky(codemill.DocumentStage):
    def process(self, doc):
        print("a stage may print")
        return codemill.Drop("picky") if doc.path == "{}" else None
"""


def test_a_module_beside_the_recipe_and_an_edit_to_it(tmp_path):
    recipe = f"sources: [repo]\noutput: out\nstages: [tag, 'own:Picky', {TRAIN}, encode, shard]\n"
    write(tmp_path, {"r.yaml": recipe, "repo/a.py": code(1), "repo/b.py": code(2)})
    for dropped in ("a.py", "b.py"):
        write(tmp_path, {"own.py": OWN.format(dropped) + "#" * ord(dropped[0])})
        result = cli_json("run", tmp_path / "r.yaml", process=True)
        assert reasons(codemill.open_dataset(result["path"]))[dropped] == "picky"
    assert [it["tasks_run"] for it in result["stages"][:3]] == [0, 0, 1]


def test_edits_are_seen_within_one_process(mill, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, str(mill.folder)])
    for dropped in ("a.py", "b.py"):
        write(mill.folder, {"edited.py": OWN.format(dropped) + "#" * ord(dropped[0])})
        assert reasons(mill.repo({"a.py": "a", "b.py": "b"}, "edited:Picky"))[dropped] == "picky"


class Listed(DocumentStage):
    names: codemill.Location
    pattern: re.Pattern

    def process(self, doc):
        with open(self.names) as file:
            return (
                Drop("listed") if doc.path in file.read() or self.pattern.match(doc.text) else None
            )


def test_a_file_that_an_option_names_and_the_flags_of_a_regex_count(mill):
    def kept(names, *flags):
        stage = Listed(
            names=write(mill.folder, {"names": names}) / "names", pattern=re.compile("C", *flags)
        )
        return {it.path for it in mill.repo({f"{it}.py": it for it in "abc"}, stage).documents()}

    assert [kept("a.py"), kept("b.py"), kept("b.py", re.I)] == [
        {"b.py", "c.py"},
        {"a.py", "c.py"},
        {"a.py"},
    ]


def test_a_stage_by_entry_point(tmp_path):
    plugin = {
        "own.py": OWN.format("a.py"),
        "own-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: own\nVersion: 1\n",
        "own-1.dist-info/entry_points.txt": "[codemill.stages]\npicky = own:Picky\n",
    }
    environment = os.environ | {"PYTHONPATH": str(write(tmp_path / "site", plugin))}
    write(
        tmp_path,
        {
            "r.yaml": f"sources: [repo]\nstages: [picky, {TRAIN}, encode, shard]",
            "repo/a.py": "a",
            "repo/b.py": "b",
        },
    )
    assert "picky" in [it["name"] for it in cli_json("stages", env=environment)]
    assert cli_json("run", "r.yaml", "-o", "out", cwd=tmp_path, env=environment)["documents"] == 1


@pytest.mark.parametrize("as_file", [True, False], ids=["script without a guard", "notebook cell"])
def test_a_stage_defined_in_main_under_spawn(tmp_path, as_file):
    script = OWN.format("a.py") + (
        "import multiprocessing; multiprocessing.set_start_method('spawn')\n"
        f"recipe = codemill.Recipe(['repo'], [Picky(), {TRAIN}, 'encode', 'shard'], 'out')\n"
        "print([doc.path for doc in codemill.run(recipe, workers=2).documents()])\n"
    )
    write(tmp_path, {"job.py": script, "repo/a.py": "a", "repo/b.py": "b"})
    command = [sys.executable, *(["job.py"] if as_file else ["-c", script])]
    assert (
        subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout == "['b.py']\n"
    )


ANCHORS = "".join(f"k{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))


@pytest.mark.parametrize(
    "text, message",
    [
        ("k0: &a0 [x]\n" + ANCHORS, "with its anchors filled in, it has over 500,000 values"),
        ("sources: &a [*a]", "with its anchors filled in"),
        ("sources: " + "[" * 1000 + "]" * 1000, "nested over 50 levels"),
        (
            "k0: &a0 []\n" + "".join(f"k{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(99)),
            "nested over",
        ),
        ("seed: !!bool maybe", "is no YAML recipe"),
    ],
    ids=["anchors", "an anchor within itself", "brackets", "depth by anchors", "a wrong tag"],
)
def test_a_recipe_that_would_blow_up_is_refused(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        codemill.Recipe.load(write(tmp_path, {"r.yaml": text}) / "r.yaml")
