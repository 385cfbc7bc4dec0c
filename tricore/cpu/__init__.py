"""The thread layer: aligned memory, a team of threads, and running a plan on them."""
