from .analysis.analysis import Analysis, analyze
from .errors import TricoreError
from .export.formats import export_record
from .reader.folder import read_record
from .reader.model import Record
from .report.page import HtmlReport
from .report.runs import make_report

__all__ = ["Analysis", "HtmlReport", "Record", "TricoreError", "analyze", "export_record", "make_report", "read_record"]
