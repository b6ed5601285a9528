"""A site to watch. Every name leads to it, on loopback."""

from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.test_utils import RawTestServer

from agent.sandbox import Grant
from agent.tools.web import Web
from tests.agent.tools.test_web import Resolver


class Shop:
    def __init__(self):
        self.text, self.type, self.status, self.hits = "Kettle\nPrice: 40", "text/plain", 200, 0
        self.url = ""

    async def handle(self, request):
        self.hits += 1
        return web.Response(text=self.text, content_type=self.type, status=self.status)


def on_loopback(hosts):
    return Web(Grant(hosts=hosts), "127.0.0.1".__eq__, Resolver("127.0.0.1"))


@asynccontextmanager
async def open_shop():
    shop = Shop()
    async with RawTestServer(shop.handle) as server:
        shop.url = f"http://shop.example:{server.port}/kettle"
        yield shop
