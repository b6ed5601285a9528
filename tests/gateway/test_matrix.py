"""Matrix in the daemon, on the stand-in. Encryption is in tests/channels/matrix/test_synapse.py."""

import re

import pytest

from channels.matrix import invitations
from gateway.config.load import load_config
from gateway.core.turns import previews
from tests.fakes.matrix import BOT, FakeMatrix, text_content
from tests.fakes.model import Reply
from tests.gateway.ops.test_init import CONFIG, flags
from tests.site import ADA, STRANGER
from tests.terminal import Terminal
from tests.waiting import until


@pytest.fixture
async def matrix():
    async with FakeMatrix() as fake:
        yield fake


@pytest.fixture
async def site(matrix, bare_site):
    bare_site.add_channel(matrix)
    yield bare_site
    await bare_site.close()


async def test_a_stranger_gets_a_code_in_private_and_brings_the_bot_into_no_room(site, matrix):
    stranger = matrix.user(STRANGER)
    room, direct = matrix.invite(stranger, matrix.room(1)), matrix.invite(stranger)
    matrix.happen(direct, stranger, text_content("Hello?"))
    gateway = await site.start()

    [greeting] = await until(lambda: matrix.replies(stranger))
    [code] = await gateway.pairing.waiting("acme")
    assert code in greeting
    assert matrix.membership(room) == "invite"

    await site.ask(ADA, f"!pair {code}")
    await site.drain()
    assert await site.ask(STRANGER, "Hello") == "echo: Hello"


async def test_a_strangers_room_that_is_called_direct_is_not_joined_or_is_left(site, matrix):
    first, second = matrix.user(STRANGER), matrix.user(STRANGER + 1)
    named, crowded = matrix.invite(first), matrix.invite(second)
    matrix.happen(named, first, {"name": "Bargains"}, "m.room.name", state_key="")
    matrix.set_member(crowded, first, "join")

    await site.start()

    await until(lambda: matrix.membership(crowded) == "leave")
    assert matrix.membership(named) == "invite"


async def test_strangers_have_one_chat_each_and_few_together(site, matrix, monkeypatch):
    monkeypatch.setattr(invitations, "MOST_VISITS", 2)
    monkeypatch.setattr(invitations, "PAUSE_SECONDS", 0)
    chats = [matrix.invite(matrix.user(STRANGER + n)) for n in (0, 0, 1, 2)]
    adas = matrix.invite(matrix.user(ADA))
    await site.start()
    await until(lambda: matrix.membership(adas) == "join")
    assert list(map(matrix.membership, chats)) == ["join", "invite", "join", "invite"]

    monkeypatch.setattr(invitations, "VISIT_SECONDS", 0)
    await site.ask(ADA, "Any news ends the wait for a sync")

    await until(lambda: list(map(matrix.membership, chats)) == ["leave", "join", "leave", "join"])


async def test_someone_who_is_blocked_is_not_joined(site, matrix):
    gateway, blocked = await site.start(), matrix.user(STRANGER)
    await gateway.clients.block(gateway.config.tenants["acme"], f"matrix:{blocked}")
    await until(lambda: gateway.config.tenants["acme"].overlay.blocked)

    theirs, adas = matrix.invite(blocked), matrix.invite(matrix.user(ADA))

    await until(lambda: matrix.membership(adas) == "join")
    assert matrix.membership(theirs) == "invite"


async def test_a_tenant_moves_with_its_keys_to_where_its_bot_has_never_run(site, redis, tmp_path):
    await site.start()
    await site.ask(ADA, "Hi")
    await site.drain()
    export = tmp_path / "acme.zip"
    await site.stop()
    assert (await site.run("tenant", "export", "acme", f"--output={export}")).status == 0
    redis.client.flushall()
    site.settings["data_dir"] = str(tmp_path / "elsewhere")

    restored = await site.run("tenant", "restore", str(export))

    assert restored.status == 0
    assert "set it aside" not in restored.out
    assert redis.client.hexists("pg:table:bot/acme/matrix", f"account:v1:{BOT}:DEVICE")


async def test_with_pairing_off_only_those_who_are_let_in_are_joined(site, matrix):
    site.tenant["pairing"] = False
    strangers, adas = matrix.invite(matrix.user(STRANGER)), matrix.invite(matrix.user(ADA))

    await site.start()

    await until(lambda: matrix.membership(adas) == "join")
    assert matrix.membership(strangers) == "invite"


async def test_an_approval_is_given_by_its_spelt_out_command(site, matrix, model):
    site.tenant["tools"] = {"ask": ["write"]}
    calls = [Reply(calls=[("write", {"path": "a.txt", "content": "yes"})])]
    model.answer_with(lambda body: calls.pop() if calls else "Done")
    await site.start()

    request = await site.ask(ADA, "Write it")
    await matrix.say(matrix.user(ADA), re.search(r"!approve \w+", request)[0])

    await until(lambda: "Done" in matrix.replies(matrix.user(ADA)))
    assert [path.read_text() for path in site.data_dir.rglob("a.txt")] == ["yes"]


async def test_an_alert_goes_to_the_chat_that_was_last_used(telegram, site, matrix, model):
    site.add_channel(telegram)
    site.tenant["people"]["ada"]["ids"].reverse()
    await site.start()
    await site.ask(ADA, "Hi", on=matrix)
    model.answer_with(lambda body: "The disk is full.")

    site.tenant["heartbeat"] = {"every": "1s", "prompt": "Check the disk."}
    await site.reload()

    await until(lambda: "The disk is full." in "".join(matrix.replies(matrix.user(ADA))))
    assert len(matrix.state) == 1
    assert not telegram.sent


async def test_a_preview_of_unknown_outcome_becomes_the_reply(site, matrix, model, monkeypatch):
    monkeypatch.setattr(previews, "PROGRESS_AFTER", 0)
    ada = matrix.user(ADA)

    async def answer(body):
        if body["messages"][-1]["role"] != "tool":
            return Reply(calls=[("read", {"path": "a.txt"})])
        await until(lambda: matrix.replies(ada))
        return "It is empty."

    model.answer_with(answer)
    await site.start()
    matrix.fail(502, applied=True)

    await matrix.say(ada, "Read it")
    await until(lambda: matrix.replies(ada))
    matrix.recover()
    await site.drain()

    assert matrix.replies(ada) == ["It is empty."]
    assert matrix.previews


async def test_init_asks_for_the_owner_and_leaves_the_keys_to_the_daemon(matrix, model, tmp_path):
    async with Terminal() as terminal:
        await terminal.start(tmp_path, *flags(model, matrix))
        await terminal.answer("Your own Matrix id", "ada")
        await terminal.expect("is not a Matrix id")
        await terminal.answer("Your own Matrix id", "@ada:hs.test")
        await terminal.answer("Build the workbench", "n")
        assert await terminal.process.wait() == 0

    owner = load_config(tmp_path / CONFIG).tenants["home"].people["owner"]
    assert owner.ids == ("matrix:@ada:hs.test",)
    assert matrix.device is None
