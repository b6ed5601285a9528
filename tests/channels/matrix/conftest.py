import pytest

from tests.fakes.host import hosted
from tests.fakes.matrix import FakeMatrix
from tests.waiting import until


@pytest.fixture
async def matrix():
    async with FakeMatrix() as fake:
        yield fake


@pytest.fixture
async def host(matrix):
    async with hosted(matrix) as host:
        await until(lambda: host.last_heard)
        yield host
