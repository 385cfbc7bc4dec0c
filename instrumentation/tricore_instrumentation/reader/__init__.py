"""Read a record's files, or an OTF2 trace, into the NumPy arrays of a `Record`, which `model` defines.

Start with `folder.read_record`. `rank_file` decodes each rank's file (or `otf` converts a trace to the same form),
`checks` validates it, and `builder` merges the ranks, with the help of `clocks`, `spans`, `operations` and `frames`.
"""
