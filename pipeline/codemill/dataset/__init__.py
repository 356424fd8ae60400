"""Published versions: their files and formats, and everything that reads them."""
