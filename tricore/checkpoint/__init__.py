"""Save a time loop's state and resume it: `tc.Checkpoint`, `grid.save` and `grid.load`, and their file format."""
