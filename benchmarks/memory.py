"""Search and recall at 1,000 and 100,000 entries. `--slow` adds the large size on each local store.

A remote store is timed only at the small size, since its stand-in server scans all of its records.
"""

import argparse
import asyncio
import itertools
import json
import random
import tempfile
import zlib
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from agent.memory import Memory, RemoteStore, Scope, open_memory
from agent.memory.stores.markdown import render
from agent.run import Identity
from agent.search import IndexEntry, SearchIndex
from benchmarks.timing import BRIEF_MS, INSTANT_MS, exit_by_targets, measure, report
from tests.fakes.memory_servers import MCP_COMMAND, Brain, cortex_server

SMALL, LARGE = 1000, 100_000
LOCAL, REMOTE = ["cortex", "file", "memoryflow", "graphflow"], ["cortex-remote", "mcp-memory"]
ADA, SCOPE = Identity(tenant="acme", person="ada"), Scope("acme", "person", "ada")

# Word frequencies follow Zipf's law, and none of these words is dropped as filler.
WORDS = [f"Name{n}" if n % 10 == 9 else f"word{n}" for n in range(20_000)]
WEIGHTS = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
dice = random.Random(1)


def text(length):
    return " ".join(dice.choices(WORDS, cum_weights=WEIGHTS, k=length))


class NoiseEmbedder:
    """Costs next to nothing, which leaves the search's own time."""

    name = "noise"

    async def embed(self, texts):
        seeds = (np.random.default_rng(zlib.crc32(text.encode())) for text in texts)
        return [seed.standard_normal(384, "f4") for seed in seeds]


async def time_queries(name, ask, **labels):
    assert await ask(text(8))
    for words, most in ((8, 50), (300, INSTANT_MS)):
        figures = await measure(lambda words=words: ask(text(words)), 40)
        report(name, {"p95_ms": most}, **labels, query_words=words, **figures)


async def time_search(folder, size, scopes, embedder=None):
    index, names = SearchIndex(folder / "index.db", embedder), [f"s{n}" for n in range(scopes)]
    await index.add(
        IndexEntry(id=str(n), scope=names[n % scopes], text=text(15)) for n in range(size)
    )
    await index.embed_pending()
    labels = {"entries": size, "scopes": scopes, "vectors": bool(embedder)}
    for searched in sorted({min(3, scopes), scopes}):

        def ask(query, searched=searched):
            return index.search(query, dice.sample(names, searched))

        await time_queries("search", ask, **labels, searched=searched)
    ids = (str(n * scopes) for n in itertools.count())
    figures = await measure(lambda: index.delete("s0", [next(ids)]), 1)
    report("delete", {"p50_ms": BRIEF_MS}, **labels, **figures)
    await index.close()


async def time_recall(folder, name, size):
    memories = [Memory(scope=SCOPE, content=text(15)) for _ in range(size)]
    with ExitStack() as servers:
        memory = open_memory(name, path=folder, **fill(name, folder, memories, servers))
        if name in ("cortex", "memoryflow", "graphflow"):
            await memory.store.add(memories)
        await time_queries("recall", lambda q: memory.recall(ADA, q), store=name, memories=size)
        await memory.close()


def fill(name, folder, memories, servers):
    """Put memories straight into the stores that would take them one by one. Return settings."""
    records = (
        {
            "memory_id": m.id,
            "content": m.content,
            "user_id": SCOPE.key,
            "metadata": RemoteStore().pack(m),
        }
        for m in memories
    )
    if name == "file":
        (folder / SCOPE.key).mkdir(parents=True)
        for memory in memories:
            (folder / SCOPE.key / f"{memory.id}.md").write_bytes(render(memory))
    if name == "cortex-remote":
        brain = Brain()
        for record in records:
            brain.save(**record)
        return {"dsn": servers.enter_context(cortex_server("t", brain)), "options": {"token": "t"}}
    if name == "mcp-memory":
        seed = folder / "seed.json"
        seed.write_text(json.dumps(list(records)))
        return {"options": MCP_COMMAND | {"profile": "cortexdb", "env.MEMORY_SEED": str(seed)}}
    return {}


async def main(slow):
    runs = [(time_search, size, scopes) for size in (SMALL, LARGE) for scopes in (1, 1000)]
    runs += [(time_search, size, 1, NoiseEmbedder()) for size in [SMALL, LARGE][: 1 + slow]]
    runs += [(time_recall, name, SMALL) for name in LOCAL + REMOTE]
    runs += [(time_recall, name, LARGE) for name in (LOCAL if slow else LOCAL[:1])]
    for run, *arguments in runs:
        with tempfile.TemporaryDirectory() as folder:
            await run(Path(folder), *arguments)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slow", action="store_true")
    asyncio.run(main(parser.parse_args().slow))
    exit_by_targets()
