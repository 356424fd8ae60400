"""The slips that people make in their first stage: each works, or the error gives the fix."""

import numpy as np
import pytest

from codemill import CodemillError, DocumentStage, GlobalStage, Result
from helpers import decoded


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
