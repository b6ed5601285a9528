import asyncio
import json

import pytest

from gateway.features.approvals import service as approvals
from gateway.features.tasks.personal_data import erase_session
from gateway.records import Actor
from tests.admin import TOKENS, give_tokens
from tests.fakes.model import Reply
from tests.gateway.features.schedules.test_triggers import KEY, post
from tests.gateway.features.tools.obedient import (
    bash,
    do,
    heard,
    id_in,
    install,
    transcript,
    workspace,
)
from tests.gateway.web.test_api import Caller
from tests.site import ADA, MEMBER
from tests.waiting import until

BOB = 4
NOTE = do("write", path="note", content="hello")
COUNT = bash("echo once >> count; cat count")


@pytest.fixture(autouse=True)
def asking(bare_site):
    bare_site.tenant["tools"] = {"ask": ["write", "bash"]}


@pytest.fixture
def bob(site, telegram):
    """A second owner."""
    site.tenant["people"]["bob"] = {"role": "owner", "ids": [f"telegram:{telegram.user(BOB)}"]}
    return telegram.user(BOB)


def members_note(site):
    return workspace(site, f"person:telegram:{site.platform.user(MEMBER)}") / "note"


async def test_a_call_waits_for_the_button_on_every_channel(platform, bare_site):
    bare_site.add_channel(platform)
    await bare_site.start()
    ada = platform.user(ADA)

    request = await bare_site.ask(ADA, NOTE)
    assert '"content": "hello"' in request
    assert not (workspace(bare_site) / "note").exists()

    await platform.press(ada, "Approve")
    await heard(platform, ada, "Wrote 5 bytes")
    assert (workspace(bare_site) / "note").read_text() == "hello"


async def test_a_typed_denial_runs_nothing_and_calls_no_model(platform, bare_site, model):
    bare_site.add_channel(platform)
    gateway = await bare_site.start()
    prefix = gateway.bots.capabilities("acme", platform.name).command_prefix
    request = await bare_site.ask(ADA, NOTE)

    assert "denied" in await bare_site.ask(ADA, f"{prefix}deny {id_in(request)}")

    assert len(model.requests) == 1
    assert not (workspace(bare_site) / "note").exists()
    await bare_site.ask(ADA, "So?")
    assert "an owner denied it" in transcript(model.requests[-1])


async def test_the_terminal_prints_what_came_of_each_decision(bare_site):
    done = await bare_site.run("chat", stdin=f"{NOTE}\n/deny\n{NOTE}\n/approve\n")

    assert done.status == 0, done.err
    assert "denied the use of write" in done.out
    assert "Wrote 5 bytes" in done.out


async def test_an_api_caller_gets_the_result_as_the_answer_to_approve(site):
    give_tokens(site)
    await site.start()
    caller = Caller(site)

    async with caller.client:
        assert "Approval needed" in await caller.ask(NOTE, TOKENS["ada"])
        assert "Wrote 5 bytes" in await caller.ask("/approve", TOKENS["ada"])


async def test_the_chat_goes_on_meanwhile_and_its_history_stays_valid(site, telegram, model):
    await site.start()
    await site.ask(ADA, NOTE)

    assert await site.ask(ADA, "Still there?") == "echo: Still there?"
    assert "Waiting for approval" in transcript(model.requests[-1])

    await site.ask(ADA, "/approve")
    await heard(telegram, telegram.user(ADA), "Wrote 5 bytes")
    assert model.rejections == []


async def test_arguments_are_shown_whole_and_nothing_in_them_is_hidden(site, telegram):
    await site.start()
    content = "<b>*safe*</b>\u202e<think>rm</think>\n" + "x" * 5000 + " the end"

    await site.ask(ADA, "do write " + json.dumps({"path": "note", "content": content}))
    await site.drain()

    shown = "".join(telegram.replies(telegram.user(ADA)))
    assert r"<b>*safe*</b>\u202e<think>rm</think>\n" in shown
    assert shown.count("x") >= 5000
    assert "the end" in shown


async def test_a_member_cannot_approve_and_the_owner_is_asked_privately(site, telegram):
    await site.start()
    request = await site.ask(MEMBER, NOTE)

    assert "cannot use" in await site.ask(MEMBER, f"/approve {id_in(request)}")
    assert await heard(telegram, telegram.user(ADA), "Approval needed") == request
    assert "Approved" in await site.ask(ADA, "/approve")

    await heard(telegram, telegram.user(MEMBER), "Wrote 5 bytes")
    assert members_note(site).exists()
    assert not any("Wrote" in reply for reply in telegram.replies(telegram.user(ADA)))


