"""The pages that `tricore serve` shows, and the routes of their comparisons."""
