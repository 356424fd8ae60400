"""The tokenizer: the token stream, vocabularies, training, encoding and decoding."""
