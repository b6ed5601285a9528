import asyncio
import json
import os
import shutil
import signal
import sqlite3
import stat
from contextlib import closing, nullcontext
from io import BytesIO
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import pytest
from click.testing import CliRunner

from agent.messages import Record
from agent.trees import walk
from channels.messages import File, Reply, Value
from gateway.cli import main
from gateway.store import snapshots
from tests.gateway.features.memory.remembering import is_summary, obedient, stored, use
from tests.gateway.web.console.visitors import bury
from tests.hostile import litter, small_volume
from tests.redis_server import RedisServer
from tests.site import ADA, MEMBER, SHORT_LEASE
from tests.waiting import until

ARCHIVE = Path("backup.zip")
MANIFEST = {"format": 1, "taken": "2026-01-01T00:00:00Z", "data_dir": "/data"}
KEY = json.dumps({"name": "pg:table:a/acme", "kind": "hash", "words": ["b", "c"]}) + "\n"


def move_house(site, redis=None):
    """Point the config at an empty folder, and at that Redis or a private one."""
    shutil.rmtree(site.data_dir, ignore_errors=True)
    site.data_dir = site.folder / "new"
    site.settings |= {"data_dir": str(site.data_dir), "redis_url": redis.url if redis else ""}
    site.write()


def crafted(*members, keys=KEY, manifest=MANIFEST):
    with ZipFile(ARCHIVE, "w") as zipped:
        zipped.writestr("manifest.json", json.dumps(manifest))
        zipped.writestr("redis.jsonl", keys)
        zipped.writestr("data/tenants/acme/shared/note", "A harmless note")
        for name, content in members:
            zipped.writestr(name, content)


def bundle(name, content):
    with ZipFile(packed := BytesIO(), "w", ZIP_DEFLATED) as zipped:
        zipped.writestr(name, content)
    return "bundles/1.zip", packed.getvalue()


def link(name):
    (member := ZipInfo(name)).external_attr = (stat.S_IFLNK | 0o777) << 16
    return member


def noted(name, /, **extra):
    (member := ZipInfo(name)).comment = json.dumps(extra).encode()
    return member


def listing(root):
    """All that a backup keeps of each name."""
    found = []
    for node in walk(root):
        status, content = node.status, b""
        if node.is_file:
            with os.fdopen(node.open(), "rb") as file:
                file.seek(500 << 20 if node.name == "sparse" else 0)
                content = (status.st_size, status.st_nlink, file.read(64))
        found.append((len(node.trail), node.name, status.st_mode, content))
    return found


@pytest.fixture
def volume(tmp_path):
    with small_volume(tmp_path / "volume", 40) as folder:
        yield folder


@pytest.mark.parametrize("from_private", [True, False])
async def test_a_move_between_private_and_outside_redis_keeps_history_and_undelivered_replies(
    site, redis, telegram, model, pulsegate, from_private
):
    site.settings["lease"] = SHORT_LEASE
    if from_private:
        site.use_private_redis()
    await site.start()
    await site.ask(ADA, "My cat is called Miso.")
    telegram.fail(502)
    await telegram.say(telegram.user(MEMBER), "Not delivered yet")
    await until(lambda: telegram.attempts > 1)

    assert (await pulsegate("backup", ARCHIVE)).exit_code == 0
    await site.stop()
    telegram.recover()
    move_house(site, redis if from_private else None)
    restored = await pulsegate("restore", ARCHIVE)

    assert restored.exit_code == 0, restored.output
    assert ARCHIVE.stat().st_mode & 0o777 == 0o600
    await site.start()
    await until(lambda: telegram.replies(telegram.user(MEMBER)) == ["echo: Not delivered yet"])
    await site.ask(ADA, "What is she called?")
    assert "Miso" in str(model.requests[-1])


