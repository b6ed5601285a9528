"""tests/gateway/test_llama.py has a real server that closes its connections."""

import pytest

from agent.models import transport
from agent.models.base import ModelError
from agent.models.pool import Pool, Provider
from tests.agent.models.asking import ask
from tests.fakes.anthropic import FakeAnthropic
from tests.fakes.model import FakeModel, Reply

HANG_UP = Reply(break_after=0)


@pytest.mark.parametrize("server", [FakeModel, FakeAnthropic])
async def test_a_closed_connection_does_not_cool_a_provider(server, connected, monkeypatch):
    monkeypatch.setattr(transport, "AT_ONCE_SECONDS", 60)
    async with server() as fake:
        fake.will(HANG_UP)
        provider = Provider(connected(fake))

        answer = await Pool([provider]).complete(ask(retry=False))

    assert (answer.content, provider.last_error) == ("echo: hello", None)


@pytest.mark.parametrize(("seconds", "requests"), [(60, 2), (0, 1)])
async def test_a_second_or_a_late_hang_up_fails(fake, connected, monkeypatch, seconds, requests):
    monkeypatch.setattr(transport, "AT_ONCE_SECONDS", seconds)
    fake.will(HANG_UP, HANG_UP)

    with pytest.raises(ModelError, match="disconnected"):
        await connected(fake).complete(ask(retry=False))

    assert len(fake.requests) == requests
