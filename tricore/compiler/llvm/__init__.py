"""The emitter for CPUs: kernels as LLVM IR, and loading that as machine code."""
