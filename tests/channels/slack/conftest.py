import pytest

from tests.fakes.host import hosted
from tests.fakes.slack import FakeSlack


@pytest.fixture
async def slack():
    async with FakeSlack() as slack:
        yield slack


@pytest.fixture
async def host(slack):
    async with hosted(slack) as host:
        yield host
