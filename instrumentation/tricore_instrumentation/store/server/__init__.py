"""A store over HTTP: the server that `tricore serve` runs, and its client."""
