"""Stores that are databases: the logic that they share, and the SQLite and MongoDB engines."""
