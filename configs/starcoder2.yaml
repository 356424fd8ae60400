# In the style of StarCoder2: each repository is one sequence with its files in random order, and
# half of the files are fill-in-the-middle. Plain BPE, with no tags and no indent tokens.
# To go on training StarCoder2 itself, remove `train` and give `encode` the option
# `tokenizer: bigcode/starcoder2-3b`. The stream is then the one that the model knows.
sources:
  - ../data/repos/*
stages:
  - filter
  - redact
  - dedup
  - split: {by: repo}
  - fim: {rate: 0.5, spm_rate: 0.5}
  - train: {vocab_size: 49152, pattern: gpt2}
  - encode: {repo_context: true}
  - shard: {formats: [megatron], file_order: random}
output: ../out/starcoder2
