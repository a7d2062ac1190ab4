"""Simulated fleets and circuits, for the demo, tests and benchmarks."""
