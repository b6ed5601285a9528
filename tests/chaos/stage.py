"""One run: two tenants, six bots, a fleet, traffic, and faults one after another."""

import asyncio
import itertools
import random
import time
from collections import defaultdict
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass

from redis import RedisError

from agent.sandbox import Sandbox
from gateway.config.schema import GatewaySettings
from gateway.store.private_redis import PrivateRedis
from tests.chaos import platforms
from tests.chaos.database import Database
from tests.chaos.failovers import FAILOVERS, Replicated, until_whole
from tests.chaos.faults import FAULTS, KILLS, UPSETS
from tests.chaos.fleet import Fleet
from tests.chaos.model import STUMBLES, Mind
from tests.chaos.network import HOSTS, SWITCH
from tests.chaos.record import Chat, Message, Record
from tests.chaos.servers import SERVERS
from tests.chaos.verdict import Verdict
from tests.fakes.model import FakeModel
from tests.fakes.model_server import LEARNING
from tests.redis_server import durable
from tests.waiting import until

TENANTS = ("acme", "globex")
CALM = {"plain": 85, "tool": 10, "long": 5}

_CALL_SECONDS = 6
_PLAIN_TURNS = {
    "memory": {"learn": False},
    "constraints": "off",
    "stop_loops": False,  # Its people are bots, and never pause.
}


@dataclass(frozen=True, kw_only=True)
class Plan:
    seed: int = 1
    messages: int = 300
    """At least so many: traffic goes on until the last fault is over."""
    faults: tuple[str, ...] = ()
    rate: float = 15
    """Messages a second."""
    commands: tuple[str, ...] = ("serve", "serve", "worker")
    servers: tuple[str, ...] = ()
    """Real servers to add, by their names in `SERVERS`."""
    private: bool = False
    hosts: bool = False
    """A `serve`, a Redis and a Sentinel on each of three hosts. It needs `network.isolate`."""
    defaults: bool = False
    """The shipped settings, in place of those that make a run quick."""
    replicas: int | None = None
    lease: float = 3
    send_faults: float = 0.03
    repeats: float = 0.05
    stumbles: float = 0.03
    thinking: float = 0.1
    """The model's mean time for a call."""
    mutation: str | None = None
    patience: float = 60
    """How long the last answers may take, counted from the latest thing that was sent."""
    seconds: float = 900
    """The run is abandoned after so long."""


def schedule(seed, kills):
    """So many kills, over every step in turn, and each other fault once for every 15 of them."""
    faults = list(itertools.islice(itertools.cycle(KILLS), kills))
    faults += list(UPSETS) * max(1, round(kills / len(KILLS)))
    random.Random(seed).shuffle(faults)
    return tuple(faults)


