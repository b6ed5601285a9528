"""Receiving events over a WebSocket."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import ClientError, ClientWebSocketResponse, WSMsgType

from channels.errors import RetryLater
from channels.payloads import Json, Malformed, parse_json
from channels.protocol import Host
from channels.transport import cause_of


class SocketClosed(RetryLater):
    def __init__(self, code: int | None) -> None:
        super().__init__("the platform closed its socket")
        self.code = code


class Socket:
    """Yields each JSON object that arrives, and raises `SocketClosed` at the end."""

    def __init__(self, connection: ClientWebSocketResponse, host: Host) -> None:
        self._connection, self._host = connection, host
        self.send = connection.send_json

    def __aiter__(self) -> "Socket":
        return self

    async def __anext__(self) -> Json:
        async for frame in self._connection:
            self._host.heard()
            if frame.type is WSMsgType.PING:
                await self._connection.pong(frame.data)
            elif frame.type is WSMsgType.TEXT:
                try:
                    return parse_json(frame.data)
                except Malformed:  # Hanging up would only bring the same frame again.
                    continue
        raise SocketClosed(self._connection.close_code)


@asynccontextmanager
async def open_socket(
    host: Host, url: str, timeout: float, close_code: int = 1000
) -> AsyncIterator[Socket]:
    try:
        async with asyncio.timeout(timeout):
            # Pings and pongs come through to us, because they show that a quiet socket is alive.
            connection = await host.http.ws_connect(
                url, heartbeat=timeout, autoping=False, autoclose=False
            )
        try:
            yield Socket(connection, host)
        finally:
            await connection.close(code=close_code)
    except (ClientError, TimeoutError) as error:  # Its text would quote the address.
        raise RetryLater(f"the platform's socket failed ({cause_of(error)})") from None
