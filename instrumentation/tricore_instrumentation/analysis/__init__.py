"""Explain a run from its record: where the time went, who waited for whom, and why.

`analysis.analyze` is the entry point. A new figure gets a dataclass in `results`, a file that computes it, a line in
`analysis._Analyzer.within`, and a table in `terminal` or a sentence in `headlines`.
"""
