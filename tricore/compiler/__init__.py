"""The compiler: passes on the expression graph, the emitters for LLVM and for CUDA, and the disk cache."""
