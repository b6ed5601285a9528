import time

import pytest

from gateway.features.heartbeats.service import list_heartbeats, wake_heartbeat
from tests.gateway.features.schedules.conftest import short_naps  # noqa: F401
from tests.site import ADA
from tests.waiting import until


class Watch:
    """Drives a site's heartbeat, and reads it as the console does."""

    def __init__(self, site, clock):
        self.site, self.clock = site, clock
        self.settings = site.tenant["heartbeat"] = {"every": "30m", "prompt": "Check the queue."}

    @property
    def shared(self):
        folder = self.site.data_dir / "tenants" / "acme" / "shared"
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    @property
    def tenant(self):
        return self.site.gateway.config.tenants["acme"]

    async def views(self):
        return await list_heartbeats(self.site.gateway, self.tenant)

    async def post_tick(self, name="default"):
        return await wake_heartbeat(self.site.gateway, self.tenant, name)

    async def view(self, name="default"):
        return next(view for view in await self.views() if view.name == name)

    async def wake(self, name="default"):
        """Tick now, and return the result once all that comes of it is delivered."""
        assert await self.post_tick(name)
        await self.site.drain()
        return (await self.view(name)).runs[0]

    async def next_tick(self, late=0, hurry=False):
        """Move the clock to the next tick. `hurry` does not wait for the scheduler."""
        due = (await self.view()).next_at
        self.clock.move_to(max(due + late, time.time()))
        for timer in (await self.site.gateway.store.tick())[0] if hurry else ():
            await self.site.gateway.timers[timer.kind](timer)

        async def fired():
            return (await self.view()).next_at != due

        await until(fired)
        await self.site.drain()
        return (await self.view()).runs[0]

    def heard(self, person=ADA, on=None):
        platform = on or self.site.platform
        return platform.replies(platform.user(person))


@pytest.fixture
def watch(site, clock, model):
    model.answer_with(lambda body: "HEARTBEAT_OK")
    return Watch(site, clock)
