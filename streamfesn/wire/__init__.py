"""Topics and payloads, in and out."""
