"""One tenant as an archive: a backup of its part, which joins another installation's data."""

import os
import re
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import tomli_w
from pydantic import BaseModel

from gateway.config.memory import MemorySettings
from gateway.core.gateway import Gateway
from gateway.core.identity.folders import join
from gateway.core.identity.former_tenants import tenant_on_record
from gateway.core.identity.matching import Listed, former_name, fresh_key
from gateway.core.identity.moves import from_before_the_roster
from gateway.ids import reference
from gateway.ops import backup_format
from gateway.ops.backup import Part
from gateway.ops.config_edits import written_table
from gateway.ops.restore import Backup
from gateway.ops.tenant_deletion import outside_knowledge
from gateway.problem import OperatorError
from gateway.store import snapshots, tenant_data
from gateway.store.change import Change
from gateway.store.migrations import current_format
from gateway.store.rekeying import Rekeying
from gateway.store.relocate import moved
from gateway.store.roster import KnownTenant, Roster
from gateway.store.snapshots import SavedKey

_LONGEST_LABEL = 64 << 20


class Label(BaseModel):
    """Whose archive it is."""

    stored_format: int
    tenant: KnownTenant
    bot_ids: dict[str, str]
    table: str
    """Its part of the config, with secrets masked. It is shown, and never applied."""


async def part_for(gateway: Gateway, name: str) -> Part:
    record = await tenant_on_record(gateway, name)
    if record.is_deleted:
        raise OperatorError(f"{record.name} is half deleted. Run `pulsegate tenant delete` again.")
    config, bot_ids = gateway.config, await gateway.identities.roster.bot_ids()
    table = written_table(config, record.name) if record.key in config.tenants else {}
    label = Label(
        stored_format=current_format(),
        tenant=record,
        bot_ids={mark: bot for mark, bot in bot_ids.items() if bot in record.ids},
        table=config.masker.mask(tomli_w.dumps({"tenants": {record.name: table}})) if table else "",
    )
    left_out = ["its memories or vectors on another server"] if record.has_remote_memory else []
    if knowledge := outside_knowledge(
        config.tenants.get(record.key), config.tenant_dir(record.key)
    ):
        left_out.append(f"{knowledge}: it is outside the tenant's folder")
    return Part(record.key, record.folder, label.model_dump_json(), left_out)


