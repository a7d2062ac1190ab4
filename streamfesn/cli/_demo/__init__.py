"""The demo: its broker, its feed and its screen."""
