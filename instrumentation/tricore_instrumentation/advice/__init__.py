"""Rules that find bottlenecks in a record. `advice.advise` is the entry point.

A new rule is a `[rule.NAME]` table in one of `bundled/*.toml`, with a row in docs/advice.md. It needs no Python. A
metric that is a formula of other metrics is a `[metric.NAME]` table there. A metric that reads the record is a function
with `@metric` in `metrics/`. A function of the rule language goes in `expressions`, and a reader of another tool's
output in `external_values.FORMATS`.
"""
