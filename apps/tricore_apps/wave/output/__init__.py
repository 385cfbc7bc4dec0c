"""What a run writes: gathers, snapshots, pictures, its summary, and the progress from which it can resume."""
