"""What the user asked for: the flags and the job file, parsed into a `Job`."""
