"""Serves an application on an address from the config."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from gateway.config.values import Listen
from gateway.problem import OperatorError


@asynccontextmanager
async def listen(app: web.Application, address: Listen, setting: str) -> AsyncIterator[None]:
    # The rest of a refused body is still read, and unpacking that could take seconds.
    runner = web.AppRunner(app, auto_decompress=False, access_log=None, shutdown_timeout=3)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, address.host, address.port, backlog=2048).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise OperatorError(
                f"Cannot listen on {address}: {cause}. Free that address, or change {setting}."
            ) from None
        yield
    finally:
        await runner.cleanup()
