"""Comparisons of a store's entries. `from_store` fetches the entries, and the other modules are pure functions."""
