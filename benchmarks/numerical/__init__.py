"""The numerical field: the numerical library against what PyTorch and JAX call."""
