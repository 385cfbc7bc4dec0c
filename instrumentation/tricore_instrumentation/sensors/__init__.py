"""Energy and power sensors, and the counters of a process."""
