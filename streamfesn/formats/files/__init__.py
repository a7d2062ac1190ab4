"""The insides of the file readers: sources, tables, columns, times, numbers."""