async def test_two_owners_and_a_double_press_run_it_once(sandbox, site, telegram, bob):
    await site.start()
    request = await site.ask(MEMBER, COUNT)
    owners = [telegram.user(ADA), bob]

    await asyncio.gather(*(telegram.say(o, f"/approve {id_in(request)}") for o in owners * 2))
    await until(lambda: sum(len(telegram.replies(owner)) for owner in owners) == 6)
    await site.drain()

    assert members_note(site).with_name("count").read_text() == "once\n"
    assert sum("Approved" in r for owner in owners for r in telegram.replies(owner)) == 1


async def test_people_who_write_at_once_each_get_their_own_request(site, telegram, bob, model):
    """Concurrent turns must not swap identity: not for a prompt, and not for a workspace."""
    await site.start()
    people = {"ada": telegram.user(ADA), "bob": bob}
    model.hold()
    for name, chat in people.items():
        await telegram.say(chat, do("write", path="note", content=f"by {name}"))
    await until(lambda: model.in_flight == 2)
    model.release()

    for name, chat in people.items():
        assert f"by {name}" in await heard(telegram, chat, "Approval needed")
    for name, chat in people.items():
        await telegram.say(chat, "/approve")
        await heard(telegram, chat, "Wrote")
        assert (workspace(site, f"person:{name}") / "note").read_text() == f"by {name}"
        assert sum("Approval needed" in reply for reply in telegram.replies(chat)) == 1


async def test_an_approval_covers_one_call_and_not_the_next(site, telegram, model):
    await site.start()
    first = await site.ask(ADA, NOTE)
    model.will_call("write", path="note", content="something else")

    await telegram.say(telegram.user(ADA), "/approve")
    second = await heard(telegram, telegram.user(ADA), "something else")

    assert id_in(second) != id_in(first)
    assert "not waiting" in await site.ask(ADA, f"/approve {id_in(first)}")
    assert (workspace(site) / "note").read_text() == "hello"


async def test_a_bare_approve_with_two_waiting_asks_which(site):
    await site.start()
    await site.ask(ADA, NOTE)
    await site.ask(ADA, do("write", path="other", content="hi"))

    assert "which one" in await site.ask(ADA, "/approve")
    await site.drain()
    assert not workspace(site).exists()


async def test_a_call_that_is_asked_for_again_waits_only_once(site):
    gateway = await site.start()
    first = await site.ask(MEMBER, NOTE)

    assert await site.ask(MEMBER, NOTE) == first
    await site.drain()
    assert len(await gateway.services.approvals.waiting("acme")) == 1
    assert site.platform.replies(site.platform.user(ADA)) == [first]


async def test_a_flood_of_calls_asks_nobody(site, model):
    gateway = await site.start()
    many = range(approvals.MOST_IN_A_SESSION + 1)
    model.will(Reply(calls=[("write", {"path": f"{n}", "content": "x"}) for n in many]))

    assert "Too many" in await site.ask(ADA, "Write them all")
    assert await gateway.services.approvals.waiting("acme") == []


async def test_a_request_survives_a_restart(site, telegram):
    await site.start()
    await site.ask(ADA, NOTE)
    await site.stop()
    await site.start()

    await telegram.press(telegram.user(ADA), "Approve")

    await heard(telegram, telegram.user(ADA), "Wrote 5 bytes")


async def test_a_request_expires_after_thirty_minutes_and_says_so(site, telegram, clock):
    await site.start()
    request = await site.ask(ADA, NOTE)
    await site.drain()

    clock.advance(30 * 60 + 1)

    await heard(telegram, telegram.user(ADA), "expired")
    assert "not waiting" in await site.ask(ADA, f"/approve {id_in(request)}")
    assert not (workspace(site) / "note").exists()


@pytest.mark.parametrize("command", ["/stop", "/new"])
async def test_stop_and_new_deny_what_is_waiting(site, command):
    await site.start()
    request = await site.ask(ADA, NOTE)

    assert "withdrawn" in await site.ask(ADA, command)
    await site.drain()

    assert "not waiting" in await site.ask(ADA, f"/approve {id_in(request)}")


async def test_new_also_takes_back_an_approval_that_is_queued_behind_it(site, telegram, model):
    await site.start()
    ada = telegram.user(ADA)
    await site.ask(ADA, NOTE)
    model.hold()
    await telegram.say(ada, "Think")
    await telegram.say(ada, "/new")
    await site.ask(ADA, "/approve")

    model.release()
    await heard(telegram, ada, "withdrawn")
    await site.drain()

    assert not (workspace(site) / "note").exists()


