"""The doctor's checks of models, and of the MCP servers whose tools they are offered."""

import asyncio
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import partial

from pydantic_core import to_json

from agent.models import ModelSettings, estimate_tokens
from agent.models.base import ModelError, Request
from agent.models.prices import look_up
from gateway.config.tenant import Tenant
from gateway.core.gateway import Gateway
from gateway.features.mcp.feature import McpServers
from gateway.features.mcp.health import OK, is_down
from gateway.ops.findings import Check, Diagnosis, failed, fine, warning
from gateway.ops.probes import try_model
from gateway.ops.rehearsal import owners_request
from gateway.ops.trial import WIDEN, Trial

RETIRES_SOON_DAYS = 120

_KINDS = {
    "memory.embedder": "embed",
    "transcriber": "transcribe",
    "speaker": "speak",
    "illustrator": "draw",
    "memory.model": "chat",
    "search.model": "chat",
}
"""By the key that names a model. Any other key's model gets tools."""
_FIXES = {
    "auth": "Copy api_key again from the provider.",
    "billing": "Add credit to the provider's account.",
    "rate_limit": "Try again in a minute, or raise the account's limit.",
    "unavailable": "Check api_base and this host's network, or try again later.",
    "too_long": f"{WIDEN} Or list what the tenant can do without in tools.off.",
}


class ModelChecks:
    def __init__(self, gateway: Gateway, mcp: McpServers, tenants: Sequence[Tenant]) -> None:
        self._gateway, self._config = gateway, gateway.config
        self._mcp, self._tenants = mcp, tenants
        self._listing: dict[str, asyncio.Task[list[Diagnosis]]] = {}

    def checks(self) -> list[Check]:
        kinds: dict[str, str] = {}
        users: dict[str, dict[str, Tenant]] = {}
        for tenant in self._tenants:
            for key, name in self._models_of(tenant):
                kinds[name] = _KINDS.get(key, "chat")
                users.setdefault(name, {}).update({} if key in _KINDS else {tenant.name: tenant})
        return [
            *(partial(self._servers, tenant) for tenant in self._tenants if tenant.mcp),
            *(partial(self._model, name, kinds[name], [*users[name].values()]) for name in kinds),
        ]

    def _models_of(self, tenant: Tenant) -> Iterator[tuple[str, str]]:
        for key, names in tenant.models_named().items():
            for name in names:
                yield from ((key, each) for each in (name, *self._config.models[name].fallbacks))

    async def _servers(self, tenant: Tenant) -> list[Diagnosis]:
        """Each is started once, however many models wait for its tools."""
        if tenant.name not in self._listing:
            self._listing[tenant.name] = asyncio.create_task(self._start_servers(tenant))
        return await self._listing[tenant.name]

    async def _start_servers(self, tenant: Tenant) -> list[Diagnosis]:
        subject = f"mcp of {tenant.name}"
        tried = await self._mcp.try_servers(self._config, tenant)
        fix = "Correct its command or its url. Until then, turns go without its tools."
        found = [
            failed(subject, f"The MCP server {name} does not work: {state}", fix)
            for name, (state, _) in tried.items()
            if is_down(state)
        ]
        names = (name + f" ({state})" * (state != OK) for name, (state, _) in tried.items())
        return found or [fine(subject, f"each server lists its tools: {', '.join(names)}")]

    async def _model(self, name: str, kind: str, users: list[Tenant]) -> list[Diagnosis]:
        subject, settings = f"model {name}", self._config.models[name]
        if settings.model == "demo":
            return [warning(subject, "The demo model is no AI.", "Name a provider's model.")]
        found: list[Diagnosis] = []
        stream = any(tenant.previews for tenant in users)
        try:
            requests = await self._requests(users)
            longest = max(requests, key=estimate_tokens, default=None)
            for request in requests:
                # The long prompt is the dear one, and the server's window is the same for all.
                history = max(t.memory.history_tokens for t in users) if request is longest else 0
                found += await Trial(subject, settings, request, stream).findings(history)
            if not users:
                await try_model(settings, kind)
                how = "is set up; a picture costs too much to try" if kind == "draw" else "answers"
                found.append(fine(subject, f"{settings.model} {how}"))
        except ModelError as error:
            fix = _FIXES.get(error.failure, "Check the model's name and its settings.")
            found.append(failed(subject, str(error), f"In [models.{name}]: {fix}"))
        return [*dict.fromkeys(found), *await asyncio.to_thread(_retirement, subject, settings)]

    async def _requests(self, tenants: list[Tenant]) -> list[Request]:
        """Of the tenants that have the same tools, the one with the longest prompt is tried."""
        longest: dict[bytes, Request] = {}
        for tenant in tenants:
            if tenant.mcp:
                await self._servers(tenant)
            request = await owners_request(self._gateway, tenant)
            tools = to_json([(tool.name, tool.parameters) for tool in request.tools], fallback=dict)
            longest[tools] = max(longest.get(tools, request), request, key=estimate_tokens)
        return list(longest.values())


def _retirement(subject: str, settings: ModelSettings) -> list[Diagnosis]:
    day, today = look_up(settings).retires, datetime.now(UTC).date()
    if day is None or (day - today).days > RETIRES_SOON_DAYS:
        return []
    what = f"Its provider {'retires' if day > today else 'retired'} {settings.model} on {day}."
    return [warning(subject, what, "Name a newer model.")]
