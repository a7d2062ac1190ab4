"""Scope exports and tables of waveforms."""
