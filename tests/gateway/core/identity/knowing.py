"""What the tests of identity share."""

from gateway.app.reload import Reloader
from gateway.config.load import load_config
from tests.gateway.features.memory.remembering import prompt, use

KIM, SAM, NEW = 11, 12, 13


def person(site, *numbers, **keys):
    return {"ids": [f"{site.platform.name}:{site.platform.user(n)}" for n in numbers], **keys}


async def confide(site, who, secret, **where):
    """Put the secret in their history, their memory and a file."""
    assert "Saved" in await use(site, who, "memory_save", where, content=f"my code is {secret}")
    await use(site, who, "write", where, path="note.txt", content=secret)
    assert await finds(site, who, secret, **where) == EVERYWHERE


EVERYWHERE = {"history", "memory", "file", "search"}


async def finds(site, who, secret, **where):
    """Where the agent comes upon the secret for them. It never asks with the secret itself."""
    assert await site.ask(who, "Hello", **where) == "Noted."
    answers = {
        "history": prompt(site.model.requests[-1]),
        "memory": await use(site, who, "memory_recall", where, query="code"),
        "file": await use(site, who, "read", where, path="note.txt"),
        "search": await use(site, who, "search-session-memory", where, query=secret[:-3]),
    }
    assert all(text.startswith(("result:", "[")) for text in answers.values())
    return {place for place, text in answers.items() if secret in text}


async def reload(site):
    site.write()
    await Reloader(site.gateway).reload()
    assert site.gateway.config.as_written == load_config(site.path)


async def restart(site):
    await site.stop()
    await site.start()
