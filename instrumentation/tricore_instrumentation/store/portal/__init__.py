"""The web app that `tricore serve` shows. Its scripts are in `web/`, and build on those of the report."""
