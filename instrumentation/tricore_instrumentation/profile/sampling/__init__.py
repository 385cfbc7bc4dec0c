"""Stop the threads of a running process with ptrace, and run them in instrumented copies of their code."""
