"""How models hold their state in memory and write it to a file."""

FORMAT = 2  # of the facts, in saved models and in the state folder. What is learned has a fingerprint instead
