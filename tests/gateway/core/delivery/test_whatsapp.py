"""The reply window, opting out, and sends that fail only later."""

import pytest

from channels.messages import Reply
from gateway.core.delivery import delivery_reports
from gateway.core.delivery.letters import unasked
from gateway.store.change import Change
from tests.fakes.whatsapp_api import INVITATION
from tests.site import ADA
from tests.waiting import until

DAY = 24 * 3600


@pytest.fixture
def site(whatsapp, telegram, bare_site):
    bare_site.add_channel(whatsapp)
    return bare_site


@pytest.fixture
def ada(whatsapp):
    return whatsapp.user(ADA)


async def alert(site, text):
    gateway = site.gateway
    targets = await gateway.people.targets(gateway.config.tenants["acme"], "ada")
    await gateway.store.commit(Change().send(unasked("acme", targets, Reply(text=text))))


async def test_outside_the_window_one_template_is_sent_and_the_text_waits(
    site, whatsapp, ada, clock
):
    site.tenant["channels"]["whatsapp"]["template"] = INVITATION
    await site.start()
    await site.ask(ADA, "Hello")
    clock.advance(DAY + 60)

    await alert(site, "The disk is full.")
    await until(lambda: len(whatsapp.replies(ada)) == 2)
    await alert(site, "So is the other.")
    await site.drain()
    await whatsapp.say(ada, "Yes?")

    await until(lambda: len(whatsapp.replies(ada)) == 5)
    assert whatsapp.replies(ada)[1:] == [
        "We have news. Reply to see it.",
        "The disk is full.",
        "So is the other.",
        "echo: Yes?",
    ]


async def test_with_no_template_the_operator_is_told_and_a_week_later_it_is_dead(
    site, whatsapp, clock, caplog
):
    gateway = await site.start()

    await alert(site, "The disk is full.")

    await until(lambda: "is held" in caplog.text)
    assert await gateway.store.outboxes.dead("acme") == []
    clock.advance(7 * DAY + 60)
    await until(lambda: gateway.store.outboxes.dead("acme"))
    assert whatsapp.attempts == 0


async def test_an_alert_tries_the_persons_other_channel_first(site, whatsapp, telegram, ada, clock):
    site.add_channel(telegram)
    await site.start()
    await site.ask(ADA, "Hello")
    clock.advance(DAY + 60)

    await alert(site, "The disk is full.")

    await until(lambda: telegram.replies(telegram.user(ADA)) == ["The disk is full."])
    assert whatsapp.replies(ada) == ["echo: Hello"]


@pytest.mark.parametrize(
    ("error", "callbacks"), [("sync", "after"), ("callback", "after"), ("callback", "before")]
)
async def test_a_window_that_twilio_says_is_closed_loses_nothing(
    site, whatsapp, ada, error, callbacks
):
    gateway = await site.start()
    await site.ask(ADA, "Hello")
    whatsapp.window_error, whatsapp.callbacks = error, callbacks
    whatsapp.close_window(ada)

    await alert(site, "The disk is full.")
    await until(lambda: gateway.store.outboxes.held(f"acme/whatsapp:{ada}"))
    await whatsapp.say(ada, "Any news?")

    await until(lambda: whatsapp.replies(ada)[1:] == ["The disk is full.", "echo: Any news?"])


@pytest.mark.parametrize("callbacks", ["never", "after"])
async def test_a_failure_reported_long_after_the_send_becomes_a_dead_letter(
    site, whatsapp, clock, monkeypatch, callbacks
):
    monkeypatch.setattr(delivery_reports, "REPORT_SECONDS", 0.2)
    whatsapp.callbacks = callbacks
    gateway = await site.start()
    await site.ask(ADA, "Hello")
    await site.drain()

    await whatsapp.report(whatsapp.sent[0].id, "undelivered", "63003")

    (dead,) = await until(lambda: gateway.store.outboxes.dead("acme"))
    assert dead.letter.reply.text == "echo: Hello"
    assert [trace.state for trace in await gateway.store.reports.recent("acme", 1)] == ["dead"]


async def test_stop_ends_alerts_until_start_but_not_replies(site, whatsapp, ada):
    await site.start()

    assert "no more alerts" in await site.ask(ADA, "STOP")
    assert await site.ask(ADA, "Hello") == "echo: Hello"
    await alert(site, "Unwanted.")
    await site.drain()
    await site.ask(ADA, "START")
    await alert(site, "Wanted.")

    await until(lambda: "Wanted." in whatsapp.replies(ada))
    assert "Unwanted." not in whatsapp.replies(ada)


async def test_what_was_sent_while_the_daemon_was_down_is_answered_once(site, whatsapp, ada):
    await site.start()
    await site.ask(ADA, "Before")
    await until(lambda: whatsapp.listings)
    await site.stop()

    assert (await whatsapp.say(ada, "Meanwhile")).status == 0
    await site.start()

    await until(lambda: len(whatsapp.replies(ada)) == 2)
    await site.drain()
    assert whatsapp.replies(ada) == ["echo: Before", "echo: Meanwhile"]
