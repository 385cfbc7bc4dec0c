"""Turn a record's files into arrays."""
