"""Turn what a user adds (a record, a trace, an archive or JSON) into an entry with labels and metrics."""
