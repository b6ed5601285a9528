"""Fills an installation with copies of a chat that was really had, and has gone idle.

A copy has all that the chat keeps two days later, in Redis, in files and in the search index, but
for memories. Its day of usage is one of the last month's.
"""

import json
import os
import re
import sqlite3
import time
from collections import defaultdict
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import groupby

import redis

from agent.run import Identity
from agent.search import term_tables
from agent.sessions import rows
from agent.sessions.history import read_history
from benchmarks.stage import prose
from gateway.app.installed import open_gateway
from gateway.config.load import load_config
from gateway.features.history.compaction import open_session
from gateway.features.memory.indexes import index_path
from gateway.ids import SessionId, reference
from gateway.store.log_rewrites import rewrite_log
from gateway.store.open import open_store
from gateway.store.usage import KEPT_DAYS, Counts
from gateway.store.usage_lines import UsageLines
from tests.waiting import until

DAYS = range(3, 30)
_PEOPLE_A_WRITE = 1000
_NOT_COPIED = ("pg:memor", "pg:due", "pg:chores", "pg:copies")
_WRITERS = {"hash": "HSET", "zset": "ZADD"}


def first_of(platform):
    """The number of the person whose chat is copied, so that ids are as long as real ones."""
    return {"telegram": 1_000_000_000, "whatsapp": 1000}.get(platform.name, 10_000_000)


async def have_two_chats(stage):
    """One is copied, and the other shows that a copy is true."""
    (platform,), site = stage.platforms, stage.site
    site.settings["idle_after"] = "1s"
    await stage.start()
    question = prose(12)
    for count, person in enumerate(range(first_of(platform), first_of(platform) + 2), 1):
        await stage.wait(platform, person, "", platform.say(platform.user(person), "/start"))
        await stage.ask(platform, person, question)
        # It has the chat learnt from at once, which leaves a line of usage.
        await stage.wait(platform, person, "", platform.say(platform.user(person), "/new"))
        await until(lambda count=count: stage.side_calls["learning"] == count, 60)
        for _ in range(2):
            await stage.ask(platform, person, question)
    kinds = ("pg:ledger:*", "pg:transcript:*", "pg:line:*", "pg:lease:idle*")

    def are_idle():
        is_due = any(stage.redis.zscan_iter("pg:due", "idle *")) and platform.name != "whatsapp"
        return not (is_due or any(map(stage.redis.keys, kinds)))

    await until(are_idle, 60)
    await stage.daemon.terminate()
    del site.settings["idle_after"]


class Chat:
    """What one person's chat keeps, by name."""

    def __init__(self, platform, number):
        self.own = platform.user(number)
        self.person = f"{platform.name}:{self.own}"
        self.session, self.digest = SessionId.of_person(self.person), reference(self.person)

    @property
    def scope(self):
        return json.dumps(["history", "acme", self.session])

    def spelt(self, text, like):
        """That other's text, as it is for this one."""
        return text.replace(like.digest, self.digest).replace(like.own, self.own)

    def in_redis(self, client):
        """Each is a command, a key and a pair."""
        marks = self.own, self.digest
        for name in sorted(client.scan_iter("pg:*")):
            ends = client.zscore("pg:due", f"expiry {name}")
            is_brief = client.ttl(name) > 0 or (ends and ends / 1000 < time.time() + 49 * 3600)
            if is_brief or name.startswith(_NOT_COPIED):
                continue
            if (kind := client.type(name)) == "hash":
                pairs = sorted(client.hgetall(name).items())
            elif kind == "zset":
                pairs = [(str(at), own) for own, at in client.zrange(name, 0, -1, withscores=True)]
            else:
                assert self.own not in name, f"{name} is not copied"
                continue
            for pair in pairs:
                # A bot has one home, which is its first chat.
                if pair[0] != "home" and any(m in word for m in marks for word in (name, *pair)):
                    yield _WRITERS[kind], name, *pair


