"""A marker goes through every installed feature, its person is erased, and no trace may be left.

A new feature needs an entry in `EXERCISES`, or a reason in `KEEPS_NOTHING`.
"""

import time

import pytest

from agent.browser.jar import Jar
from agent.messages import Record
from channels.messages import Reply
from gateway.core.feature import Feature
from gateway.core.personal_data import Subject
from gateway.features.approvals.hosts import set_hosts
from gateway.features.heartbeats.service import wake_heartbeat
from gateway.features.mcp.folders import homes_of
from gateway.features.privacy.export import export_of
from gateway.features.usage.personal_data import usage_of
from gateway.store.archive import session_dir
from gateway.store.change import Change
from tests.fakes.model import call
from tests.fakes.platform import Upload
from tests.gateway.features.memory.remembering import forget, holders, in_redis, obedient, use
from tests.site import ADA, STRANGER
from tests.waiting import until

DAY = 24 * 3600


async def chat(site, marker):
    await site.ask(ADA, f"In private, {marker}")


async def history(site, marker):
    await site.ask(ADA, f"In a room, {marker}", room=site.platform.room(1))


async def memory(site, marker):
    await use(site, ADA, "memory_save", content=f"Mine is {marker}")
    await use(site, ADA, "memory_save", content=f"Ours is {marker}", scope="team")
    await use(site, ADA, "write", path="diary.txt", content=marker)
    await use(site, ADA, "rag_ingest", path="diary.txt")
    assert marker in await use(site, ADA, "search-session-memory", query="mine")


async def profile(site, marker):
    await site.ask(ADA, f"/profile notes Mine is {marker}")


async def files(site, marker):
    scan = Upload("scan.txt", "text/plain", marker.encode())
    await site.ask(ADA, "See this", file=scan, room=site.platform.room(1))
    await use(site, ADA, "write", path="letter.txt", content=marker)
    await use(site, ADA, "send_file", path="letter.txt")


async def tools(site, marker):
    await use(site, ADA, "write", path="draft.txt", content=marker)
    await use(site, ADA, "write", path="draft.txt", content="Second draft")
    room = {"room": site.platform.room(1)}
    await use(site, ADA, "task", room, prompt=marker, agent_name="assistant")


async def skills(site, marker):
    for name in ("own", "shared"):
        await use(site, ADA, "skill_save", name=name, description=marker, instructions=marker)
        await site.drain()
        # An earlier exercise may have brought outside content, and then she is asked first.
        for waiting in await site.gateway.services.approvals.waiting("acme"):
            await site.ask(ADA, f"/approve {waiting.id}")
            await site.drain()
    assert "the team's" in await site.ask(ADA, "/skills promote shared")


async def tasks(site, marker):
    assert "Started" in await use(site, ADA, "task_start", prompt=marker, agent_name="assistant")


async def schedules(site, marker):
    await use(site, ADA, "schedule", text=f"Ring {marker}", delay="2h")


async def watches(site, marker):
    assert marker in await site.ask(ADA, f"/checklist add {marker}")


async def team(site, marker):
    assert "nothing more" in await site.ask(ADA, f"/mute telegram:{marker}")


async def overhearing(site, marker):
    platform = site.platform
    await platform.say(platform.user(ADA), marker, room=platform.room(9), mention=False)
    await site.ask(ADA, "/status")


async def heartbeats(site, marker):
    site.model.will(call("write", path="seen.txt", content=marker), f"I found {marker}.")
    assert await wake_heartbeat(site.gateway, site.gateway.config.tenants["acme"], "default")


async def outside(site, marker):
    store = site.gateway.store
    set_hosts(store, change := Change(), "acme", "ada", [f"{marker}.example"])
    await store.commit(change)


async def browser(site, marker):
    folder = session_dir(site.gateway.config.tenant_dir("acme"), "person:ada") / "browser"
    Jar(folder).save([{"domain": "shop.example", "name": "id", "value": marker}])


