"""The emitter for GPUs: kernels as CUDA C++, and compiling that with NVRTC."""
