"""Reaching the right Redis, and starting the private one if nobody has."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from gateway.config.schema import GatewaySettings
from gateway.problem import OperatorError
from gateway.store.clients import StoreError
from gateway.store.private_redis import PrivateRedis
from gateway.store.store import Store

# A command such as `status` holds the private Redis for a moment when no daemon runs.
_PATIENCE = 2


@asynccontextmanager
async def open_store(settings: GatewaySettings, *, alone: bool = False) -> AsyncIterator[Store]:
    """`alone` refuses a private Redis that another process runs."""
    async with AsyncExitStack() as stack:
        is_ours = False
        if settings.redis_url:
            url = settings.redis_url.get_secret_value()
        else:
            private = PrivateRedis(settings.data_dir)
            if is_ours := private.take(_PATIENCE if alone else 0):
                stack.callback(private.stop)
                stack.callback(asyncio.create_task(private.supervise()).cancel)
            elif alone:
                raise OperatorError(
                    f"Another pulsegate is already running on {settings.data_dir}. Stop it first, "
                    "or give this one a gateway.data_dir of its own. To run several processes "
                    "together, set gateway.redis_url."
                )
            await private.wait_until_ready()
            url = private.url
        store = Store(
            url,
            settings.lease,
            is_ours=is_ours,
            data_dir=settings.data_dir,
            replicas=settings.replicas_wanted,
        )
        stack.push_async_callback(store.close)
        try:
            await store.open()
        except StoreError as error:
            raise OperatorError(
                f"Cannot use Redis ({error}). Start it, or correct gateway.redis_url."
            ) from None
        yield store
