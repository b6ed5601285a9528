import pytest

from channels.catch_up import CatchUp
from tests.fakes.host import hosted
from tests.waiting import until


@pytest.fixture
async def platform(request):
    async with request.param(**request.param.webhook_options) as platform:
        yield platform


@pytest.fixture
async def host(platform, monkeypatch):
    list_once, listing = CatchUp.list_once, set()

    async def noted(catch_up):
        listing.add(catch_up)
        await list_once(catch_up)
        listing.remove(catch_up)

    monkeypatch.setattr(CatchUp, "list_once", noted)
    async with hosted(platform) as host:
        # A first catch-up would otherwise race with the test's own deliveries.
        await until(lambda: (host.last_heard or not host.listens) and not listing)
        yield host


@pytest.fixture
def ada(platform):
    return platform.user(1)


@pytest.fixture
async def chat(platform, host, ada):
    """The address of a private chat in which Ada has just written."""
    await platform.say(ada, "Hi")
    return (await host.message()).address