async def test_with_default_settings_all_that_people_had_comes_back_in_another_folder(
    site, telegram, model, pulsegate, clock
):
    """A compacted history, a memory, a reminder, a waiting approval and an undelivered reply."""
    site.use_private_redis()
    site.settings["lease"] = SHORT_LEASE
    site.tenant |= {"tools": {"ask": ["write"]}, "memory": {"history_tokens": 1500}}
    ada, member = telegram.user(ADA), telegram.user(MEMBER)
    model.answer_with(lambda body: "They talked of topics." if is_summary(body) else obedient(body))
    await site.start()
    for number in range(8):
        await site.ask(ADA, f"topic{number}x" + " lorem ipsum" * 40)
    await until(lambda: list(site.data_dir.rglob("*.rows")))
    await use(site, ADA, "memory_save", content="Ada's cat is called Miso.")
    await use(site, ADA, "schedule", text="Feed the cat", delay="1h")
    await use(site, ADA, "write", path="note", content="hello")
    await site.drain()
    history, attempts = await stored(site), telegram.attempts
    telegram.fail(502)
    await telegram.say(member, "Not delivered yet")
    await until(lambda: telegram.attempts > attempts)

    await pulsegate("backup", ARCHIVE)
    await site.stop()
    telegram.recover()
    move_house(site)
    assert (await pulsegate("restore", ARCHIVE)).exit_code == 0
    await site.start()

    assert history[0].startswith("topic0x")
    assert (await stored(site))[: len(history)] == history
    await until(lambda: telegram.replies(member) == ["Noted."])
    await telegram.press(ada, "Approve")
    await until(lambda: list(site.data_dir.rglob("note")))
    await site.drain()
    assert "lorem" in await use(site, ADA, "search-session-memory", query="topic0x")
    await site.ask(ADA, "/new")
    assert "Miso" in await use(site, ADA, "memory_recall", query="cat")
    before = len(telegram.replies(ada))
    clock.advance(3600)
    await until(lambda: "Feed the cat" in str(telegram.replies(ada)[before:]))


async def test_a_move_changes_no_word_of_a_history_a_call_or_a_reply(site, redis, pulsegate):
    site.tenant["tools"] = {"ask": ["write"]}
    old = str(site.data_dir / "tenants/acme/note")
    site.model.will_call("write", path=old, content="hello")
    await site.start()
    await site.ask(ADA, json.dumps({"path": old}, separators=",:"))
    file = File(path=Path(old), name="note", mime="text/plain")
    await bury(site, Reply(text=old, files=(file,)))
    await site.drain()
    (call,) = await site.gateway.services.approvals.waiting("acme")
    await site.stop()
    rows = redis.client.lrange("pg:ledger:acme/person:ada", 0, -1)

    await pulsegate("backup", ARCHIVE)
    redis.client.flushall()
    move_house(site, redis)
    await pulsegate("restore", ARCHIVE)

    assert old in str(rows)
    assert redis.client.lrange("pg:ledger:acme/person:ada", 0, -1) == rows
    gateway = await site.start()
    workspace = gateway.config.workspace("acme", "person:ada")
    waiting = await gateway.services.approvals.waiting("acme")
    assert waiting == [call.model_copy(update={"workspace": workspace})]
    (dead,) = await gateway.store.outboxes.dead("acme")
    assert dead.letter.reply.text == old
    assert dead.letter.reply.files[0].path == site.data_dir / "tenants/acme/note"


def test_no_record_has_a_path_that_a_restore_does_not_know_of():
    """If this fails, add the new field to gateway/store/relocate.py."""
    kinds = [Record, Value]
    for kind in kinds:
        kinds += kind.__subclasses__()

    with_paths = {
        f"{kind.__name__}.{name}"
        for kind in kinds
        for name, field in kind.model_fields.items()
        if "pathlib" in repr(field.annotation)
    }

    assert with_paths == {"File.path", "Approval.workspace"}


async def test_an_undelivered_file_is_sent_from_the_new_folder(site, telegram, model, pulsegate):
    site.use_private_redis()
    site.settings["lease"] = SHORT_LEASE
    await site.start()
    telegram.fail(502)
    model.will_call("write", path="report.txt", content="All is well")
    model.will_call("send_file", path="report.txt")
    await telegram.say(telegram.user(ADA), "Send me the report.")
    await until(lambda: telegram.attempts and len(model.requests) == 3)

    await site.stop()
    await pulsegate("backup", ARCHIVE)
    telegram.recover()
    move_house(site)
    await pulsegate("restore", ARCHIVE)
    await site.start()

    (sent,) = await until(lambda: [each.file for each in telegram.sent if each.file])
    assert sent.content == b"All is well"


