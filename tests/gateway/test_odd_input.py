"""Whatever a platform or a model sends, through the daemon, Redis and the prompt, and back out."""

import json
import logging

import pytest

from tests.channels.events import encode, samples
from tests.fakes.model import Reply, last_user_text
from tests.fakes.platform import Event
from tests.fakes.slack import FakeSlack
from tests.fakes.teams import FakeTeams
from tests.fakes.telegram import FakeTelegram
from tests.fakes.whatsapp import FakeWhatsApp
from tests.fakes.zoom import FakeZoom
from tests.properties import damaged, drawn, phrases
from tests.site import ADA, MEMBER
from tests.waiting import until

WAYS_IN = {
    "telegram-poll": FakeTelegram,
    "telegram-webhook": lambda: FakeTelegram(mode="webhook"),
    "slack-webhook": FakeSlack,
    "slack-socket": lambda: FakeSlack(socket=True),
    "whatsapp": FakeWhatsApp,
    "zoom": FakeZoom,
    "teams": FakeTeams,
}
CUT, MENDED = "a\ud83db\0c", "a\ufffdb"


@pytest.fixture(params=WAYS_IN)
async def way_in(request):
    async with WAYS_IN[request.param]() as fake:
        yield fake


@pytest.fixture
def crashes(caplog):
    return lambda: [
        r.exc_info[1] for r in caplog.records if r.exc_info and r.levelno > logging.INFO
    ]


async def test_damaged_events_crash_nothing_and_hold_up_nobody(way_in, bare_site, crashes):
    bare_site.add_channel(way_in)
    await bare_site.start()
    sender = way_in.user(MEMBER)

    # Fresh samples each time, or most would be dropped as repeats before they were stored.
    wholes = [whole for _ in range(12) for whole in samples(way_in, sender)]
    for payload in drawn(damaged(wholes), 80):
        if way_in.name == "whatsapp":
            status = await way_in.post(encode(way_in, payload))
        else:
            status = await way_in.deliver(Event(0, sender, payload=payload))
        assert status in (None, 200, 400, 401), payload

    assert await bare_site.ask(ADA, "Still there?") == "echo: Still there?"
    await until(lambda: no_turn_is_left(bare_site))
    # The fakes break down over ids that they never gave out.
    assert [error for error in crashes() if not from_a_fake(error)] == []
    await bare_site.stop()
    way_in.violations.clear()


async def no_turn_is_left(site):
    load = (await site.gateway.store.reports.loads(["acme"]))["acme"]
    return not (load.running or load.waiting)


def from_a_fake(error):
    trace = error.__traceback__
    while trace and "tests/fakes/" not in trace.tb_frame.f_code.co_filename:
        trace = trace.tb_next
    return trace is not None


async def test_half_an_emoji_or_a_nul_in_a_message_or_a_name_is_answered(way_in, bare_site, model):
    bare_site.add_channel(way_in)
    await bare_site.start()
    ada = way_in.user(ADA)
    event = way_in.write(ada, "ODD")
    odd = CUT if way_in.name != "whatsapp" else f"{MENDED}\0c"  # A form is UTF-8 throughout.
    escaped = json.dumps(odd)[1:-1]
    written = json.dumps(event.payload).replace("ODD", escaped).replace("Person", escaped)
    event.payload = json.loads(written)

    await way_in.redeliver(event)

    assert (await until(lambda: way_in.replies(ada)))[0].startswith(f"echo: {MENDED}")
    assert last_user_text(model.requests[0]) == f"{MENDED}\0c"
    assert await bare_site.ask(ADA, "And now?") == "echo: And now?"


@pytest.mark.parametrize("previews", [True, False], ids=["streamed", "whole"])
async def test_half_an_emoji_or_a_nul_from_the_model_spoils_no_reply_and_no_history(
    site, model, previews
):
    site.tenant["previews"] = previews
    await site.start()
    model.will(
        Reply(CUT, thinking=CUT, calls=[("write", {"path": "a", "content": CUT}), (CUT, CUT)]),
        Reply(f"{CUT} is what I found.", thinking=CUT),
    )

    answer = await site.ask(ADA, "Look")

    assert answer.endswith("c is what I found.")
    assert "\0" not in answer
    assert await site.ask(ADA, "And now?") == "echo: And now?"
    assert model.rejections == []


async def test_an_emoji_that_a_stream_cuts_in_two_arrives_whole(site, model):
    class Cut(Reply):
        words = ("Well ", "\ud83d", "\ude00", " done")

    await site.start()
    model.will(Cut("Well 😀 done"))

    assert await site.ask(ADA, "Look") == "Well 😀 done"


async def test_any_command_with_any_words_gets_a_reply_and_no_apology(site, telegram, crashes):
    gateway = await site.start()
    words = phrases("1", "9" * 40, "9" * 5000, "2h", "999999999w", "all", "cancel ", "member", " ")
    tails = [*drawn(words, 6), "9" * 5000, "²", "\0", "cancel ²", "² 999999999w"]
    lines = [f"/{name} {tail}" for name in gateway.commands for tail in tails]

    for line in lines:
        await telegram.say(telegram.user(ADA), line)
    await until(lambda: len(telegram.sent) >= len(lines), 60)

    assert crashes() == []
    assert [m.text for m in telegram.sent if "went wrong" in m.text] == []
