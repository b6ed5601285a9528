"""Learns the first owner's id: they send the bot a code that only the terminal shows."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress

from aiohttp import web

from agent.proxies import proxy_for
from channels.errors import ChannelError
from channels.host import SimpleHost
from channels.markup import split
from channels.messages import Inbound, InboundMessage, Reply, Sender
from channels.pool import open_pool
from channels.sending import send_part
from gateway.config.schema import Config
from gateway.core.listener import listen
from gateway.core.people.profiles import Audience
from gateway.ops.probes import hook_path, hook_url, set_up

_CONFIRMING_SECONDS = 0.5


async def first_owner(config: Config, tenant_name: str, show: Callable[[str], None]) -> Sender:
    """Wait for the code on the tenant's only bot. Whoever merely writes first gets nothing."""
    tenant = config.tenants[tenant_name]
    ((name, settings),) = tenant.channels.items()
    code = f"{secrets.randbelow(10**8):08}"
    found: asyncio.Future[InboundMessage] = asyncio.get_running_loop().create_future()

    async def receive(event: Inbound) -> None:
        if not isinstance(event, InboundMessage) or event.sender.is_bot or found.done():
            return
        if event.private and "".join(filter(str.isdecimal, event.text)) == code:
            found.set_result(event)
        else:
            show("A message came, but not the code in a private chat. Still waiting.")

    async with AsyncExitStack() as stack:
        url = hook_url(config, tenant.name, name)
        http = await stack.enter_async_context(open_pool(proxy_for))
        host = SimpleHost(http=http, receive=receive, webhook_url=url)
        if settings.needs_public_url:
            (app := web.Application()).router.add_post(hook_path(tenant.name, name), host.handle)
            await stack.enter_async_context(listen(app, config.gateway.listen, "gateway.listen"))
        channel = await stack.enter_async_context(set_up(settings, host))
        show(f"Send your bot this code in a private chat: {code}  (Ctrl-C skips this)")
        message = await found
        with suppress(ChannelError):
            owner = Audience(tenant, hint=message.sender.language)
            reply = Reply(text=owner.say("first_owner"), verbatim=True)
            for part in split(reply, channel.capabilities):
                await send_part(channel, message.address, part)
        # The platform must hear that the code arrived, or it would hand it to the daemon again.
        await asyncio.sleep(_CONFIRMING_SECONDS)
    return message.sender
