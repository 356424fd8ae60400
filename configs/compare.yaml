# The comparison in docs/comparing.md, on the reference corpus:
#
#   python scripts/corpus.py
#   codemill compare configs/compare.yaml -o out/compare
sources: [../corpus/full/*]
validation: [go-github-*, js-express, py-rich]
test: [go-google-grpc, js-eslint, py-django]
variants:
  plain: {tag: off, indent: off}
  merged: {tag: off}
  atomic: {tag: off, indent.mode: atomic}
  tags: {}
  tags-90: {tag.share: 0.9}
  phrases: {tag: off, train.phrases: true}
  tags-phrases: {train.phrases: true}
