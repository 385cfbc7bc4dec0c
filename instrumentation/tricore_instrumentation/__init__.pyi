from .advice.advice import advise
from .advice.findings import Advice, Finding
from .advice.rules import RuleBase, load_rules
from .analysis.analysis import analyze
from .analysis.results import Analysis
from .analysis.windows import select_window
from .errors import TricoreError
from .export.formats import export_record
from .profile.builder import make_profile
from .profile.stored import read_profile
from .reader.folder import read_record
from .reader.model import Record
from .reader.window import Window
from .report.builder import make_report
from .report.page import HtmlReport

__all__ = [
    "Advice",
    "Analysis",
    "Finding",
    "HtmlReport",
    "Record",
    "RuleBase",
    "TricoreError",
    "Window",
    "advise",
    "analyze",
    "export_record",
    "load_rules",
    "make_profile",
    "make_report",
    "read_profile",
    "read_record",
    "select_window",
]
