"""The only way out of a sandbox: an HTTP proxy that connects to granted hosts alone."""

import asyncio
import ipaddress
import os
import socket
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from urllib.parse import urlsplit

from agent.sandbox.grants import Grant

PORT = 3128
MAX_CONNECTIONS = 160
"""Chromium opens up to 128, and some more for WebSockets."""
CONNECT_SECONDS = 15
VARIABLES = dict.fromkeys(
    ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), f"http://127.0.0.1:{PORT}"
) | {"NODE_USE_ENV_PROXY": "1"}

# Runs in the sandbox's empty network before the command does. It listens there and posts us the
# socket, so no relay has to run inside. Python ignores two signals, which `exec` would pass on.
_HAND_OVER = f"""
import os, signal, socket, sys
listener = socket.create_server(("127.0.0.1", {PORT}))
mail = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
mail.connect(sys.argv[1])
socket.send_fds(mail, [b"."], [listener.fileno()])
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
os.execv(sys.argv[2], sys.argv[2:])
"""

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class _Refused(Exception):
    """Carries the status line that the client is sent."""


@asynccontextmanager
async def serve(grant: Grant) -> AsyncIterator[list[str]]:
    """Serve one sandbox. Yields the words to put before its command line."""
    loop = asyncio.get_running_loop()
    tasks: set[asyncio.Task[None]] = set()

    def receive() -> None:
        loop.remove_reader(mail)
        _, (descriptor,), _, _ = socket.recv_fds(mail, 1, 1)
        os.set_inheritable(descriptor, False)
        tasks.add(loop.create_task(listen(socket.socket(fileno=descriptor))))

    async def listen(listener: socket.socket) -> None:
        with closing(await asyncio.start_server(accept, sock=listener)):
            await asyncio.Event().wait()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(tasks) > MAX_CONNECTIONS:
            writer.close()
            return
        task = loop.create_task(_relay(grant, reader, writer))
        tasks.add(task)
        task.add_done_callback(tasks.discard)

    with (
        tempfile.TemporaryDirectory(prefix="pulsegate-") as folder,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as mail,
    ):
        mail.bind(f"{folder}/proxy")
        loop.add_reader(mail, receive)
        try:
            yield [sys.executable, "-I", "-S", "-c", _HAND_OVER, f"{folder}/proxy"]
        finally:
            loop.remove_reader(mail)
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)


async def _relay(grant: Grant, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(OSError, EOFError, asyncio.LimitOverrunError):
        try:
            host, port, forward = _parse(await reader.readuntil(b"\r\n\r\n"))
            remote_reader, remote_writer = await _connect(grant, host, port)
        except _Refused as refusal:
            body = f"{refusal}\n"
            head = f"HTTP/1.1 {refusal}\r\nContent-Length: {len(body)}\r\nConnection: close"
            writer.write(f"{head}\r\n\r\n{body}".encode())
            return
        with closing(remote_writer):
            if forward:
                remote_writer.write(forward)
            else:
                writer.write(b"HTTP/1.1 200 Connected\r\n\r\n")
            async with asyncio.TaskGroup() as group:
                group.create_task(_copy(reader, remote_writer))
                group.create_task(_copy(remote_reader, writer))


def _parse(head: bytes) -> tuple[str, int, bytes]:
    """The host, the port and the request to send there, which is empty for a tunnel."""
    try:
        first, *headers = head.decode("latin-1").removesuffix("\r\n\r\n").split("\r\n")
        method, target, version = first.split(" ")
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        host, port = (url.hostname or "").encode("idna").decode(), url.port or 80
    except ValueError:
        raise _Refused("400 Not a proxy request") from None
    if not host or not host.isprintable() or (method != "CONNECT" and url.scheme != "http"):
        raise _Refused("400 Not a proxy request")
    if method == "CONNECT":
        return host, port, b""
    # A client may reuse a proxy connection for another host, so each carries one request.
    kept = (h for h in headers if not h.lower().startswith(("proxy-", "connection:", "host:")))
    path = (url.path or "/") + (f"?{url.query}" if url.query else "")
    lines = [f"{method} {path} {version}", f"Host: {url.netloc.rpartition('@')[2]}", *kept]
    return host, port, "\r\n".join([*lines, "Connection: close", "", ""]).encode("latin-1")


async def _connect(grant: Grant, host: str, port: int) -> Streams:
    reach = grant.reach(host, port)
    if reach == "nowhere":
        raise _Refused(f"403 The grant does not include {host}:{port}")
    try:
        found = await asyncio.to_thread(socket.getaddrinfo, host, port, type=socket.SOCK_STREAM)
    except OSError:
        found = []
    addresses = [str(entry[4][0]) for entry in found]
    if reach == "public" and not all(map(is_public, addresses)):
        raise _Refused(f"403 {host} has a private address, so the grant must name it exactly")
    # Connecting to the checked address leaves a second DNS answer no say.
    for address in addresses:
        with suppress(OSError):
            async with asyncio.timeout(CONNECT_SECONDS):
                return await asyncio.open_connection(address, port)
    raise _Refused(f"502 Could not connect to {host}:{port}")


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        if ip.is_site_local:
            return False
        ip = ip.ipv4_mapped or ip.sixtofour or ip
    return ip.is_global and not ip.is_multicast and not ip.is_reserved


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while chunk := await reader.read(65_536):
            writer.write(chunk)
            await writer.drain()
        writer.write_eof()
    except (OSError, RuntimeError):  # uvloop raises the second for a closed transport.
        writer.close()
