"""Try the solutions to a run's findings, and keep those that give the same results sooner. `tuner.py` is the entry."""
