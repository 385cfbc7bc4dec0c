"""What users hold: grids, fields, points and kernels."""
