"""Alerts on their way to the Alertmanager of Prometheus, which brings them to people."""
