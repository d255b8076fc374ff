"""The wide field: programs from across machine learning and science."""