async def approvals(site, marker):
    room = {"room": site.platform.room(1)}
    assert "approve" in await use(site, ADA, "memory_recall", room, query=marker)


async def handover(site, marker):
    scan = Upload("scan.txt", "text/plain", marker.encode())
    await site.ask(ADA, f"/human {marker}", file=scan, room=site.platform.room(2))


async def unanswered(site, marker):
    await site.ask(ADA, "/knowledge We are shut on Mondays.")
    await site.drain()
    site.model.will_say("I don't know.")
    await site.ask(ADA, f"Do we sell {marker}?")


async def privacy(site, marker):
    await chat(site, marker)
    assert "cannot be undone" in await site.ask(ADA, f"/forget {marker}")


async def connections(site, marker):
    kept = site.gateway.services.connections
    await kept.keep(change := Change(), "acme", "ada", marker, "https://mail.example", "tokens")
    await site.gateway.store.commit(change)


async def mcp(site, marker):
    (home := homes_of(site.gateway.config, "acme", "person:ada") / "memory").mkdir(parents=True)
    (home / "memory.jsonl").write_text(marker)


EXERCISES = {
    "connections": connections,
    "mcp": mcp,
    "core": chat,
    "history": history,
    "memory": memory,
    "profile": profile,
    "files": files,
    "tools": tools,
    "skills": skills,
    "tasks": tasks,
    "schedules": schedules,
    "watches": watches,
    "team": team,
    "overhearing": overhearing,
    "heartbeats": heartbeats,
    "outside": outside,
    "browser": browser,
    "unanswered": unanswered,
    "privacy": privacy,
    "approvals": approvals,
    "handover": handover,
    "usage": chat,  # It keeps no words, only her name, which the test looks for too.
}
KEEPS_NOTHING = {
    "knowledge": "keeps only what an owner gives to the whole tenant",
    "media": "makes only sent files and files in the workspace",
    "web_search": "has its queries and results only in the history",
    "actions": "only makes requests, whose calls are in the history",
    "loop_guard": "keeps a 16-bit checksum of the last message",
    "plugins": "only offers other packages' tools, whose calls are in the history",
    "site": "shows transcripts, and puts uploads among a conversation's files: see its own tests",
    "staff": "keeps ids and no words: test_inbox.py follows them through export and erasure",
    "telemetry": "counts by tenant, and sends its traces away",
    "undo": "keeps only the ids of messages, and the names of tools",
    "triggers": "acts as nobody, and keeps no history",
    "workbench": "builds only the operator's packages; the agent's own are in its workspace",
}


def name_of(feature):
    """Its folder. What the daemon itself is made of counts as the core."""
    package, floor, folder, *_ = *type(feature).__module__.split("."), "", ""
    if package != "gateway":
        return type(feature).__name__
    return folder if floor == "features" else "core"


def unexercised(gateway):
    return {*map(name_of, gateway.features)} ^ {*EXERCISES, *KEEPS_NOTHING}


async def traces(site, redis, marker):
    """Where it is: in a file, a file's name, a key or a key's value."""
    await site.drain()
    roots = [site.data_dir, site.folder / "cache"]
    on_disk = [p for root in roots for p in (*holders(root, marker), *root.rglob(f"*{marker}*"))]
    return [*on_disk, *in_redis(redis.client, marker), *redis.client.keys(f"*{marker}*")]


async def by_command(site):
    done = await site.run("erase", "ada", "--yes")
    assert (done.status, "Erased ada" in done.out) == (0, True)


async def in_chat(site):
    await forget(site, ADA)


@pytest.fixture(autouse=True)
def _settings(site, telegram, model, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(site.folder / "cache"))  # The search indexes.
    site.tenant["people"]["bea"] = {"role": "owner", "ids": [f"telegram:{telegram.user(STRANGER)}"]}
    site.tenant["tools"] = {"ask": ["memory_recall"]}
    site.tenant["heartbeat"] = {
        "every": "30m",
        "prompt": "Look around.",
        "context": "person",
        "to": "ada",
    }
    site.tenant["heartbeats"] = {"team": {"every": "100d"}}
    model.answer_with(obedient)


