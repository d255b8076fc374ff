"""The fresh field: 40 programs that a language model wrote from the manual alone, by subject."""