@pytest.mark.parametrize(
    ("is_large", "options"),
    [
        (False, []),
        (True, ["--repl-diskless-sync", "yes", "--repl-diskless-sync-delay", "0"]),
        (True, ["--repl-diskless-sync", "no"]),
        (True, ["--rename-command", "SYNC", ""]),
    ],
)
async def test_a_backup_is_of_one_moment_and_of_our_keys_only(
    site, redis, pulsegate, monkeypatch, caplog, is_large, options
):
    monkeypatch.setattr(snapshots, "READ_IN_PLACE_BYTES", 0 if is_large else 1 << 30)
    counters = [f"pg:flag:{number}" for number in range(1000)]
    with RedisServer(*options) as source:
        site.settings["redis_url"] = source.url
        site.write()
        source.client.mset(dict.fromkeys(counters, 0) | {"another:program": "Its secret"})
        source.client.zadd("pg:due", {"beat é": 1798872813001})
        source.client.set("pg:flag:passing", "x", ex=500)
        backup, count = asyncio.create_task(pulsegate("backup", ARCHIVE)), 0
        while not backup.done():
            source.client.mset(dict.fromkeys(counters, count := count + 1))
            await asyncio.sleep(0.005)
    move_house(site, redis)

    assert (await pulsegate("restore", ARCHIVE)).exit_code == 0

    assert len(set(redis.client.mget(counters)) - {None}) == 1
    assert redis.client.exists(*counters, "another:program") == len(counters)
    assert redis.client.zscore("pg:due", "beat é") == 1798872813001
    assert 300 < redis.client.ttl("pg:flag:passing") <= 500
    assert ("pauses while it is read" in caplog.text) == ("SYNC" in options)


async def test_a_large_backup_is_held_a_piece_at_a_time(site, redis, pulsegate, monkeypatch):
    monkeypatch.setattr(snapshots, "READ_IN_PLACE_BYTES", 0)
    monkeypatch.setattr("gateway.ops.backup_members.LOOSE_MEMBERS", 5)
    monkeypatch.setattr("gateway.ops.backup_members.BUNDLED_MEMBERS", 40)
    monkeypatch.setattr("agent.trees._NAMES_HELD", 30)
    redis.client.config_set("repl-diskless-sync-delay", 0)
    many = {f"person:{number}": 1798872813001 + number for number in range(2500)}
    redis.client.zadd("pg:oldest:acme", many)
    redis.client.hset("pg:table:names/acme", mapping=many)
    for name in list(many)[:50]:
        (folder := site.data_dir / "tenants/acme/workspaces" / name).mkdir(parents=True)
        (folder / "note").write_text(name * (200_000 if name == "person:7" else 1))
    before = sorted(listing(site.data_dir / "tenants"))
    site.write()

    await pulsegate("backup", ARCHIVE)
    redis.client.flushall()
    move_house(site, redis)
    assert (await pulsegate("restore", ARCHIVE)).exit_code == 0

    assert len(ZipFile(ARCHIVE).namelist()) < 12
    assert max(map(len, ZipFile(ARCHIVE).read("redis.jsonl").splitlines())) < 40_000
    assert sorted(listing(site.data_dir / "tenants")) == before
    assert dict(redis.client.zrange("pg:oldest:acme", 0, -1, withscores=True)) == many
    assert redis.client.hlen("pg:table:names/acme") == len(many)