async def test_every_installed_feature_is_exercised(site):
    assert unexercised(await site.start()) == set()


@pytest.mark.parametrize("erase", [in_chat, by_command])
async def test_nothing_is_left_of_an_erased_person(site, redis, erase):
    gateway = await site.start()
    tenant, markers = gateway.config.tenants["acme"], {}
    for name, exercise in EXERCISES.items():
        markers[name] = f"zqx{name}wvk"
        await exercise(site, markers[name])
        assert await traces(site, redis, markers[name]), f"{name} stored nothing"
    assert await usage_of(gateway, tenant, "ada")

    await erase(site)

    left = {name: await traces(site, redis, marker) for name, marker in markers.items()}
    assert {name: places for name, places in left.items() if places} == {}
    assert await usage_of(gateway, tenant, "ada") == []


@pytest.mark.parametrize(
    "name", sorted(EXERCISES.keys() - {"browser", "core", "history", "mcp", "usage"})
)
async def test_an_exercise_reaches_what_only_its_feature_erases(site, redis, monkeypatch, name):
    """Or else it would pass however forgetful the feature was. Those that are left out have no
    words of their own to erase, or keep them in the session's folder, which goes whole.
    """
    gateway = await site.start()
    for feature in (each for each in gateway.features if name_of(each) == name):
        for method in ("pending", "erase", "folders"):
            monkeypatch.setattr(type(feature), method, getattr(Feature, method))
    await EXERCISES[name](site, "zqxjkvw")
    await site.drain()

    # In chat, the new question would replace the one that privacy's exercise leaves.
    await (by_command if name == "privacy" else in_chat)(site)

    assert await traces(site, redis, "zqxjkvw")


class Jotting(Record):
    text: str
    at: float


class Jottings(Feature):
    """A new feature, which keeps each person's last note and forgets to erase it."""

    def __init__(self, gateway):
        super().__init__(gateway)
        self.notes = self.store.table("jottings", Jotting)

    async def intercept(self, turn):
        note = Jotting(text=turn.entry.message.text, at=time.time())
        self.notes.put(turn.change, turn.tenant.name, turn.actor.person, note)
        turn.reply(Reply(text="Jotted."))
        return True


class CarefulJottings(Jottings):
    async def erase(self, turn, erasure):
        person = turn.session.person
        if note := await self.notes.get(turn.tenant.name, person):
            is_old = erasure.is_retention and note.at < erasure.order.before
            if is_old or (erasure.owner and erasure.takes(note.text)):
                self.notes.delete(turn.change, turn.tenant.name, person)

    async def export(self, subject):
        return {"jottings": await self.notes.some(subject.tenant.name, subject.names)}


async def test_a_new_feature_that_is_forgetful_is_caught(site, redis):
    gateway = await site.start()
    gateway.add(Jottings(gateway))
    assert await site.ask(ADA, "zqxjkvw") == "Jotted."

    await forget(site, ADA)

    assert unexercised(gateway) == {"Jottings"}
    assert await traces(site, redis, "zqxjkvw") == ["pg:table:jottings/acme"]


@pytest.mark.parametrize("way", ["everything", "words", "command", "retention"])
async def test_a_new_feature_is_reached_through_its_own_methods(site, redis, clock, way):
    site.tenant["retention"] = "30d"
    del site.tenant["heartbeat"]
    gateway = await site.start()
    gateway.add(CarefulJottings(gateway))
    assert await site.ask(ADA, "zqxjkvw") == "Jotted."
    export = await export_of(gateway, Subject.of(gateway.config.tenants["acme"], "ada"))
    assert export.records["jottings"]["ada"].text == "zqxjkvw"

    if way == "retention":
        clock.advance(34 * DAY)
    elif way == "command":
        await by_command(site)
    else:
        await forget(site, ADA, "zqxjkvw" if way == "words" else "")

    await until(lambda: not in_redis(redis.client, "zqxjkvw"))