async def test_roles_are_checked_again_when_it_is_decided_and_run(site, telegram, bob):
    site.tenant["people"]["max"] = {"ids": [f"telegram:{telegram.user(MEMBER)}"]}
    await site.start()
    await site.ask(MEMBER, NOTE)
    await heard(telegram, bob, "Approval needed")
    site.tenant["people"]["bob"]["role"] = "member"
    site.tenant["people"]["max"]["role"] = "guest"
    await site.reload()

    assert "cannot use" in await site.ask(BOB, "/approve")
    await telegram.say(telegram.user(ADA), "/approve")

    await heard(telegram, telegram.user(MEMBER), "no tool named 'write'")


async def test_a_grant_can_need_a_second_person(sandbox, site, telegram, bob):
    site.tenant["grants"] = {"prod": {"env": {"STAGE": "live"}, "self_approve": False}}
    await site.start()
    await site.ask(ADA, bash("echo at $STAGE", grant="prod"))

    assert "another owner" in await site.ask(ADA, "/approve")
    await heard(telegram, bob, "Approval needed")
    await telegram.press(bob, "Approve")

    await heard(telegram, telegram.user(ADA), "at live")


async def test_one_tenants_id_means_nothing_in_another(slack, site):
    site.add_channel(slack, tenant="globex")
    gateway = await site.start()
    request = await site.ask(ADA, NOTE)

    assert "not waiting" in await site.ask(ADA, f"!approve {id_in(request)}", on=slack)
    assert len(await gateway.services.approvals.waiting("acme")) == 1


async def test_a_room_neither_lists_nor_approves_a_private_request_unnamed(site, telegram):
    await site.start()
    await site.ask(ADA, NOTE)

    assert "Nothing is waiting" in await site.ask(ADA, "/approve", room=telegram.room(1))


@pytest.fixture
async def unattended(site, telegram, model):
    """A trigger's run, which has no chat, waits with a call that the owner has been shown."""
    install(site.data_dir / "tenants" / "acme" / "skills", "triage")
    site.tenant["tools"] = {"ask": "resolve-skill"}
    site.tenant["triggers"] = {"ci": {"token": KEY, "prompt": "Explain it."}}
    model.will_call("resolve-skill", name="triage")
    await site.start()
    await post(site, "Build 41 broke.")
    await heard(telegram, telegram.user(ADA), "Approval needed")
    await site.drain()


async def test_with_no_chat_the_owner_who_approves_hears_the_result(unattended, telegram, model):
    await telegram.press(telegram.user(ADA), "Approve")

    assert "Steps to triage." in await heard(telegram, telegram.user(ADA), "After the approval")
    assert "Build 41 broke." in transcript(model.requests[-1])


async def test_with_no_chat_the_owners_hear_of_an_expiry(unattended, telegram, clock):
    clock.advance(30 * 60 + 1)

    await heard(telegram, telegram.user(ADA), "expired")


async def test_a_heartbeats_call_is_put_to_the_owner_who_hears_the_result(site, telegram, model):
    site.tenant["heartbeat"] = {"every": "1s", "prompt": "Keep the note fresh."}
    model.will_call("write", path="note", content="hello")
    model.answer_with(
        lambda body: "It is written." if "Wrote 5 bytes" in transcript(body) else "HEARTBEAT_OK"
    )
    await site.start()
    ada = telegram.user(ADA)
    await heard(telegram, ada, "Approval needed")

    await telegram.press(ada, "Approve")

    assert "approval of write" in await heard(telegram, ada, "It is written.")
    answered = next(body for body in model.requests if "Wrote 5 bytes" in transcript(body))
    assert "Keep the note fresh." in transcript(answered)


async def test_the_console_decides_as_an_owner_only(site, telegram):
    gateway = await site.start()
    desk, tenant = gateway.services.approvals, gateway.config.tenants["acme"]
    await site.ask(MEMBER, NOTE)
    (waiting,) = await desk.waiting("acme")
    member, owner = Actor(person="max", role="member"), Actor(person="ada", role="owner")

    assert await desk.decide(tenant, waiting.id, member, approve=True) == "not_an_owner"
    assert await desk.decide(tenant, waiting.id, owner, approve=True) == "approved"
    assert await desk.decide(tenant, waiting.id, owner, approve=False) == "unknown"
    await heard(telegram, telegram.user(MEMBER), "Wrote 5 bytes")


async def test_erasing_a_session_takes_its_requests(site):
    gateway = await site.start()
    assert "Approval needed" in await site.ask(ADA, NOTE)

    await erase_session(gateway, gateway.services.approvals, "acme", "person:ada")

    assert await gateway.services.approvals.waiting("acme") == []
