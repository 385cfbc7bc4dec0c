"""A program's signature: its instructions, memory, messages, source and system."""
