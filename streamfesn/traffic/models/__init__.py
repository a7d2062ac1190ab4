"""The forecasters that a fleet can run: the default FESN, and the paper's recipe."""
