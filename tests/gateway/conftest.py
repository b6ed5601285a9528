import asyncio
import time

import pytest
from click.testing import CliRunner

from gateway.cli import main
from gateway.core import timers
from gateway.core.intake import intake
from gateway.core.turns import previews, restarts
from gateway.store.clock import uptime
from tests.chromium import chromium, window  # noqa: F401
from tests.fakes.model import FakeModel
from tests.fakes.slack import FakeSlack
from tests.fakes.teams import FakeTeams
from tests.fakes.telegram import FakeTelegram
from tests.fakes.whatsapp import FakeWhatsApp
from tests.fakes.zoom import FakeZoom
from tests.redis_server import RedisServer
from tests.site import Clock, Site


@pytest.fixture(scope="session")
def redis_server():
    with RedisServer() as server:
        yield server


@pytest.fixture
def redis(redis_server):
    redis_server.client.flushall()
    return redis_server


@pytest.fixture
async def model():
    async with FakeModel() as fake:
        yield fake


@pytest.fixture
async def telegram():
    async with FakeTelegram() as fake:
        yield fake


@pytest.fixture
async def slack():
    async with FakeSlack() as fake:
        yield fake


@pytest.fixture
async def whatsapp():
    async with FakeWhatsApp() as fake:
        yield fake


@pytest.fixture(
    params=[FakeTelegram, FakeSlack, FakeWhatsApp, FakeZoom, FakeTeams], ids=lambda kind: kind.name
)
async def platform(request):
    """Each in turn. List it before `bare_site`, so that it outlives the daemon."""
    async with request.param() as fake:
        yield fake


@pytest.fixture
async def bare_site(tmp_path, model, redis):
    """The tenant "acme", with no channel yet."""
    site = Site(tmp_path, model, redis.url)
    yield site
    await site.close()


@pytest.fixture
async def site(telegram, bare_site):
    """The tenant "acme" on Telegram, not started yet."""
    bare_site.add_channel(telegram)
    yield bare_site
    await bare_site.close()


@pytest.fixture(autouse=True)
def _no_progress(monkeypatch):
    """On a loaded machine any turn may be long, and its line would pass for the reply."""
    monkeypatch.setattr(previews, "PROGRESS_AFTER", 10**9)
    monkeypatch.setattr(previews, "TASK_INTERVAL", 10**9)


@pytest.fixture
def unhurried(monkeypatch):
    """A loaded machine must not part what a test sends as one."""
    monkeypatch.setattr(restarts, "MOMENT_SECONDS", 60)
    monkeypatch.setattr(intake, "MOMENT_SECONDS", 2)


@pytest.fixture
def short_naps(monkeypatch):
    """A napping scheduler does not notice that the clock was moved."""
    monkeypatch.setattr(timers, "LONGEST_NAP", 0.03)


@pytest.fixture
def clock(time_machine, short_naps, monkeypatch):
    """Moving it stands for time that really passes, so the host's uptime moves with it."""
    booted = time.time() - uptime()  # The real moment, which a daemon may have noted already.
    monkeypatch.setattr("gateway.store.clock.uptime", lambda: time.time() - booted)
    return Clock(time_machine)


@pytest.fixture
def pulsegate(tmp_path, monkeypatch):
    """Runs a command in a thread of this process, which is quicker than `site.run`."""
    monkeypatch.chdir(tmp_path)

    async def run(*arguments):
        words = [str(word) for word in arguments]
        return await asyncio.to_thread(CliRunner().invoke, main, words, catch_exceptions=False)

    return run
