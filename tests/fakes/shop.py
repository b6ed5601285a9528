"""A client's HTTP API. It notes each request as it came over the wire."""

from dataclasses import dataclass

from aiohttp import web
from aiohttp.test_utils import TestServer


@dataclass
class Received:
    method: str
    target: str
    headers: dict
    body: bytes


class FakeShop:
    def __init__(self):
        self.received = []
        self.answer = self._shipped

    async def __aenter__(self):
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._server = TestServer(app, host="127.0.0.1")
        await self._server.start_server()
        self.url = f"http://127.0.0.1:{self._server.port}"
        return self

    async def __aexit__(self, *error):
        await self._server.close()

    async def _handle(self, request):
        body = await request.read()
        self.received.append(Received(request.method, request.raw_path, {**request.headers}, body))
        return await self.answer(request)

    async def _shipped(self, request):
        return web.json_response({"status": "shipped"})
