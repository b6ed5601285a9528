"""A conversation's history: kept whole, loaded in part, and searched."""

from agent.sessions.compaction import Compactor, Summary
from agent.sessions.erasure import erase
from agent.sessions.files import FileLedger
from agent.sessions.folding import Folding
from agent.sessions.history import History, read_history
from agent.sessions.ledger import Batch, Conflict, Ledger, LedgerError, MemoryLedger, Window
from agent.sessions.modes import SlidingWindow, TailEnds, TokenBudget
from agent.sessions.session import Session
from agent.sessions.summaries import SummaryFailed

__all__ = [
    "Batch",
    "Compactor",
    "Conflict",
    "FileLedger",
    "Folding",
    "History",
    "Ledger",
    "LedgerError",
    "MemoryLedger",
    "Session",
    "SlidingWindow",
    "Summary",
    "SummaryFailed",
    "TailEnds",
    "TokenBudget",
    "Window",
    "erase",
    "read_history",
]
