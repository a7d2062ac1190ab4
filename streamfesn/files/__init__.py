"""Users' files in, typed records out, and the files that we write."""
