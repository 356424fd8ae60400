# The default recipe on the sample repositories. Replace `sources` with your own.
sources:
  - ../data/repos/*
output: ../out/default
