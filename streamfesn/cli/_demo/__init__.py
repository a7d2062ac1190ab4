"""The demo: its broker, its simulated network and test line, and its screen."""
