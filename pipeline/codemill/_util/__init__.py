"""Plumbing that knows nothing of codemill: arrays, files, globs, hashes, processes and text."""
