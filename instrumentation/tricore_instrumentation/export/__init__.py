"""Write a record in other tools' formats. Start with `formats.export_record`.

A new format is a module with `write(record, folder, name)`, which returns the name to open, and a row in `FORMATS`.
"""
