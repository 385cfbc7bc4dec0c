"""What runs behind a grid: its settings and device, the queue of calls, and what it tells the record."""
