"""Anomalies, congestion and silence."""
