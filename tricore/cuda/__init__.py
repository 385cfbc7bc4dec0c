"""The CUDA layer: device memory, the one CuPy adapter, and running a plan on streams."""
