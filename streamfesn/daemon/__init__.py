"""The engine's surroundings: MQTT, the store, metrics, HTTP and systemd."""
