"""The CUDA back end: device memory, the adapter for CuPy, and the executor that runs a plan on streams."""
