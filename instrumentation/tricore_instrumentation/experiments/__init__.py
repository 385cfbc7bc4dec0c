"""Run a command again and again with other settings, and compare the runs."""
