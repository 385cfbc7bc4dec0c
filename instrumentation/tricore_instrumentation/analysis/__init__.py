"""Explain a run from its record."""
