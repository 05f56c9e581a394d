"""Feature layers, heads and readouts."""
