"""One tenant as an archive: a backup of its part, which joins another installation's data."""

import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

import tomli_w
from pydantic import BaseModel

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
        if self.label.stored_format > current_format():
            raise OperatorError(f"{path} is from a newer Pulsegate. Upgrade Pulsegate first.")

    async def join(self, gateway: Gateway, advance: backup_format.Advance) -> str:
        """Its keys and its place on the roster are one write, so all of it comes or none.

        Return its name in the config, or "".
        """
        store, identities = gateway.store, gateway.identities
        record = self.label.tenant.model_copy(
            update={"standing": "gone", "left_at": time.time(), "state": "dormant"}
        )

        async def edit(known: list[KnownTenant], change: Change) -> None:
            first = Change()
            has_usage = await self._make_room(gateway, known, first)
            is_taken = any(each.folder == record.name for each in known)
            record.folder = former_name(record.key) if is_taken else record.name
            Roster.put(first, record)
            known.append(record)
            home = store.data_dir / "tenants" / record.folder
            with self.unpacked(store.data_dir, advance) as scratch:

                def keys_then_files() -> Iterator[SavedKey]:
                    yield from self._own_keys(home, advance, has_usage=has_usage)
                    # All is checked by now, and Redis has yet to commit.
                    home.parent.mkdir(exist_ok=True)
                    join(scratch / "tenants" / self.label.tenant.folder, home)
                    os.sync()

                snapshots.load(store.url, keys_then_files(), first)
            for credentials, bot in self.label.bot_ids.items():
                await identities.roster.note_bot(credentials, bot)

        gateway.config = await identities.settle(gateway.config.as_written, edit)
        await store.signals.send("memories")
        return gateway.config.name_of(record.key) if record.key in gateway.config.tenants else ""

    async def _make_room(self, gateway: Gateway, known: list[KnownTenant], change: Change) -> bool:
        """Histories are sealed with their tenant's key, so it must have its own here too.

        Return whether its usage is here already, from before it was deleted.
        """
        own, roster, has_usage = self.label.tenant, gateway.identities.roster, False
        await from_before_the_roster(gateway, own.key, known)
        for other in [each for each in known if each.key == own.key or each.name == own.name]:
            is_in_the_way = other.key == own.key
            if other.state == "deleted":
                if not is_in_the_way:
                    continue
                has_usage = _was(other, own)
            elif other.state == "deleting" or await roster.is_used(other.key):
                if not is_in_the_way:
                    continue
                raise OperatorError(
                    f"The archive's data is stored under the key {own.key}, which here is "
                    f"{other.folder}'s. Nothing was changed. If that is the same client, run "
                    f"`pulsegate tenant delete {other.folder}` first."
                )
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


def _was(deleted: KnownTenant, tenant: KnownTenant) -> bool:
    marks, now = {*deleted.ids, *deleted.tokens}, {*map(reference, tenant.ids), *tenant.tokens}
    return bool(marks & now) or not (marks or now)
