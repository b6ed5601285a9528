"""Deletes a tenant, beside running processes or with none. Each step is safe to do again."""

import asyncio
import time
from pathlib import Path

from agent.trees import remove_tree
from gateway.config.tenant import Tenant
from gateway.core.gateway import Gateway
from gateway.core.identity.departures import release_everywhere
from gateway.core.identity.former_tenants import tenant_on_record
from gateway.features.memory.elsewhere import erase_elsewhere
from gateway.ids import reference
from gateway.ops.config_edits import TableRemoval
from gateway.problem import OperatorError
from gateway.store import tenant_data
from gateway.store.change import Change
from gateway.store.history_folders import renaming_folders
from gateway.store.log_rewrites import rewrite_log
from gateway.store.roster import KnownTenant, TenantState
from gateway.store.store import Store
from gateway.store.usage_lines import UsageLines

_LOOK_SECONDS = 0.1
_MOST_PASSES = 5


async def delete_tenant(gateway: Gateway, name: str) -> list[str]:
    """Return what is left for the operator to see to."""
    record = await tenant_on_record(gateway, name)
    store, key, written = gateway.store, record.key, gateway.config.as_written
    # Its name may be another's by now.
    is_its_name = gateway.config.key_of(record.name) in (key, "")
    table = written.tenants.get(record.name) if is_its_name else None
    is_listed = bool(table) or (is_its_name and record.name in written.broken)
    removal = TableRemoval(written, record.name) if is_listed else None
    folder = store.data_dir / "tenants" / record.folder

    await set_state(gateway, record, "deleting")
    await release_everywhere(gateway, key)
    await _until_idle(store, key)
    await release_everywhere(gateway, key)  # Whatever was at work may have opened things again.
    if table:
        await _erase_elsewhere(gateway, table.model_copy(update={"name": key}))
    if removal:
        removal.carry_out()
    await gateway.models.spending.books.flush()
    await UsageLines(store).anonymise_all(key)
    await _purge(store, record)
    async with renaming_folders(store):
        for place in (folder.resolve(), folder):
            await asyncio.to_thread(remove_tree, place)
    await gateway.identities.roster.forget_bots(record)
    await set_state(gateway, record, "deleted")
    if written.gateway.redis_url is None:
        await rewrite_log(store)

    remains = [
        "Backups and exports made before now still hold its data, and logs its people's ids."
    ]
    if written.gateway.redis_url:
        remains.append(
            "So may the files of Redis and each replica, until it runs BGREWRITEAOF and BGSAVE."
        )
    if not table and record.has_remote_memory:
        remains.append("Its memories or vectors on another server are yours to delete.")
    own = [*(removal.left if removal else ()), *filter(None, [outside_knowledge(table, folder)])]
    return remains + [f"{path} is yours, and was left." for path in own]


def outside_knowledge(tenant: Tenant | None, folder: Path) -> Path | None:
    knowledge = tenant.knowledge.folder(folder) if tenant else folder
    return None if knowledge.is_relative_to(folder) else knowledge


async def set_state(gateway: Gateway, record: KnownTenant, state: TenantState) -> None:
    async def edit(known: list[KnownTenant], change: Change) -> None:
        if (own := next((each for each in known if each.key == record.key), None)) is None:
            known.append(own := record)
        own.state, own.standing = state, "gone"
        own.left_at = time.time() if own.is_deleted else own.left_at
        if state == "deleted":
            own.people, own.ids = [], tuple(map(reference, own.ids))

    gateway.config = await gateway.identities.settle(gateway.config.as_written, edit)


async def _until_idle(store: Store, tenant: str) -> None:
    """A dead process's leases lapse meanwhile. Any other work learns soon that it has lost its."""
    patience = time.monotonic() + 2 * store.leases.seconds
    while await tenant_data.stop_work(store, tenant):
        if time.monotonic() > patience:
            await tenant_data.end_leases(store, tenant)
            await asyncio.sleep(store.leases.seconds / 2)
            return
        await asyncio.sleep(_LOOK_SECONDS)


async def _erase_elsewhere(gateway: Gateway, tenant: Tenant) -> None:
    try:
        await erase_elsewhere(gateway.store, gateway.config, tenant)
    except Exception as error:
        raise OperatorError(
            f"Its memories on another server were not deleted: {gateway.masker.mask(str(error))}\n"
            "The tenant is stopped. Mend that, or take out its `memory` table, and run this again."
        ) from error


async def _purge(store: Store, record: KnownTenant) -> None:
    """Until a whole pass finds nothing, since a last write may land behind one."""
    for _ in range(_MOST_PASSES):
        if not await tenant_data.purge(store, record.key, record.folder):
            return
    raise OperatorError("Some process keeps writing its data. Restart each, and run this again.")
