# More pretraining for an existing model. Every id of its tokenizer stays, and tag and indent
# tokens are appended: resize the model's embeddings to the size that the run prints. With
# `extend: used`, only the tokens that this recipe needs are appended. To keep the vocabulary
# exactly as it is, remove `tag`, `indent` and `extend`.
sources:
  - ../data/repos/*
stages:
  - filter
  - redact
  - dedup
  - split
  - tag
  - indent: {mode: atomic}
  - encode: {tokenizer: openai-community/gpt2, extend: true}
  - shard: {row_length: 1024}
output: ../out/continued-pretraining
