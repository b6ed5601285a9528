import pytest

from gateway.features.heartbeats import pages
from tests.gateway.features.watches.pages import on_loopback, open_shop


@pytest.fixture
async def shop(monkeypatch):
    monkeypatch.setattr(pages, "web_of", on_loopback)
    async with open_shop() as shop:
        yield shop
