"""What encoding a batch costs, and that it gives each document the ids that it has alone."""

import cProfile
import pstats

import pyarrow as pa

from codemill.syntax import SPANS, parsed_language
from codemill.syntax.spans import find_spans
from codemill.tokenizer import Codec, load
from helpers import ROOT, code

BYTES_ONLY = ROOT / "tests/fixtures/format-1/bytes-only"


def test_a_batch_takes_no_python_call_for_a_row_or_a_tag():
    codec, languages = Codec(load(BYTES_ONLY)), ["python", "go", "javascript"]
    texts = [code(n, 3, language) for n, language in enumerate(languages)]
    spans = [
        find_spans(a.encode(), parsed_language(b)) for a, b in zip(texts, languages, strict=True)
    ]
    columns = {"text": texts, "language": languages, "spans": pa.array(spans, SPANS)}
    table = pa.table(columns | {"indent_unit": ["    ", "\t", "  "]})
    alone = [id for row in range(3) for id in codec.encode(table.slice(row, 1))[0].tolist()]

    def calls(copies):
        profile = cProfile.Profile()
        ids, _ = profile.runcall(codec.encode, table.take([0, 1, 2] * copies))
        assert ids.tolist() == alone * copies
        return pstats.Stats(profile).total_calls

    assert calls(200) < calls(2) + 50
