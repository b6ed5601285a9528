"""`client/` in a tenant's folder, where a client's changes are kept. It all blocks."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import ValidationError

from agent.messages import Record
from agent.sessions.storage import locked, replace_file
from gateway.config.client import ClientChanges
from gateway.config.schema import Config
from gateway.problem import OperatorError

VERSIONS_KEPT = 100

_CHANGES, _VERSIONS = "changes.json", "instructions.json"

R = TypeVar("R", bound=Record)
Edit = Callable[[ClientChanges], dict[str, object]]
"""Gives the fields that are to change."""


class DamagedChanges(OperatorError):
    pass


class Version(Record):
    at: float
    text: str


class _Versions(Record):
    version: Literal[1] = 1
    saved: tuple[Version, ...] = ()


class ClientFolder:
    def __init__(self, config: Config, tenant: str) -> None:
        self._folder = config.tenant_dir(tenant) / "client"

    def changes(self) -> ClientChanges:
        return _read(self._folder / _CHANGES, ClientChanges)

    def versions(self) -> tuple[Version, ...]:
        """Of the instructions, the latest first."""
        return _read(self._folder / _VERSIONS, _Versions).saved

    def change(self, edit: Edit) -> None:
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        with locked(self._folder):
            old = self.changes()
            new = old.model_copy(update=edit(old))
            if new.instructions not in ("", old.instructions):
                saved = (Version(at=time.time(), text=new.instructions), *self.versions())
                self._write(_VERSIONS, _Versions(saved=saved[:VERSIONS_KEPT]))
            self._write(_CHANGES, new)

    def _write(self, name: str, record: Record) -> None:
        replace_file(self._folder / name, [record.model_dump_json(indent=1).encode()])


def with_client_changes(config: Config) -> tuple[Config, list[str]]:
    """For a config that has its keys. Also returns what the operator must be told."""
    tenants, faults = dict(config.tenants), []
    for name, tenant in config.tenants.items():
        try:
            if (changes := ClientFolder(config, name).changes()).model_fields_set:
                tenants[name] = tenant.overlaid(changes, notified_in(config, name))
        except DamagedChanges as error:
            faults.append(f"{error} Until then, {tenant.label} runs on the config alone.")
    return config.replacing(tenants=tenants), faults


def overridden_instructions(config: Config) -> Iterator[str]:
    """Warnings for an operator who may be editing instructions that are not in force."""
    for name, tenant in config.tenants.items():
        if "instructions" in tenant.model_fields_set and "instructions" not in tenant.locked:
            with suppress(DamagedChanges):
                if ClientFolder(config, name).changes().instructions:
                    yield (
                        f"tenants.{tenant.label}.instructions: the client has replaced them in the "
                        'console. To have yours in force, set locked = ["instructions"].'
                    )


def notified_in(config: Config, tenant: str) -> str:
    """Whoever of that tenant's people gets the operator's notices."""
    route = config.gateway.operator
    if not route or route.tenant != tenant:
        return ""
    return config.tenants[tenant].holder_of(route.to)


def _read(path: Path, kind: type[R]) -> R:
    try:
        return kind.model_validate_json(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return kind()
    except (OSError, ValidationError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is damaged, or too new"
        raise DamagedChanges(f"Cannot read {path}: {cause}. Restore it, or delete it.") from None
