"""How models hold their state in memory and write it to a file."""
