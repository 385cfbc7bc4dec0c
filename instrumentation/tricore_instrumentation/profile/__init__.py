"""Profile a program: its instruction mix, memory, communication, source and system. `builder.py` is the entry.

Instructions are counted by one mechanism, `x86/translation.py`, which copies machine code with a counter in each basic
block. tricore's kernels run as such copies all the time, and so are counted exactly. For other code, whose extent is
unknown, the sampler moves a thread into a copy for short bursts. Sampling needs ptrace and a long enough run, so
`valgrind.py` counts executables where either is lacking. All three classify by `x86/micro_ops.py`.
"""
