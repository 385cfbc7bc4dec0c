"""Passes on the graph, the LLVM emitter and the disk cache. Pure but for the cache."""
