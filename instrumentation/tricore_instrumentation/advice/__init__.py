"""Rules that find bottlenecks in a record: their language, their files, their metrics and their findings."""
