"""The read-only HTTP port: health checks, metrics, the JSON API and the status page."""