async def test_files_come_back_as_they_were_and_no_link_is_followed(site, pulsegate, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "secret").write_text("Not the agent's")
    inside = Path("tenants/acme/workspaces/person:ada")
    (workspace := site.data_dir / inside / "empty").mkdir(parents=True)
    workspace, odd = workspace.parent, os.fsdecode(b"100%20 caf\xe9\n.sh")
    (workspace / odd).write_text("echo hi")
    (workspace / odd).chmod(0o4755)
    os.utime(workspace / odd, (1_700_000_000, 1_700_000_000))
    (workspace / "way-out").symlink_to(outside)
    os.mkfifo(workspace / "pipe")
    (workspace / ("deep/" * 120)).mkdir(parents=True)
    (site.data_dir / "tenants/acme/travel-journal").write_text("No database's")
    site.write()
    with closing(sqlite3.connect(site.data_dir / "tenants/acme/notes.db")) as live:
        live.executescript("PRAGMA journal_mode=WAL; CREATE TABLE t(a); INSERT INTO t VALUES (7)")
        taken = await pulsegate("backup", ARCHIVE)
    move_house(site)

    assert (await pulsegate("restore", ARCHIVE)).exit_code == 0

    assert "Left out" not in taken.output
    assert not [name for name in ZipFile(ARCHIVE).namelist() if "secret" in name]
    assert (site.data_dir / "tenants/acme/travel-journal").exists()
    back = site.data_dir / inside
    assert {path.name for path in back.iterdir()} == {odd, "way-out", "empty", "deep", "pipe"}
    assert (back / "way-out").readlink() == outside
    found = (back / odd).stat()
    assert (found.st_mode & 0o7777, found.st_mtime, found.st_size) == (0o755, 1_700_000_000, 7)
    with closing(sqlite3.connect(site.data_dir / "tenants/acme/notes.db")) as database:
        assert database.execute("SELECT a FROM t").fetchall() == [(7,)]


async def test_whatever_a_member_leaves_comes_back_on_the_same_small_volume(
    volume, site, pulsegate, tmp_path
):
    inside, archive = Path("tenants/acme/workspaces/person:ada"), volume / ARCHIVE
    site.settings |= {"data_dir": str(volume / "old"), "redis_url": ""}
    site.write()
    litter(volume / "old" / inside, tmp_path)
    for number in range(3000):
        (volume / "old" / inside / f"empty{number}").touch()
    (documents := volume / "old/tenants/acme/documents/person-1").mkdir(parents=True)
    (documents / "fake.txt").write_bytes(b"SQLite format 3\0, or so it says")

    taken = await pulsegate("backup", archive)
    site.settings["data_dir"] = str(volume / "new")
    site.write()
    restored = await pulsegate("restore", archive)

    assert (taken.exit_code, restored.exit_code) == (0, 0), taken.output + restored.output
    assert "Left out" not in taken.output
    assert len(before := listing(volume / "old" / inside)) > 4700
    assert listing(volume / "new" / inside) == before
    assert {node.status.st_uid for node in walk(volume / "new" / inside)} == {65533}


async def test_a_backup_stops_short_of_the_stores_reserve(volume, site, pulsegate):
    site.settings |= {"data_dir": str(volume / "data"), "redis_url": ""}
    site.write()
    (shared := volume / "data/tenants/acme/shared").mkdir(parents=True)
    (shared / "noise").write_bytes(os.urandom(19 << 20))

    result = await pulsegate("backup", volume / ARCHIVE)

    assert (result.exit_code, "reserved for the store" in result.output) == (1, True)
    assert [path.name for path in volume.iterdir()] == ["data"]


async def test_an_older_archive_that_spelt_holes_out_fits_where_its_data_did(
    volume, site, pulsegate
):
    site.settings |= {"data_dir": str(volume / "data"), "redis_url": ""}
    site.write()
    (member := ZipInfo(f"{WORKSPACE}/sparse")).compress_type = ZIP_DEFLATED
    crafted((member, bytes(60 << 20) + b"end"))

    assert (await pulsegate("restore", ARCHIVE)).exit_code == 0
    assert (volume / WORKSPACE / "sparse").read_bytes() == bytes(60 << 20) + b"end"


async def test_nothing_is_overwritten(site, redis, pulsegate):
    async def refusal(*words):
        result = await pulsegate(*words, ARCHIVE)
        assert result.exit_code == 1
        return result.output

    crafted()
    await site.start()
    await site.ask(ADA, "Hello")

    assert "exists already" in await refusal("backup")
    assert "is running" in await refusal("restore")
    await site.stop()
    move_house(site, redis)
    assert "Redis holds Pulsegate's data" in await refusal("restore")
    move_house(site)
    (site.data_dir / "tenants").mkdir(parents=True)
    assert "is not empty" in await refusal("restore")


