"""What a kernel means: expressions, tracing, derivatives and access analysis. Pure, with no I/O."""
