"""What the tests of memory share."""

import json

from agent.notes import CONTEXT
from agent.sessions import read_history
from gateway.features.history.compaction import open_session
from tests.fakes.model import call, last_result, last_user_text, text_of
from tests.fakes.model_server import LEARNING
from tests.waiting import until


def is_summary(body):
    return "notes that will replace this transcript" in text_of(body["messages"][0])


def is_extraction(body):
    return LEARNING.made(body)


def prompt(body):
    return json.dumps(body["messages"], ensure_ascii=False)


def obedient(body):
    """Makes the call that a message written by `use` asks for, and answers with its result."""
    if (result := last_result(body)) is not None:
        return f"result: {result}"
    _, found, wanted = last_user_text(body).partition("USE ")
    if not found:
        return "Noted."
    name, _, arguments = wanted.partition(" ")
    return call(name, **json.loads(arguments))


async def use(site, person, name, where=None, /, **arguments):
    """Have an `obedient` model call a tool for the person, and return the first reply."""
    reply = await site.ask(person, f"USE {name} {json.dumps(arguments)}", **where or {})
    # After a receipt, the answer would pass for the next reply. A test may be holding its task.
    if not reply.startswith("result: ") and name != "task_start":
        await site.drain()
    return reply


async def prompt_for(site, person, text, **where):
    """What the model is shown with a message, whatever else asks it meanwhile."""
    await site.ask(person, text, **where)
    return prompt(next(r for r in reversed(site.model.requests) if text in last_user_text(r)))


async def forget(site, person, words="", **where):
    assert "cannot be undone" in await site.ask(person, f"/forget {words}", **where)
    assert "Erased" in await site.ask(person, "/forget yes", **where)
    await site.drain()


async def stored(site, session="person:ada", *, notes=False):
    """The text of every message in a history, whose hash chain is checked on the way."""
    history = await read_history(open_session(site.gateway.store, "acme", session))
    return [entry.message.content for entry in history.entries if notes or entry.origin != CONTEXT]


async def loaded(site, session="person:ada"):
    messages = await open_session(site.gateway.store, "acme", session).load()
    return [message.content for message in messages]


async def until_summarised(site):
    async def is_done():
        return any("Notes on the earlier" in text for text in await loaded(site))

    await until(is_done)


def holders(folder, text):
    """The files under a folder that hold the text."""
    found = []
    for path in folder.rglob("*"):
        try:
            found += [path] if path.is_file() and text.encode() in path.read_bytes() else []
        except FileNotFoundError:
            continue
    return found


def in_redis(client, text):
    """The keys whose values hold the text."""
    read = {
        "string": client.get,
        "hash": client.hgetall,
        "set": client.smembers,
        "list": lambda key: client.lrange(key, 0, -1),
        "zset": lambda key: client.zrange(key, 0, -1),
    }
    return [key for key in client.keys("pg:*") if text in str(read.get(client.type(key), str)(key))]
