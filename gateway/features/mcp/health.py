"""How each server was when it was last tried, for every process to show."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from agent.mcp.types import Account, McpError, SignInRequired
from agent.messages import Record
from gateway.config.tenant import Tenant
from gateway.core.feature import Service
from gateway.store.change import Change
from gateway.store.clients import StoreError

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

OK, NOT_TRIED, SIGN_IN = "ok", "not started", "needs sign-in"


class ServerState(Record):
    version: int = 1
    state: str
    """One of the three words above, or else what is wrong."""


def is_down(state: str) -> bool:
    return state not in (OK, NOT_TRIED, SIGN_IN)


def state_of(server: str, failure: McpError | None, account: Account | None) -> str:
    if isinstance(failure, SignInRequired):
        ended = f"its account's sign-in has ended. Run `pulsegate mcp connect {server}`"
        return ended if account else SIGN_IN
    # Indented lines are a stack's frames, which the log has.
    return " ".join(re.findall(r"^\S.*", str(failure), re.MULTILINE)) if failure else OK


class ServerHealth(Service):
    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(gateway)
        self._states = self.store.table("mcp-servers", ServerState)

    async def of(self, tenants: Sequence[Tenant]) -> dict[str, dict[str, str]]:
        """Each server's state, for those of the tenants that have any."""
        having = [tenant for tenant in tenants if tenant.mcp]
        stored = await self._states.all_of([tenant.name for tenant in having]) if having else []
        return {
            tenant.name: {
                name: own[name].state if name in own else NOT_TRIED for name in tenant.mcp
            }
            for tenant, own in zip(having, stored, strict=True)
        }

    async def note(self, tenant: str, server: str, state: str) -> None:
        """The operator is told when a server goes down, and not at each try after that."""
        with suppress(StoreError):  # The next try notes it. The doctor has no store at all.
            was = await self._states.get(tenant, server)
            if is_down(state) and not (was and is_down(was.state)):
                name = self.gateway.config.name_of(tenant)
                text = f"The MCP server {server} of {name} is down: {state}"
                await self.gateway.operator.tell(f"mcp/{tenant}/{server}", text)
            change = self._states.put(Change(), tenant, server, ServerState(state=state))
            await self.store.commit(change)