class Crowd:
    def __init__(self, gateway, platform, count):
        self._gateway, self._platform, first = gateway, platform, first_of(platform)
        self._model, self._witness = Chat(platform, first), Chat(platform, first + 1)
        self._numbers = range(first + 2, first + count)
        self._client = redis.Redis.from_url(gateway.store.url, decode_responses=True)

    def chats(self):
        return (Chat(self._platform, number) for number in self._numbers)

    def folder(self, chat):
        return self._gateway.store.history_dir("acme", chat.session)

    def check(self):
        """A copy differs from a real chat only in its numbers, and in what the model answered."""
        model, witness = self._model, self._witness

        def form(chat):
            keys = [" ".join(words) for words in chat.in_redis(self._client)]
            keys = [re.sub(r"[\d.]+", "0", model.spelt(each, chat)) for each in keys]
            # Into how many files a history falls depends on when it went idle.
            files = self.folder(chat).glob("*.rows")
            return keys, sum(len(path.read_text().splitlines()[1:]) for path in files)

        assert form(model) == form(witness), (form(model), form(witness))

    async def check_copy(self):
        """Its chain holds, and the index has it as a search would have put it there."""
        gateway, chat = self._gateway, Chat(self._platform, self._numbers[-1])
        history = await read_history(open_session(gateway.store, "acme", chat.session))
        who = Identity(tenant="acme", session=chat.session, person=chat.person)
        async with gateway.services.indexes.of(gateway.config.tenants["acme"]) as shelf:
            said = history.entries[-1].message.content
            found = await shelf.history.search(who, said, 20, speakers=["assistant"])
            theirs = await shelf.history.search(who, "", 20, speakers=[f"user {chat.person}"])
        assert (found[0].text, len(theirs)) == (said, 3)

    async def fill_redis(self):
        """Return the bytes that a chat takes there."""
        client, lines = self._client, UsageLines(self._gateway.store)
        kept, before = list(self._model.in_redis(client)), _used_memory(client)
        today = datetime.now(UTC)
        for ago in DAYS:
            then = today - timedelta(ago)
            self._write(kept, self._numbers[ago - DAYS.start :: len(DAYS)], then)
            await lines.tidy("acme")
        assert len(client.keys("pg:usage:acme/people/*")) == 1
        await until(lambda: not client.info("memory")["lazyfree_pending_objects"])
        return (_used_memory(client) - before) / len(self._numbers)

    def _write(self, kept, numbers, then):
        writes, day = self._client.pipeline(transaction=False), str(then.date())
        sheet = f"pg:usage:acme/people/{day}"
        for first in range(0, len(numbers), _PEOPLE_A_WRITE):
            pairs = defaultdict(list)
            for number in numbers[first : first + _PEOPLE_A_WRITE]:
                spelt = partial(Chat(self._platform, number).spelt, like=self._model)
                for command, name, *pair in kept:
                    place = sheet if "/people/" in name else spelt(name)
                    pairs[command, place] += map(spelt, pair)
            for place, words in pairs.items():
                writes.execute_command(*place, *words)
            writes.execute()
        for _, name, field, counts in kept:
            if "/people/" in name:
                total = " ".join(str(each * len(numbers)) for each in Counts.read(counts))
                labels = json.dumps([day, *json.loads(field)[1:]], separators=(",", ":"))
                writes.hset(f"pg:usage:acme/days/{day[:7]}", labels, total)
        ends = round((then + timedelta(KEPT_DAYS)).timestamp() * 1000)
        writes.zadd("pg:due", {f"expiry {sheet}": ends}).execute()

    async def fill_files_and_index(self):
        gateway, model = self._gateway, self._model
        async with gateway.services.indexes.of(gateway.config.tenants["acme"]) as shelf:
            await shelf.history.catch_up("acme", model.session)
        await gateway.services.indexes.close()
        with closing(sqlite3.connect(index_path(gateway.config, "acme"))) as db:
            db.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
            db.execute("PRAGMA cache_size = -200000")
            with db:
                _index(db, model, self._with_files())
            db.execute("PRAGMA journal_mode = WAL")

    def _with_files(self):
        """Yield each chat, with its last row, once its files are written."""
        model = self._model
        files = {path.name: path.read_text() for path in sorted(self.folder(model).iterdir())}
        histories = {
            name: [(row, rows.read_seal(row) or rows.tombstone(row)) for row in lines[1:]]
            for name, text in files.items()
            if name[0].isdigit() and (lines := text.splitlines())
        }
        sessions = self.folder(model).parents[1]
        for chat in self.chats():
            (sessions / chat.session).mkdir()
            (folder := sessions / chat.session / "history").mkdir(0o700)
            head = owner = rows.owner_mark("acme", chat.session)
            batch = []
            for name, text in files.items():
                lines = text.splitlines()
                for at, (row, link) in enumerate(histories.get(name, ()), 1):
                    if isinstance(link, str):
                        lines[at] = lines[at].replace(model.own, chat.own)
                        batch.append(rows.tombstone(lines[at]) if model.own in row else link)
                    else:
                        last = lines[at] = rows.seal_row(head, batch, link.cause, link.at, owner)
                        head, batch = last.split(" ")[2], []
                file = os.open(f"{folder}/{name}", os.O_WRONLY | os.O_CREAT, 0o644)
                os.write(file, "\n".join([*lines, ""]).replace(model.own, chat.own).encode())
                os.close(file)
            yield chat, last


