"""One rebuildable index, by keywords and by meaning, for memories, history and documents."""

from agent.search.database import NewerFormat
from agent.search.entries import Hit, IndexEntry
from agent.search.index import SearchIndex
from agent.search.pgvector import PgVectors
from agent.search.vectors import LocalVectors, VectorBackend

__all__ = [
    "Hit",
    "IndexEntry",
    "LocalVectors",
    "NewerFormat",
    "PgVectors",
    "SearchIndex",
    "VectorBackend",
]
