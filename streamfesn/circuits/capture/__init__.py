"""From raw samples to a response on the circuit's time grid: checks, alignment and a bench's errors."""
