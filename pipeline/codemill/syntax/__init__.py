"""What codemill knows about source code: languages, parsing, tags and indentation."""
