"""Decode x86-64 machine code, and copy it with counters inserted."""
