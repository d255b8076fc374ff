"""Models of sequences and events."""
