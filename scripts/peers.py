"""What codemill is measured against, each with its best settings. `benchmark.py` runs these.

python scripts/peers.py JOB INPUT OUTPUT WORKERS
"""

import importlib
import multiprocessing
import sys
from functools import cache
from pathlib import Path

GPT2, EOS, EOS_ID = "openai-community/gpt2", "<|endoftext|>", 50256
GRAMMARS = {".go": "tree_sitter_go", ".py": "tree_sitter_python", ".js": "tree_sitter_javascript"}


def _datatrove_step(output, name, pipeline, tasks, workers):
    from datatrove.executor import LocalPipelineExecutor

    logs = f"{output}/logs/{name}"
    LocalPipelineExecutor(pipeline, tasks=tasks, workers=workers, logging_dir=logs).run()


def datatrove(source, output, workers, *filters):
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.tokens import DocumentTokenizer

    writer = DocumentTokenizer(f"{output}/tokens", tokenizer_name_or_path=GPT2, eos_token=EOS)
    _datatrove_step(output, "tokens", [JsonlReader(source), *filters, writer], workers, workers)


def datatrove_dedup(source, output, workers):
    from datatrove.pipeline.dedup import minhash
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.utils.word_tokenizers import WordTokenizer

    class Whitespace(WordTokenizer):
        """Many times faster than its default, which is made for prose."""

        def word_tokenize(self, text):
            return text.split()

        def sent_tokenize(self, text):
            return [text]

        def span_tokenize(self, text):
            return [(0, len(text))]

    config = minhash.MinhashConfig()
    signatures, buckets, removals = (
        f"{output}/{it}" for it in ("signatures", "buckets", "removals")
    )
    sign = minhash.MinhashDedupSignature(signatures, config, language=Whitespace())
    _datatrove_step(output, "sign", [JsonlReader(source), sign], workers, workers)
    match = minhash.MinhashDedupBuckets(signatures, buckets, config=config)
    _datatrove_step(output, "match", [match], config.num_buckets, workers)
    _datatrove_step(
        output, "cluster", [minhash.MinhashDedupCluster(buckets, removals, config)], 1, 1
    )
    datatrove(source, output, workers, minhash.MinhashDedupFilter(removals))


def gigatoken(source, output, _):
    """The least that gives a trainer its file: no shuffle, no hashes, no ledger and no cache."""
    import awkward
    import gigatoken
    import numpy as np

    tokenizer = gigatoken.Tokenizer(GPT2)
    Path(output).mkdir()
    with open(f"{output}/train.bin", "wb") as file:
        for path in sorted(Path(source).iterdir()):
            documents = tokenizer.encode_files(gigatoken.JsonlFileSource([str(path)]))
            ids = awkward.to_numpy(awkward.flatten(documents)).astype(np.uint16)
            np.insert(ids, np.cumsum(awkward.to_numpy(awkward.num(documents))), EOS_ID).tofile(file)


@cache
def _parser(suffix):
    import tree_sitter

    return tree_sitter.Parser(
        tree_sitter.Language(importlib.import_module(GRAMMARS[suffix]).language())
    )


def _parse_file(path):
    _parser(path.suffix).parse(path.read_bytes())


def bare_parse(source, _, workers):
    """The floor under any pipeline that tags: read each file, parse it, and throw the tree away."""
    files = [path for path in Path(source).rglob("*") if path.suffix in GRAMMARS and path.is_file()]
    with multiprocessing.Pool(workers) as pool:
        pool.map(_parse_file, files, chunksize=32)


if __name__ == "__main__":
    job, source, output, workers = sys.argv[1:]
    globals()[job](source, output, int(workers))
