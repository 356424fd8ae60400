"""The names of a version, of its kinds, of the files that describe it and of its fingerprints."""

VERSION_ID = "[0-9a-f]{16}"
#: The kinds of version that `shard` and `write` make.
TOKENS, TEXT = "tokens", "text"

MANIFEST, PROVENANCE, CARD = "manifest.json", "provenance.json", "README.md"
#: Each is a file, or a folder of files if the table is large. With no notices, there is neither.
INDEX_FILE, LEDGER_FILE, NOTICES_FILE = "index.parquet", "ledger.parquet", "notices.parquet"
TOKENIZER, SCORERS = "tokenizer", "scorers"

#: No output stage may write these, since publishing does.
PUBLISHED = (CARD, MANIFEST, PROVENANCE, LEDGER_FILE, NOTICES_FILE)
#: All that a version has beside its data.
ABOUT = (*PUBLISHED, INDEX_FILE, TOKENIZER, SCORERS)

#: Of the index that `find` makes, each of whose tables has numbered files.
FINGERPRINT_LAYOUT, FINGERPRINT_TABLES = "layout.json", ("documents", "shingles", "windows")
