"""Source repositories in, token shards out."""
