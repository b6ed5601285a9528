import pytest

from tests.fakes.discord import FakeDiscord
from tests.fakes.host import hosted
from tests.waiting import until


@pytest.fixture
async def discord():
    async with FakeDiscord() as fake:
        yield fake


@pytest.fixture
def ada(discord):
    return discord.user(1)


@pytest.fixture
async def host(discord):
    async with hosted(discord) as host:
        await until(lambda: discord.commands)
        yield host