@pytest.mark.parametrize("words", [["backup", "new.zip"], ["restore", str(ARCHIVE)]])
def test_ctrl_c_stops_it_and_leaves_nothing_behind(tmp_path, monkeypatch, redis, request, words):
    monkeypatch.chdir(tmp_path)
    settings = f'[gateway]\nredis_url = "{redis.url}"\ndata_dir = "data"\n'
    Path("pulsegate.toml").write_text(settings + '[models.default]\nmodel = "demo"\n[tenants.acme]')
    Path("data").mkdir()
    crafted()
    before = set(tmp_path.rglob("*"))
    # A test run in the background would ignore the signal.
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, usual))
    pressing = nullcontext(lambda done: signal.raise_signal(signal.SIGINT))
    monkeypatch.setattr("gateway.cli.shared.progress", lambda *_: pressing)

    result = CliRunner().invoke(main, words, catch_exceptions=False)

    assert (result.exit_code, result.output.strip()) == (1, "Aborted!")
    assert set(tmp_path.rglob("*")) == before
    assert set(redis.client.keys()) <= {"pg:format"}


WORKSPACE = "data/tenants/acme/workspaces/w"
BAD_ARCHIVES = {
    "climbs": lambda: crafted(("data/../escaped", "x")),
    "climbs in disguise": lambda: crafted(("data/%2E%2E/escaped", "x")),
    "absolute": lambda: crafted((f"data/{Path.cwd()}/escaped", "x")),
    "through a link": lambda: crafted(
        (link(f"{WORKSPACE}/out"), str(Path.cwd())), (f"{WORKSPACE}/out/escaped", "x")
    ),
    "a deep name that climbs": lambda: crafted((noted("deep/1", depth=1, name=".."), "x")),
    "a deep path": lambda: crafted((noted("deep/1", depth=1, name="..%2F..%2Fescaped"), "x")),
    "deep in no folder": lambda: crafted((noted("deep/1", depth=0, name="redis"), "x")),
    "a twin outside a workspace": lambda: crafted((noted("data/admin_token", twin=1), "x")),
    "a link as a workspace": lambda: crafted((link(WORKSPACE), str(Path.cwd()))),
    "the private Redis's files": lambda: crafted(("data/redis/appendonly.aof", "x")),
    "another program's key": lambda: crafted(keys=KEY * 600 + KEY.replace("pg:", "rq:")),
    "half a hash": lambda: crafted(keys=KEY + KEY.replace(', "c"', "")),
    "newer archive": lambda: crafted(manifest=MANIFEST | {"format": 99}),
    "newer data": lambda: crafted(keys=KEY + '{"name":"pg:format","kind":"string","words":["99"]}'),
    "cut short": lambda: (crafted(), ARCHIVE.write_bytes(ARCHIVE.read_bytes()[:-40])),
    "a flipped byte": lambda: (
        crafted(),
        ARCHIVE.write_bytes(ARCHIVE.read_bytes().replace(b'"b", "c"', b'"b", "d"')),
    ),
    "a bundle that climbs": lambda: crafted(bundle("data/../escaped", "x")),
    "a bundle that swells": lambda: crafted(bundle("data/tenants/zeros", "0" * 100_000)),
    "no archive": lambda: ARCHIVE.write_text("Hello"),
}


@pytest.mark.parametrize("fault", BAD_ARCHIVES)
async def test_a_damaged_or_hostile_archive_changes_nothing(site, redis, pulsegate, fault):
    site.write()
    BAD_ARCHIVES[fault]()

    result = await pulsegate("restore", ARCHIVE)

    assert result.exit_code == 1
    assert ("Upgrade" if "newer" in fault else "Nothing was changed") in result.output
    assert not [*site.folder.rglob("escaped"), *site.data_dir.glob("*")]
    assert set(redis.client.keys()) <= {"pg:format"}
    crafted()
    assert (await pulsegate("restore", ARCHIVE)).exit_code == 0
