"""Ways in which other gateways have failed their users, where no one feature's tests show it."""

import pytest

from gateway.core.feature import Feature
from gateway.core.turns import previews
from tests.fakes.platform import Upload
from tests.site import ADA, MEMBER
from tests.waiting import until

SLOW = " ".join(f"word{number}" for number in range(20))


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(previews, "PREVIEW_AFTER", 0.01)


async def test_an_agent_that_was_refused_cannot_change_the_approval_setting(site, model):
    site.tenant["tools"] = {"ask": ["web_*"]}
    await site.start()
    before, path = site.path.read_text(), str(site.path)
    model.will_call("edit", path=path, old_text='"web_*",', new_text="")
    model.will_call("write", path=path, content="")
    model.will_call("bash", command=f"sed -i /web_/d {path}")
    model.will_say("I could not.")

    assert await site.ask(ADA, "Stop asking me") == "I could not."

    assert sum(m["role"] == "tool" for m in model.requests[-1]["messages"]) == 3
    assert site.path.read_text() == before


async def test_a_hung_model_call_ends_at_the_deadline_and_frees_its_chat(site, model):
    site.tenant["limits"] = {"time": "1s"}
    await site.start()
    model.hold()

    assert "taking too long" in await site.ask(ADA, "This one hangs.")

    model.release()
    del site.tenant["limits"]
    await site.reload()
    assert (await site.ask(ADA, "Hello")).endswith("Hello")


async def test_a_stated_wait_binds_the_next_process_and_stops_the_whole_bots_previews(
    eager, site, telegram, model
):
    await site.start()
    telegram.fail(429, times=1, retry_after=300)
    await telegram.say(telegram.user(ADA), "Hello")
    await until(lambda: telegram.attempts == 1)
    await site.stop()
    await site.start()
    model.will_say(SLOW, pause=0.03)

    assert await site.ask(MEMBER, "Go on") == SLOW

    assert (telegram.previews, telegram.attempts) == ([], 2)


async def test_a_preview_shows_no_reasoning_and_no_secret(eager, site, telegram, model):
    await site.start()
    model.will_say(f"{telegram.token} <think>They are rude. {SLOW}</think> Hello.", pause=0.05)

    await site.ask(ADA, "Hi")

    assert telegram.previews
    shown = " ".join(message.raw for message in [*telegram.previews, *telegram.sent])
    assert not any(words in shown for words in ("rude", "word", "think", telegram.token))


async def test_a_crash_shows_its_path_to_the_operator_and_not_in_the_chat(site):
    class Broken(Feature):
        async def equip(self, turn, run):
            raise RuntimeError("/srv/clients/acme.db is locked")

    gateway = await site.start()
    gateway.features.append(Broken(gateway))

    reply = await site.ask(MEMBER, "Hello", fails=True)

    assert reply.startswith("Sorry, something went wrong")
    assert "/srv" not in reply
    (trace,) = await gateway.store.reports.traces([reply.split()[-1]])
    assert "/srv/clients/acme.db" in trace.detail


async def test_a_download_that_fails_is_explained_and_leaves_no_placeholder(
    slack, bare_site, model
):
    bare_site.add_channel(slack)
    await bare_site.start()
    slack.signed_out = True

    reply = await bare_site.ask(ADA, "", file=Upload("plan.txt", "text/plain", b"The plan"))

    assert reply == "I could not read plan.txt: Slack sent its sign-in page in place of it"
    assert model.requests == []
