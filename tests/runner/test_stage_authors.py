"""The slips that people make in their first stage: each works, or the error gives the fix."""

import numpy as np
import pytest

from codemill import CodemillError, DocumentStage, Drop, GlobalStage, MapStage, Result
from helpers import corpus, decoded


class Shout(DocumentStage):
    reads = ["text"]  # noqa: RUF012
    writes = "text"

    slip: str = ""

    def process(self, doc):
        if self.slip == "assign":
            doc.text = doc.text.upper()
        return {"text": doc.license if self.slip == "undeclared" else doc.text.upper()}


class Count(GlobalStage):
    slip: str = ""

    def run(self, partitions, context):
        context.record(documents=np.int64(sum(map(len, partitions))))
        if self.slip == "bare reason":
            return [context.amend(it, Result(drops={0: "short"})) for it in partitions]
        return None if self.slip == "no return" else partitions


def test_lists_and_single_names_declare_columns_and_numpy_values_are_recorded(mill):
    dataset = mill.repo({"a.py": "word"}, Shout(), Count())
    assert decoded(dataset) == {"a.py": "WORD"}
    assert dataset.manifest["stages"][2]["facts"] == {"documents": 1}


@pytest.mark.parametrize(
    "stage, fix",
    [
        (Shout(slip="assign"), r"Return {'text': ...} instead \(.*test_stage_authors.py:"),
        (Shout(slip="undeclared"), "no 'license'. Add that column to `reads`"),
        (Count(slip="bare reason"), r"must be a Drop.*test_stage_authors.py:"),
        (Count(slip="no return"), "must return the partitions"),
    ],
)
def test_a_slip_gets_its_fix(mill, stage, fix):
    with pytest.raises(CodemillError, match=fix):
        mill.repo({"a.py": "word"}, stage)


class HoldOut(DocumentStage):
    writes = ("split", "license")

    def process(self, doc):
        return {"split": "test"} if doc.path == "f0.py" else None


def test_a_value_that_a_document_stage_does_not_return_stays(mill):
    files = {name: "# SPDX-License-Identifier: MIT\n" + it for name, it in corpus(1, 12).items()}
    for share in (0.5, 0.3):  # and the cache sees a change to it
        split = {"split": {"validation": share}}
        before, after = (
            {doc.path: (doc.split, doc.license) for doc in mill.repos(files, *it).documents()}
            for it in ([split], [split, HoldOut()])
        )
        assert ("validation", "MIT") in before.values()
        assert after == before | {"f0.py": ("test", "MIT")}


class Dropping(MapStage):
    reads = ("text",)

    row: int
    reason: str | None

    def apply(self, table):
        return Result(drops={self.row: Drop(self.reason)})


@pytest.mark.parametrize(
    "row, reason, fix", [(0, None, "needs a reason"), (-1, "x", "no row -1"), (2, "x", "no row 2")]
)
def test_a_drop_that_the_ledger_could_not_show_is_refused(mill, row, reason, fix):
    with pytest.raises(CodemillError, match=fix):
        mill.repo({"a.py": "a", "b.py": "b"}, Dropping(row=row, reason=reason))


class Shout(DocumentStage):
    writes = "text"

    def process(self, doc):
        return {"text": None if doc.text == "none" else doc.text.upper()}


def test_a_text_of_none_is_refused(mill):
    assert decoded(mill.repo({"a.py": "word"}, Shout())) == {"a.py": "WORD"}
    with pytest.raises(CodemillError, match=r"'shout' failed.* is None. To remove a document"):
        mill.repo({"a.py": "none"}, Shout())
