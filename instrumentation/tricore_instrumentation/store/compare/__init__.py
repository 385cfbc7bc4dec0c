"""Comparisons of a store's entries. `questions` reads the store, and the other modules are pure."""
