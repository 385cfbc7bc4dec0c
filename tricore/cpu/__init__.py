"""The CPU back end: aligned memory, a team of threads, and the executor that runs a plan on them."""
