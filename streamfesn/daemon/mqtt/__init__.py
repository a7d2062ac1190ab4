"""The two connections to the broker: intake, and the outbox."""