class TenantArchive(Backup):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with self.reading():
            self.label = Label.model_validate_json(self.member(backup_format.LABEL, _LONGEST_LABEL))
            tenant = self.label.tenant
            for name in (tenant.key, tenant.name, tenant.folder):
                if not re.fullmatch(r"\w[\w.-]{0,99}", name):
                    raise ValueError(f"{name!r} is no tenant's name")
            if ":" in tenant.memory_store:
                raise ValueError("it names code to import")
        if self.label.stored_format > current_format():
            raise OperatorError(f"{path} is from a newer Pulsegate. Upgrade Pulsegate first.")

    async def join(self, gateway: Gateway, advance: backup_format.Advance) -> KnownTenant:
        """Its keys and its place on the roster are one write, so all of it comes or none.

        Return its record as it then is.
        """
        store, identities, own = gateway.store, gateway.identities, self.label.tenant
        record = own.model_copy(
            update={"standing": "gone", "left_at": time.time(), "state": "dormant"}
        )

        async def edit(known: list[KnownTenant], change: Change) -> None:
            first = Change()
            has_usage = await self._make_room(gateway, known, first)
            if own.key in (taken := {each.key for each in known}):
                record.key = fresh_key(Listed(own.key, own.ids, own.tokens), taken)
            is_taken = any(each.folder == record.name for each in known)
            record.folder = former_name(record.key) if is_taken else record.name
            Roster.put(first, record)
            known.append(record)
            home = store.data_dir / "tenants" / record.folder
            with self.unpacked(store.data_dir, advance) as scratch:
                files = scratch / "tenants" / own.folder
                keys = self._own_keys(home, advance, has_usage=has_usage)
                if record.key != own.key:
                    keys = Rekeying(own.key, record.key, files, self.keys(lambda _: None))(keys)
                    await _rekey_memories(own, record.key, files)

                def keys_then_files() -> Iterator[SavedKey]:
                    with self.reading():
                        yield from keys
                    # All is checked by now, and Redis has yet to commit.
                    home.parent.mkdir(exist_ok=True)
                    join(files, home)
                    os.sync()

                snapshots.load(store.url, keys_then_files(), first)
            for credentials, bot in self.label.bot_ids.items():
                await identities.roster.note_bot(credentials, bot)

        gateway.config = await identities.settle(gateway.config.as_written, edit)
        await store.signals.send("memories")
        return next(each for each in await identities.roster.tenants() if each.key == record.key)

    async def _make_room(self, gateway: Gateway, known: list[KnownTenant], change: Change) -> bool:
        """Drop the records that only hold its place, and free its key of a deleted tenant's usage.

        Return whether its usage is here already, from before it was deleted.
        """
        own, roster, has_usage = self.label.tenant, gateway.identities.roster, False
        # Until its platform has been asked, a bot is known here only by its credentials' mark.
        marked = own.model_copy(update={"ids": (*own.ids, *self.label.bot_ids)})
        await from_before_the_roster(gateway, own.key, known)
        for other in list(known):
            has_its_key = other.key.partition(".")[0] == own.key.partition(".")[0]
            if other.state == "deleted":
                if other.key != own.key:
                    continue
                has_usage = _was(other, own)
            elif other.state == "deleting" or await roster.is_used(other.key):
                if has_its_key and _is(other, marked):
                    raise OperatorError(
                        f"{other.folder} has the same bots or tokens, and has data here already. "
                        f"Nothing was changed. To replace it, run `pulsegate tenant delete "
                        f"{other.folder}` first."
                    )
                continue
            elif not (other.key == own.key or other.name == own.name) or _is_another(other, marked):
                continue
            known.remove(other)
            Roster.drop(change, other.key)
            if other.state == "deleted" and not has_usage:
                key = fresh_key(Listed(other.key), {own.key, *(each.key for each in known)})
                known.append(other.model_copy(update={"key": key, "folder": former_name(key)}))
                Roster.put(change, known[-1])
                await tenant_data.move_usage(gateway.store, change, other.key, key)
        return has_usage

    def _own_keys(
        self, home: Path, advance: backup_format.Advance, *, has_usage: bool
    ) -> Iterator[SavedKey]:
        """The archive is not trusted to hold only its tenant's."""
        tenant = self.label.tenant
        old_home = self.manifest.data_dir / "tenants" / tenant.folder
        for saved in self.keys(advance):
            part = tenant_data.part_of(saved, tenant.key)
            if part and not (has_usage and tenant_data.is_usage_total(part.name)):
                part.words = moved(part.name, part.words, old_home, home)
                yield from tenant_data.with_its_expiry(part, time.time())


async def _rekey_memories(tenant: KnownTenant, new_key: str, folder: Path) -> None:
    """Those of a store that keeps them in the tenant's folder."""
    if not tenant.memory_store:
        return
    store = MemorySettings(store=tenant.memory_store).open_store(folder / "memories")
    try:
        for scope in await store.scopes(tenant.key):
            new = {"scope": replace(scope, tenant=new_key)}
            await store.add([each.model_copy(update=new) for each in await store.all(scope)])
            await store.clear(scope)
    finally:
        await store.close()


def _is(known: KnownTenant, tenant: KnownTenant) -> bool:
    return not {*known.ids, *known.tokens}.isdisjoint([*tenant.ids, *tenant.tokens])


def _is_another(known: KnownTenant, tenant: KnownTenant) -> bool:
    """Nobody need have written to it: its owner may have uploaded files."""
    return bool(known.ids or known.tokens) and not _is(known, tenant)


def _was(deleted: KnownTenant, tenant: KnownTenant) -> bool:
    marks, now = {*deleted.ids, *deleted.tokens}, {*map(reference, tenant.ids), *tenant.tokens}
    return bool(marks & now) or not (marks or now)
