from .analysis.analysis import Analysis, analyze
from .errors import TricoreError
from .export.formats import export_record
from .reader.folder import read_record
from .reader.model import Record

__all__ = ["Analysis", "Record", "TricoreError", "analyze", "export_record", "read_record"]
