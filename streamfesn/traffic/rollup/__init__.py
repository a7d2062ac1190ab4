"""Readings to hours, for the wire and for files alike."""
