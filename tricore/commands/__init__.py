"""The `tricore` command and its tools, a file for each. The apps' commands are in `tricore_apps`."""
