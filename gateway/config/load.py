"""From files on disk to a `Config`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from agent.models import default_model_name
from gateway.config.errors import BadConfig, validation_faults
from gateway.config.paths import OVERRIDES
from gateway.config.schema import Config
from gateway.config.sources import Sources
from gateway.config.tenant import Tenant
from gateway.config.tools import ToolNames

__all__ = ["BadConfig", "build", "load_config", "load_from", "starter_config"]


def starter_config() -> Config:
    """With no file: one tenant, no bot, and the model that the environment has a key for."""
    return build({"models": {"default": {"model": default_model_name()}}, "tenants": {"home": {}}})


def load_config(path: Path, tool_names: ToolNames | None = None) -> Config:
    """With `tool_names`, a rule that matches no tool is a fault."""
    return load_from(Sources(path), tool_names)


def load_from(
    sources: Sources, tool_names: ToolNames | None, previous: Config | None = None
) -> Config:
    """A tenant whose own file is broken stays as it was in `previous`."""
    assert sources.path
    before = previous.tenants if previous else {}
    config = _build(sources.toml(sources.path), sources, before, tool_names)
    # Its secret files may not have been read this time, and must stay hidden all the same.
    for path in previous.files if previous and config.broken else ():
        sources.note(path)
    return config.replacing(stamps=sources.stamps)


def build(written: dict[str, Any], path: Path | None = None) -> Config:
    return _build(written, Sources(path), {}, None)


def _build(
    written: dict[str, Any],
    sources: Sources,
    before: dict[str, Tenant],
    tool_names: ToolNames | None,
) -> Config:
    tables = sources.resolved(written, sources.path)
    defaults = tables.pop("tenant_defaults", {})
    if not isinstance(defaults, dict):
        raise BadConfig(sources.path, "tenant_defaults: must be a table")
    if isinstance(tenants := tables.get("tenants"), dict):
        tables["tenants"] = {n: _inherit(defaults, table, n) for n, table in tenants.items()}
    if isinstance(gateway := tables.setdefault("gateway", {}), dict):
        gateway |= {key: text for key, name in OVERRIDES.items() if (text := os.environ.get(name))}
        for key in gateway.keys() & {"data_dir", "tenants_dir"}:
            gateway[key] = sources.place(gateway[key])
    if stray := tables.keys() & {key for key, its in Config.model_fields.items() if its.exclude}:
        raise BadConfig(sources.path, *(f"{key}: is not a known key" for key in stray))
    context = {"folder": sources.folder, "tool_names": tool_names, "given": sources.given}
    config = _validated(tables, written, context, sources.path)
    if folder := config.gateway.tenants_dir:
        config = _TenantFiles(config, sources, context, written, defaults, before).add(folder)
    # An empty [tenants] says that there is to be none, as after the last was deleted.
    if not config.tenants and (config.broken or "tenants" not in written):
        fix = "Add one, such as [tenants.home.channels.telegram]"
        none = "\n".join(config.broken.values()) or f"tenants: there is none. {fix}"
        raise BadConfig(sources.path, none)
    if faults := [fault for _, fault in config.faults()]:
        raise BadConfig(sources.path, *faults)
    return config.replacing(path=sources.path, stamps=sources.stamps)


def _validated(
    tables: dict[str, Any], written: dict[str, Any], context: dict[str, Any], path: Path | None
) -> Config:
    try:
        return Config.model_validate(tables, context=context | {"actions": _actions_in(tables)})
    except ValidationError as error:
        raise BadConfig(path, *validation_faults(error, written)) from None
    except Exception as error:
        # A value that a validator did not foresee must not get past its tenant either.
        raise BadConfig(path, f"a value in it cannot be used: {error}") from error


def _actions_in(tables: dict[str, Any]) -> set[str]:
    """Their names, which rules about tools may use. The tables are not validated yet."""

    def within(table: Any, key: str) -> dict[str, Any]:
        found = table.get(key) if isinstance(table, dict) else None
        return found if isinstance(found, dict) else {}

    return {name for each in within(tables, "tenants").values() for name in within(each, "actions")}


@dataclass
class _TenantFiles:
    """Adds the tenants that have a file each. A fault in such a file touches no other tenant."""

    main: Config
    sources: Sources
    context: dict[str, Any]
    written: dict[str, Any]
    defaults: dict[str, Any]
    before: dict[str, Tenant]
    fresh: dict[str, Tenant] = field(default_factory=dict)
    paths: dict[str, Path] = field(default_factory=dict)
    broken: dict[str, str] = field(default_factory=dict)

    def add(self, folder: Path) -> Config:
        for path in self.sources.tenant_files(folder):
            if path != self.sources.path:
                self._read(path)
        while True:
            config = self._joined()
            clashes = {name: fault for name, fault in config.faults() if name in self.fresh}
            if not clashes:
                return config
            for name, fault in clashes.items():
                del self.fresh[name]
                self.broken[name] = str(BadConfig(self.paths[name], *_within(name, [fault])))

    def _read(self, path: Path) -> None:
        name = path.stem
        try:
            if name in self.main.tenants or self.paths.setdefault(name, path) != path:
                raise BadConfig(path, f'there is a tenant "{name}" already. Keep one of the two')
            written = self.sources.toml(path)
            if not written or "tenants" in written:
                fix = "Write one tenant's keys, with no [tenants.…] before them"
                raise BadConfig(path, f"{fix}, such as [channels.telegram]")
            table = _inherit(self.defaults, self.sources.resolved(written, path), name)
            whole = self.written | {"tenants": {name: written}}
            self.fresh |= _validated({"tenants": {name: table}}, whole, self.context, path).tenants
        except BadConfig as error:
            self.broken[name] = str(BadConfig(path, *_within(name, error.faults)))

    def _joined(self) -> Config:
        kept = {name: self.before[name] for name in self.broken if name in self.before}
        # Of two tenants with one bot or token the later is at fault, so whoever had it goes first.
        fresh = sorted(self.fresh.values(), key=self._novelty)
        tenants = kept | self.main.tenants | {tenant.name: tenant for tenant in fresh}
        config = self.main.replacing(tenants=tenants, broken=self.broken)
        route = config.gateway.operator
        if route and config.is_suspended(route.tenant):
            return config.replacing(gateway=config.gateway.model_copy(update={"operator": None}))
        return config

    def _novelty(self, tenant: Tenant) -> tuple[bool, bool]:
        was = self.before.get(tenant.name)
        return was is None or was.channels != tenant.channels, was != tenant


def _within(tenant: str, faults: Sequence[str]) -> list[str]:
    """Keys as the tenant's own file spells them."""
    return [fault.removeprefix(f"tenants.{tenant}.") for fault in faults]


def _inherit(defaults: dict[str, Any], tenant: Any, name: str) -> Any:
    if not isinstance(tenant, dict):
        return tenant
    own, shared = tenant.get("channels", {}), defaults.get("channels")
    if isinstance(own, dict) and isinstance(shared, dict):
        # Defaults for a channel do not give a tenant a bot that it does not have.
        defaults = defaults | {"channels": {k: v for k, v in shared.items() if k in own}}
    return _merge(defaults, tenant) | {"name": name}


def _merge(defaults: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    merged = defaults | own
    for key in defaults.keys() & own.keys():
        if isinstance(defaults[key], dict) and isinstance(own[key], dict):
            merged[key] = _merge(defaults[key], own[key])
        elif isinstance(defaults[key], dict) and own[key] is False:
            del merged[key]
    return merged
