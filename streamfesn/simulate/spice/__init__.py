"""Labelled responses without faulty boards: Monte-Carlo runs of a SPICE netlist through ngspice."""
