"""What the CPU and CUDA back ends share: their interface, the layout of fields, tables and the task queue."""
