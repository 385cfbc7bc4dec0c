"""Run a user's command repeatedly with other settings, and compare the runs. `runner.py` starts every such run."""
