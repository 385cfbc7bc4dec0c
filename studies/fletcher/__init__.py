"""The TTI study as an app: one problem, solved by tricore's kernel or by kernels that are written by hand."""
