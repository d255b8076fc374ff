"""Physics, finance and sampling."""
