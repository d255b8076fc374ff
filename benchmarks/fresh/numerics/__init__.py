"""Derivatives through control flow, and programs that use the numerical library."""
