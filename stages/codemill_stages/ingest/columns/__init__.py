"""The columns of data files: what each means, and those that the user keeps."""
