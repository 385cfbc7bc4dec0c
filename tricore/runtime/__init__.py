"""What runs behind a grid: its settings, device and memory, the queue of calls, and the description of a run."""
