"""`tricore serve`: a store over HTTP."""
