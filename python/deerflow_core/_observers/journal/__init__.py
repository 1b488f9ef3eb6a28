"""The run journal: runs, tasks, transcripts and usage in SQL."""

from deerflow_core._observers.journal.journal import RunJournal
from deerflow_core._observers.journal.records import JournalRun, JournalTask

__all__ = ["JournalRun", "JournalTask", "RunJournal"]
