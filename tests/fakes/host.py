"""Joins a real adapter to a stand-in platform, with no gateway."""

from contextlib import asynccontextmanager
from importlib import import_module

from aiohttp import ClientSession, web

from channels.errors import NotStored
from channels.host import SimpleHost
from channels.messages import InboundMessage
from channels.registry import BUILT_IN, settings_for
from channels.site import SITE
from tests.fakes.platform import FakePlatform
from tests.waiting import until


def all_fakes():
    """The fake of each built-in channel that has a platform."""
    names = [name for name in BUILT_IN if name != SITE]
    for name in names:
        import_module(f"tests.fakes.{name}")
    return [next(f for f in FakePlatform.__subclasses__() if f.name == name) for name in names]


class RecordingHost(SimpleHost):
    """Keeps what its `channel` accepts, repeats included, while `storing` is true."""

    def __init__(self, http):
        commands = {"new": "Start afresh", "help": "Show the commands"}
        super().__init__(http=http, receive=self._record, commands=commands)
        self.channel = None
        self.events = []
        self.storing = True
        self.refused = 0
        self.published = {}
        self.listens = False

    @property
    def messages(self):
        return [event for event in self.events if isinstance(event, InboundMessage)]

    async def message(self, n=1):
        """Wait for the nth message."""
        await until(lambda: len(self.messages) >= n)
        return self.messages[n - 1]

    def listen(self, listener):
        self.listens = True
        super().listen(listener)

    async def publish(self, file):
        key = str(len(self.published))
        self.published[key] = file
        return f"{self.origin}/media/{key}"

    async def serve_file(self, request):
        file = self.published[request.match_info["key"]]
        return web.Response(body=file.path.read_bytes(), content_type=file.mime)

    async def _record(self, event):
        if not self.storing:
            self.refused += 1
            raise NotStored("the store is away")
        self.events.append(event)


@asynccontextmanager
async def hosted(platform, memory=None, **settings):
    """Set the platform's adapter up, with these settings changed, and yield its host."""
    async with ClientSession() as http:
        host = RecordingHost(http)
        if memory is not None:
            host.memory = memory
        app = web.Application()
        app.router.add_post(f"/hooks/acme/{platform.name}", host.handle)
        app.router.add_get("/media/{key}", host.serve_file)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        host.origin = f"http://127.0.0.1:{runner.addresses[0][1]}"
        host.webhook_url = platform.webhook_url = f"{host.origin}/hooks/acme/{platform.name}"
        host.channel = settings_for(platform.name)(**platform.settings | settings).create()
        try:
            await host.channel.setup(host)
            yield host
        finally:
            await host.close()
            await host.channel.close()
            await runner.cleanup()
