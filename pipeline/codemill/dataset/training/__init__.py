"""A version as a trainer reads it."""
