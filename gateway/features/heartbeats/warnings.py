"""Heartbeats that are valid, yet would never tell anyone anything."""

from collections.abc import Iterator

from agent.heartbeat.checklist import UnreadableChecklist, read_checklist
from gateway.features.heartbeats.heartbeat import TenantHeartbeat

NOBODY_TO_ALERT = (
    'has nobody to alert. Give someone role = "owner" and an id on one of the channels, '
    "or set `to` or `target`."
)


def warnings_for(beat: TenantHeartbeat) -> Iterator[str]:
    tenant, settings = beat.tenant, beat.settings
    key = f"tenants.{tenant.name}.{tenant.heartbeat_key(beat.name)}"
    people = tenant.alerted_by(settings)
    ids = (each for p in people for each in (tenant.people[p].ids if p in tenant.people else [p]))
    if not (settings.target == "none" or settings.has_fixed_chat or any(map(tenant.knows, ids))):
        yield f"{key} {NOBODY_TO_ALERT}"
    try:
        is_empty = beat.checklist is not None and not read_checklist(beat.checklist)
    except UnreadableChecklist as error:
        yield f"{key}: {error}"
        return
    if is_empty and (settings.checklist or not settings.check):
        yield f"{key}: its checklist, {beat.checklist}, is missing or empty."
