"""The earth model: open its files, settle their units and coordinates, and build a `Medium`."""
