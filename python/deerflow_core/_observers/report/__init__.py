"""What a run did, read from its state and shown as text, JSON or a page."""

from deerflow_core._observers.report.data import TaskReport, Usage
from deerflow_core._observers.report.report import RunReport

__all__ = ["RunReport", "TaskReport", "Usage"]
