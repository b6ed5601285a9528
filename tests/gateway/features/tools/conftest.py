import secrets

import pytest

from agent.sandbox import Sandbox
from tests.fakes.hosted import FakeHosted
from tests.gateway.features.tools.obedient import obey


@pytest.fixture(autouse=True)
def obedient_model(model):
    model.answer_with(obey)


@pytest.fixture
def sandbox():
    if problem := Sandbox().problem():
        pytest.skip(problem)


@pytest.fixture
def ages():
    """An argument for `sleep` that no other test's process has."""
    return f"600.{secrets.randbelow(10**9)}"


@pytest.fixture
async def hosted():
    async with FakeHosted() as fake:
        yield fake