def over_hosts(seed, kills):
    """What a plan needs for three hosts: each of their faults once for every five kills."""
    dice = random.Random(seed)
    faults = dice.choices(list(KILLS), k=kills) + list(FAILOVERS) * max(1, kills // 5)
    dice.shuffle(faults)
    # A model that hangs would hold its chat for the default timeout, of three minutes.
    calls = {"stumbles": 0, "thinking": 0.5, "patience": 120}
    return calls | {"faults": tuple(faults), "defaults": True, "lease": GatewaySettings().lease}


class Stage:
    def __init__(self, plan, folder):
        self.plan, self.folder, self.record = plan, folder, Record()
        self.dice, self._traffic_dice = random.Random(plan.seed), random.Random(-plan.seed - 1)
        self.platforms, self.chats = [], []
        self._last_in_chat = {}
        self._timeout = {} if plan.defaults else {"timeout": _CALL_SECONDS}

    def write(self, kind=None, chat=None):
        """Someone writes to a bot. A chat's messages reach its platform in order."""
        dice, kinds = self._traffic_dice, CALM
        if dice.random() < self.plan.stumbles:
            kinds = dict.fromkeys(STUMBLES, 1)
        [drawn] = dice.choices(list(kinds), list(kinds.values()))
        # People write in bursts, which is when order is at risk.
        again = self.record.messages and dice.random() < 0.3
        # Real servers have half of the traffic.
        real = [each for each in self.chats if each.platform.name in self.plan.servers]
        chats = real if real and dice.random() < 0.5 else [c for c in self.chats if c not in real]
        chat = chat or (self.record.messages[-1].chat if again else dice.choice(chats))
        message = Message(len(self.record.messages), chat, kind or drawn)
        self.record.messages.append(message)

        async def after(earlier):
            if earlier:
                await earlier
            await chat.platform.hand_over(message, f"m{message.number} {message.kind}")

        self._last_in_chat[chat] = chat.platform.later(after(self._last_in_chat.get(chat)))
        return message

    async def play(self):
        plan, began = self.plan, time.monotonic()
        async with asyncio.TaskGroup() as tasks:
            faults = tasks.create_task(self._inject(began))
            while len(self.record.messages) < plan.messages or not faults.done():
                self.write()
                await asyncio.sleep(self._traffic_dice.expovariate(plan.rate))

    def calm(self):
        for platform in self.platforms:
            platform.send_faults = 0

    async def settle(self):
        """Wait until nothing is owed and nothing is under way, or until nothing happens."""
        self.calm()
        count, since = None, None
        while True:
            await asyncio.sleep(0.5)
            if count != (count := sum(len(platform.sent) for platform in self.platforms)):
                since = time.monotonic()
                continue
            is_over = time.monotonic() - since > self.plan.patience
            if is_over or await self.is_idle():
                verdict = Verdict(self)
                await verdict.inspect(self.database.client)
                if is_over or not verdict.broken.keys() & {"lost", "left over", "miscounted"}:
                    return verdict

    async def _inject(self, began):
        plan = self.plan
        gap = plan.messages / plan.rate / (len(plan.faults) + 1)
        for number, name in enumerate(plan.faults, 1):
            await asyncio.sleep(max(0.1, began + number * gap - time.monotonic()))
            await FAULTS[name](self)
            self.record.injected[name] += 1

    async def is_idle(self):
        with suppress(RedisError):
            keys = [f"pg:{kind}:{name}" for kind in ("active", "outboxes") for name in TENANTS]
            return not await self.database.client.exists(*keys)
        return False

    async def set_up(self, stack):
        plan, data_dir = self.plan, self.folder / "data"
        if plan.hosts and (problem := Sandbox().problem()):
            raise RuntimeError(f"No command could run, so none could be judged: {problem}")
        self.model = await self._serve(stack, FakeModel())
        self.model.answer_with(Mind(self.record, self.model, plan.thinking))
        self.model.set_aside(LEARNING)
        settings = {"data_dir": str(data_dir), "lease": f"{plan.lease:g}s"}
        settings |= await self._open_database(stack, data_dir)
        stack.push_async_callback(self.database.close)
        tables = {
            "gateway": settings | ({} if plan.replicas is None else {"replicas": plan.replicas}),
            "models": {"default": self.model.settings(**self._timeout)},
            "tenant_defaults": {} if plan.defaults else _PLAIN_TURNS,
            "tenants": defaultdict(lambda: {"channels": {}, "people": {"ada": {"ids": []}}}),
        }
        self.fleet = Fleet(self.folder, tables, self.record, plan)
        for tenant, kind, options in [
            ("acme", platforms.Telegram, {}),
            ("acme", platforms.Slack, {}),
            ("acme", platforms.WhatsApp, {}),
            ("acme", platforms.Zoom, {}),
            ("globex", platforms.Telegram, {"mode": "webhook", "bot_id": 4343}),
            ("globex", platforms.SlackSocket, {}),
            *(("acme", SERVERS[name], {}) for name in plan.servers),
        ]:
            dice = random.Random(self.dice.random())
            platform = kind(self.record, dice, self._balancer(tenant, kind.name), **options)
            await self._serve(stack, platform)
            await self._add(tables["tenants"][tenant], tenant, platform)
        stack.push_async_callback(self.fleet.close)
        if plan.hosts:
            first, *_ = [self.fleet.join("serve", host) for host in HOSTS]
        else:
            first, *_ = [self.fleet.join(c) for c in (["serve"] if plan.private else plan.commands)]
        polled, _, whatsapp, _, hooked, socket, *_ = self.platforms
        self.listeners = {"poller": (polled, polled.pollers), "socket": (socket, socket.holders)}
        settings = tables["gateway"]
        settings["public_url"] = f"http://{first.addresses[0]}"
        whatsapp.signed_url = f"{settings['public_url']}/hooks/acme/whatsapp"
        await self.fleet.until_all_up()
        await until(lambda: hooked.hook and whatsapp.listings, 60)
        for platform in self.platforms:
            await platform.get_ready()
        outages = asyncio.create_task(self.database.note_outages(self.record, plan.lease / 2))
        stack.callback(outages.cancel)

    async def _serve(self, stack, fake):
        if self.plan.hosts:
            fake.interface = SWITCH
        return await stack.enter_async_context(fake)

    async def _open_database(self, stack, data_dir):
        """Return the settings that lead to it."""
        if self.plan.hosts:
            self.database = Replicated(stack)
            await until_whole(self.database)
            return {"redis_url": self.database.url}
        server = None if self.plan.private else stack.enter_context(durable())
        self.database = Database(server.url if server else PrivateRedis(data_dir).url, server)
        return {"redis_url": server.url} if server else {}

    async def _add(self, table, tenant, platform):
        """Both tenants have the same ids. Ada has one history over all of a tenant's channels."""
        platform.send_faults, platform.repeats = self.plan.send_faults, self.plan.repeats
        platform.retries = [wait * max(1, self.plan.messages / 2000) for wait in platform.retries]
        self.platforms.append(platform)
        count = max(4, self.plan.messages // 250)
        await platform.prepare(count, count // 4)
        ada, *others = people = [platform.user(number) for number in range(1, count + 1)]
        channel = platform.settings | {"allow": people} | self._timeout
        if platform.name == "whatsapp" and not self.plan.defaults:
            channel["catch_up_seconds"] = 2
        table["channels"][platform.name] = channel
        table["people"]["ada"]["ids"].append(f"{platform.name}:{ada}")
        self.chats.append(Chat(tenant, platform, ada, f"{tenant} ada"))
        self.chats += [Chat(tenant, platform, one, f"{tenant} {one}") for one in others]
        for number, person in enumerate(people[: count // 4] if platform.has_rooms else (), 1):
            room, thread = platform.room(number), platform.thread(number)
            self.chats.append(Chat(tenant, platform, person, f"{tenant} {room}", room, thread))

    def _balancer(self, tenant, channel):
        dice = random.Random(self.dice.random())

        def choose():
            serves = [member for member in self.fleet.members if member.command == "serve"]
            chosen = dice.choice([member for member in serves if member.is_up] or serves)
            return f"http://{chosen.addresses[0]}/hooks/{tenant}/{channel}"

        return choose


@asynccontextmanager
async def staged(plan, folder):
    stage = Stage(plan, folder)
    async with AsyncExitStack() as stack, asyncio.timeout(plan.seconds):
        await stage.set_up(stack)
        yield stage


async def run(plan, folder):
    async with staged(plan, folder) as stage:
        await stage.play()
        return await stage.settle()
