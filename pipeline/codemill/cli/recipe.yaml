# A codemill recipe. Paths are relative to this file.
# `codemill stages NAME` lists a stage's options; `codemill run --dry-run` checks the recipe.

sources:
  - repos/*                # each match is one repository, archive or data file
  # - {git: https://example.org/app.git, rev: v1.2.0}
  # - {path: stack/*.parquet, text: content}
  # - {dataset: owner/name, split: train}

stages:
  # - ingest: {languages: [programming], exclude: [examples/]}
  - filter                 # vendored, generated, minified and data-like files
  - redact                 # keys, tokens, passwords and e-mail addresses
  # - decontaminate: {benchmarks: HumanEval.jsonl}
  - dedup: {threshold: 0.7}
  - split: {validation: 0.01}
  # - tag: {share: 0.9}    # <go_func> ... </go_func>, for prompts that ask for structure
  # - fim: {rate: 0.5}
  - indent: {mode: merged}
  - train: {vocab_size: 32000}  # `phrases: true` gives 10 to 15% fewer tokens
  - encode                 # or, with no train: {tokenizer: folder, file or Hub id}
  # - mix: {shares: {go: 0.5, python: 0.5}}
  - shard: {formats: [npy, arrow]}

output: out
seed: 0
