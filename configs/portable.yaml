# For a model that vLLM, llama.cpp or plain transformers will serve. With no tags and no indent
# tokens, its tokenizer needs no code. llama.cpp knows the default pattern as `llama-bpe`.
# See docs/serving.md.
sources:
  - ../data/repos/*
stages:
  - filter
  - redact
  - dedup
  - split
  - fim
  - train
  - encode
  - shard
output: ../out/portable
