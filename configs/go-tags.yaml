# A Go-only corpus with structure tags. The `operators` pattern keeps identifiers such as `int64`,
# and operators such as `:=`, as units of their own.
sources:
  - ../data/repos/*
stages:
  - ingest: {languages: [go]}
  - filter
  - redact
  - dedup
  - split
  - tag: {share: 0.9}      # the rest teaches the model to complete untagged prompts
  - indent
  - train: {pattern: operators}
  - encode
  - shard
output: ../out/go-tags