def _index(db, model, chats):
    number, *sizes = db.execute(
        "SELECT number, added, size, length FROM scopes WHERE name = ?", [model.scope]
    ).fetchone()
    (cursor,) = db.execute("SELECT cursor FROM cursors WHERE scope = ?", [model.scope]).fetchone()
    db.execute(
        "CREATE TEMP TABLE model AS SELECT entries.*, terms FROM entries"
        f" JOIN {term_tables.table_of(number)} AS own ON own.rowid = row WHERE scope = ?",
        [model.scope],
    )
    (used,) = db.execute("SELECT max(number) FROM scopes").fetchone()
    numbered = enumerate(chats, used + 1)
    row = f"row + ((scopes.number - {number}) << {term_tables.SCOPE_SHIFT})"
    copies = "FROM scopes CROSS JOIN model WHERE scopes.number BETWEEN ? AND ?"
    for table, its in groupby(numbered, lambda each: term_tables.table_of(each[0])):
        term_tables.create(db, table)
        some = list(its)
        db.executemany(
            "INSERT INTO scopes VALUES (?, ?, ?, ?, ?)",
            ((n, c.scope, *sizes) for n, (c, _) in some),
        )
        db.executemany(
            "INSERT INTO cursors VALUES (?, ?, ?)",
            ((c.scope, c.session, f"{cursor.split()[0]} {last}") for _, (c, last) in some),
        )
        bounds = some[0][0], some[-1][0]
        db.execute(f"INSERT INTO {table} (rowid, terms) SELECT {row}, terms {copies}", bounds)
        db.execute(
            f"INSERT INTO entries SELECT {row}, name, id, name ->> 2, text, payload, model.length,"
            f" space, uses, replace(kind, ?, substr(name ->> 2, 8)) {copies}",
            (model.person, *bounds),
        )


def _used_memory(client):
    memory = client.info("memory")
    passing = memory["mem_clients_normal"] + memory["mem_aof_buffer"]
    return memory["used_memory"] - passing


async def fill(stage, count, *, with_files=True):
    """Return the bytes that a chat takes in Redis."""
    await have_two_chats(stage)
    config = load_config(stage.site.write())
    async with open_store(config.gateway) as store, open_gateway(config, store) as gateway:
        crowd = Crowd(gateway, stage.platforms[0], count)
        crowd.check()
        each = await crowd.fill_redis()
        if with_files:
            await rewrite_log(store)
            await crowd.fill_files_and_index()
            await crowd.check_copy()
    return each
