"""The scheduler naps for long, so it must be told of a time that falls due sooner."""

import time

import pytest

from gateway.core import timers
from gateway.store.change import Change
from gateway.store.open import open_store
from tests.waiting import until

pytestmark = pytest.mark.usefixtures("short_naps")


async def test_a_time_that_another_process_sets_ends_the_nap(site, monkeypatch):
    monkeypatch.setattr(timers, "LONGEST_NAP", 3600)
    site.settings["lease"] = "2h"
    gateway, fired = await site.start(), []

    async def fire(timer):
        await gateway.store.commit(Change().firing(timer))
        fired.append(timer.id)

    gateway.timers["egg"] = fire
    async with open_store(gateway.config.gateway) as another:
        for name in ("soft", "hard"):
            await another.commit(Change().set_timer("egg", name, time.time() + 0.1))
            await until(lambda name=name: name in fired)

    assert fired == ["soft", "hard"]
