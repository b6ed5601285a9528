"""A proxy on loopback that speaks HTTP and SOCKS5, and is the only way to a made-up host."""

import asyncio
import base64
from contextlib import closing, suppress
from urllib.parse import urlsplit


class FakeProxy:
    """Every host leads to one loopback `port`. With `tls`, it opens tunnels as companies' do."""

    login = "ada:p%40ss"

    def __init__(self, port, tls=None):
        self._port, self._tls = port, tls
        self.asked = []
        """The host and port of each connection."""
        self._tasks = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.address = f"{self.login}@127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks)

    async def _serve(self, reader, writer):
        self._tasks.add(asyncio.current_task())
        with suppress(OSError, EOFError, asyncio.CancelledError), closing(writer):
            first = await reader.readexactly(1)
            greet = self._greet_socks if first == b"\x05" else self._greet_http
            target, unsent = await greet(first, reader, writer)
            self.asked.append(target)
            if target.endswith(":443"):
                await writer.start_tls(self._tls)
            back, onward = await asyncio.open_connection("127.0.0.1", self._port)
            with closing(onward):
                onward.write(unsent)
                await asyncio.gather(_copy(reader, onward), _copy(back, writer))

    async def _greet_http(self, first, reader, writer):
        head = first + await reader.readuntil(b"\r\n\r\n")
        if base64.b64encode(b"ada:p@ss") not in head:
            writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")
            raise EOFError
        method, target = head.decode().split()[:2]
        if method != "CONNECT":
            return f"{urlsplit(target).hostname}:{urlsplit(target).port or 80}", head
        writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        return target, b""

    async def _greet_socks(self, first, reader, writer):
        async def counted():
            return await reader.readexactly((await reader.readexactly(1))[0])

        await counted()
        writer.write(b"\x05\x02")
        await reader.readexactly(1)
        if (await counted(), await counted()) != (b"ada", b"p@ss"):
            raise EOFError
        writer.write(b"\x01\x00")
        assert await reader.readexactly(4) == b"\x05\x01\x00\x03", "the proxy resolves names"
        host, port = await counted(), await reader.readexactly(2)
        writer.write(b"\x05\x00\x00\x01" + bytes(6))
        return f"{host.decode()}:{int.from_bytes(port)}", b""


async def _copy(reader, writer):
    with suppress(OSError), closing(writer):
        while data := await reader.read(65536):
            writer.write(data)
