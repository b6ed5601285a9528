"""What a tenant remembers, and for how long."""

import os
import pkgutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import Field, SecretStr, field_validator, model_validator

from agent.memory import MemoryStore, StoreConfig, open_memory
from agent.memory.records import MAX_CHARS
from agent.models.base import Embedder
from gateway.config.people import CoreKeys
from gateway.config.values import ConfigTable, Lifetime

REDIS = "redis"

_IN_SQLITE = ("cortex", "memoryflow", "graphflow")
_PRIVATE_FOLDERS = (
    *("workspaces", "sessions", "documents", "memories", "mcp", "taught", "usage-lines"),
)


class MemorySettings(ConfigTable):
    store: str = REDIS
    """Where memories are kept: "redis", a store of the library's, or "package.module:Factory"."""
    dsn: SecretStr | None = None
    """The address or command of a remote store."""
    options: dict[str, str | SecretStr] = Field(default={}, repr=False)
    """The store's own options."""
    learn: bool = True
    """Whether lasting facts are picked out of chats in the background."""
    guidance: str = Field(default="", max_length=MAX_CHARS)
    """What learning is told about what to remember, and what never to."""
    model: str | None = None
    """The table under `[models]` that writes summaries and learns. Left out, the chat's own."""
    embedder: str | None = None
    """A table under `[models]`, to search by meaning as well as by keywords."""
    vectors: SecretStr | None = None
    """The URL of a PostgreSQL with pgvector. Left out, each host keeps its own vectors."""
    history_tokens: int = Field(default=24_000, ge=1000)
    """The most history that the model is shown. Half of its window holds if that is less."""

    @field_validator("store")
    @classmethod
    def _names_ignore_case(cls, store: str) -> str:
        return store if ":" in store else store.lower()

    @field_validator("options", mode="before")
    @classmethod
    def _a_token_is_a_secret(cls, options: Any) -> Any:
        if not isinstance(options, dict):
            return options
        return {k: SecretStr(str(v)) if k == "token" else str(v) for k, v in options.items()}

    @model_validator(mode="after")
    def _can_be_opened(self) -> Self:
        if self.vectors and not self.embedder:
            raise ValueError("vectors needs an embedder, the name of a table under [models]")
        if self.store == REDIS and (self.dsn or self.options):
            raise ValueError('the store "redis" takes no dsn or options. Name another store')
        if self.store != REDIS:
            self.open_store(Path())
        return self

    @property
    def is_remote(self) -> bool:
        """Whether its memories may be on a server of their own."""
        return bool(self.dsn) or ":" in self.store

    def open_store(self, folder: Path, embedder: Embedder | None = None) -> MemoryStore:
        """Any store but "redis". Nothing is connected or written yet."""
        dsn = self.dsn.get_secret_value() if self.dsn else ""
        options = {
            name: value.get_secret_value() if isinstance(value, SecretStr) else value
            for name, value in self.options.items()
        }
        if ":" not in self.store:
            return open_memory(self.store, path=folder, dsn=dsn, options=options).store
        try:
            factory = pkgutil.resolve_name(self.store)
        except (ImportError, AttributeError) as error:
            raise ValueError(f'the store "{self.store}" cannot be imported: {error}') from None
        config = StoreConfig(
            name=self.store, path=folder, dsn=dsn, options=options, embedder=embedder
        )
        store: MemoryStore = factory(config)
        return store


class Knowledge(ConfigTable):
    path: str = Field(default="knowledge", min_length=1)
    """A folder of documents to answer from, relative to the tenant's folder."""
    guests: bool = False
    """Whether guests are answered from it too."""

    @model_validator(mode="before")
    @classmethod
    def _a_bare_path(cls, written: Any) -> Any:
        return {"path": written} if isinstance(written, str) else written

    def folder(self, tenant_dir: Path) -> Path:
        return Path(os.path.normpath(tenant_dir / os.path.expanduser(self.path)))  # noqa: PTH111


class RetentionPeriods(ConfigTable):
    history: Lifetime | None = None
    """How long messages, their files and dead letters are kept. Left out, for good."""
    memories: Lifetime | None = None
    """How long a memory is kept after its last change. Left out, for good."""

    @model_validator(mode="before")
    @classmethod
    def _one_duration_for_both(cls, written: Any) -> Any:
        bare = isinstance(written, str | int)
        return {"history": written, "memories": written} if bare else written


class MemoryKeys(CoreKeys):
    memory: MemorySettings = MemorySettings()
    """Long-term memory, search and compaction."""
    knowledge: Knowledge = Knowledge()
    """Documents that are searched before each turn."""
    retention: RetentionPeriods = RetentionPeriods()
    """When old history and memories are erased. One duration, such as "90d", sets both."""

    def models_named(self) -> dict[str, Sequence[str]]:
        named = {"memory.model": self.memory.model, "memory.embedder": self.memory.embedder}
        return super().models_named() | {key: (name,) for key, name in named.items() if name}

    def storage_faults(self, tenant_dir: Path, *, shared: bool) -> Iterator[str]:
        """`shared` says that several hosts may use the tenant's folder."""
        if shared and self.memory.store in _IN_SQLITE:
            yield (
                f'memory.store: "{self.memory.store}" keeps memories in SQLite, which hosts cannot '
                'share. Use "redis" or "file", or leave out gateway.redis_url'
            )
        if "path" not in self.knowledge.model_fields_set:
            return
        folder, own = self.knowledge.folder(tenant_dir), Path(os.path.normpath(tenant_dir))
        parts = folder.relative_to(own.parent).parts if own.parent in folder.parents else None
        if own.is_relative_to(folder) or (
            parts and (len(parts) == 1 or parts[1] in _PRIVATE_FOLDERS)
        ):
            yield f"knowledge.path: {folder} holds people's private files. Name a folder of its own"
