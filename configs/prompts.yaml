# Python and JavaScript files beside prompt and code samples, with one id for each newline,
# indent and dedent. The loss mask leaves the prompts out.
sources:
  - ../data/repos/*
  - {path: ../data/prompts.jsonl, prompt: prompt, text: code}
stages:
  - ingest: {languages: [python, javascript]}
  - filter
  - redact
  - dedup
  - split
  - indent: {mode: atomic}
  - train
  - encode
  - shard: {row_length: 2048, packing: best_fit}
output: ../out/prompts
