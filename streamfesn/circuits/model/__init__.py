"""What is learned from a circuit's examples: features, readouts and class envelopes."""
