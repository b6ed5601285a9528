import json

import pytest

from gateway.core.people.people import Paired
from gateway.features.usage.reports import usage
from gateway.store.change import Change
from tests.fakes.model import call
from tests.fakes.slack import FakeSlack
from tests.site import ADA, MEMBER, STRANGER
from tests.waiting import until

HOUR = 3600


def report(**problems):
    return call("heartbeat_report", problems=[{"key": k, "text": t} for k, t in problems.items()])


@pytest.fixture
async def slack(site):
    async with FakeSlack() as fake:
        site.add_channel(fake)
        yield fake
        await site.stop()


async def test_a_quiet_tick_sends_nothing_and_plain_words_reach_the_owner(site, watch, model):
    model.will("<think>Fine.</think>**HEARTBEAT_OK**", "The deploy queue is stuck.")
    await site.start()

    assert (await watch.next_tick()).kind == "ack"
    assert site.platform.sent == site.platform.previews == site.platform.acknowledgements == []
    alert = await watch.next_tick()

    assert (watch.heard(), watch.heard(MEMBER)) == (["The deploy queue is stuck."], [])
    assert [request.get("stream") for request in model.requests] in ([None] * 2, [False] * 2)
    assert (await watch.view()).delivery[alert.deliveries[0].reference] == "delivered"


async def test_a_report_that_mentions_the_quiet_token_is_not_swallowed(site, watch, model):
    model.answer_with(lambda body: "HEARTBEAT_OK, but the disk is at 97%")
    await site.start()

    await watch.next_tick()

    assert watch.heard() == ["but the disk is at 97%"]


async def test_a_later_tick_does_not_displace_an_alert_that_still_waits(
    site, watch, model, telegram
):
    async def ticks():
        return len((await watch.view()).runs)

    model.will(report(disk="Disk full."), report(disk="Disk full.", backup="Backup failed."))
    await site.start()
    telegram.fail(500)
    for count in (1, 2):
        await until(watch.post_tick)
        await until(lambda: len(model.requests) == count)  # noqa: B023

    await until(lambda: telegram.attempts)
    assert set((await watch.view()).delivery.values()) == {"waiting"}
    telegram.recover()
    await site.drain()

    assert (watch.heard(), await ticks()) == (["Disk full.", "Backup failed."], 2)


async def test_one_problem_does_not_nag_in_different_words(site, watch, model, clock):
    model.will(
        report(disk="Disk at 97%."),
        report(disk="Storage is almost gone."),
        report(disk="No space soon.", tls="The certificate has expired."),
        report(disk="Disk at 99%."),
    )
    await site.start()

    for _ in range(3):
        await watch.wake()
    (unsent,) = (await watch.view()).suppressions
    await watch.next_tick(late=24 * HOUR)
    await watch.wake()

    assert (unsent.reason, unsent.times, unsent.text) == ("repeat", 2, "No space soon.")
    assert watch.heard() == [
        "Disk at 97%.",
        "The certificate has expired.",
        "Still open: Disk at 99%.",
        "Cleared: The certificate has expired.",
        "Cleared: Disk at 99%.",
    ]


async def test_one_problem_does_not_nag_in_different_plain_words(site, watch, model):
    model.will("Disk at 97%.", "Storage is almost gone.", "<think>Hm.</think>SAME 1")
    model.will("The backup failed.", "NEW")
    await site.start()

    for _ in range(3):
        await watch.wake()

    assert watch.heard() == ["Disk at 97%.", "The backup failed."]
    (counted,) = await usage(site.gateway, ["acme"], ["purpose"])
    assert (counted.purpose, counted.calls) == ("heartbeat", 5)


async def test_the_buttons_snooze_and_acknowledge_their_own_problem(site, watch, model, telegram):
    watch.settings["remind_after"] = "1h"
    model.answer_with(lambda body: report(disk="Disk full.", tls="Cert expired."))
    await site.start()
    await watch.wake()

    await telegram.press(telegram.user(ADA), "Snooze")
    await until(lambda: watch.heard()[-1].startswith("Snoozed"))
    await watch.next_tick(late=HOUR)
    assert watch.heard()[3:] == ["Still open: Disk full."]
    await watch.next_tick(late=3 * HOUR)
    assert watch.heard()[4:] == ["Still open: Disk full.", "Still open: Cert expired."]

    await telegram.press(telegram.user(ADA), "Acknowledge")
    await until(lambda: watch.heard()[-1].startswith("Acknowledged"))
    await watch.next_tick(late=100 * HOUR)
    assert watch.heard()[7:] == ["Still open: Disk full."]
    reasons = {each.reason for each in (await watch.view()).suppressions}
    assert reasons == {"snoozed", "acknowledged"}


async def test_only_a_chat_that_was_told_can_hush_a_problem_or_see_it(site, watch, model, clock):
    clock.move_to("2027-07-01 08:30:00+00:00")
    site.tenant["timezone"] = "Europe/Lisbon"
    model.will("Payroll failed.")
    await site.start()
    await watch.wake()

    assert await site.ask(MEMBER, "/ack") == "No such alert is open here."
    assert await site.ask(ADA, "/ack", room=site.platform.room(1)) == "No such alert is open here."
    assert "Say for how long" in await site.ask(ADA, "/snooze a while")
    assert (await watch.view()).hushes == {}
    assert await site.ask(ADA, "/snooze for 2h") == (
        "Snoozed until 2027-07-01 11:30:\nPayroll failed."
    )


async def test_a_reply_to_an_alert_has_the_alert_as_context(site, watch, model):
    model.will("The queue is stuck. Shall I restart it?")
    await site.start()
    await watch.next_tick()

    await site.ask(ADA, "Yes, do it")

    assert "Shall I restart it?" in json.dumps(model.requests[-1]["messages"])
    assert len(model.requests) == 2


async def test_an_alert_goes_where_its_owner_last_wrote_from(site, watch, slack, model):
    await site.start()
    model.will("First.", "Hi", "Hi", "Second.")
    await watch.wake()
    await site.ask(ADA, "Hello", on=slack)
    await site.ask(MEMBER, "Hello")

    await watch.wake()

    assert (watch.heard(), watch.heard(on=slack)) == (["First."], ["Hi", "Second."])


async def test_a_fixed_channel_comes_first_and_the_next_stands_in(site, watch, slack, model):
    watch.settings["target"] = "Slack"
    model.will("First.", "Second.")
    await site.start()

    await watch.wake()
    slack.fail(403)
    await watch.wake()

    assert (watch.heard(on=slack), watch.heard()) == (["First."], ["Second."])


async def test_a_room_is_alerted_and_can_answer_and_acknowledge(site, watch, model, telegram):
    room = telegram.room(1)
    watch.settings["target"] = f"telegram:{room}"
    site.tenant["channels"]["telegram"]["allow"].append("*")
    model.will("The build is red.")
    await site.start()

    await watch.wake()
    await site.ask(MEMBER, "Why?", room=room)

    assert (telegram.replies(room)[0], watch.heard()) == ("The build is red.", [])
    assert "The build is red." in json.dumps(model.requests[-1]["messages"])
    assert "cannot use" in await site.ask(STRANGER, "/ack", room=room)
    assert "Acknowledged" in await site.ask(MEMBER, "/ack", room=room)


async def test_paired_owners_are_alerted_and_guests_never(site, watch, model, telegram):
    model.answer_with(lambda body: "Disk full.")
    gateway = await site.start()
    await watch.wake()
    change = Change()
    for number, role in ((7, "owner"), (8, "guest")):
        gateway.people.paired.put(
            change, "acme", f"telegram:{telegram.user(number)}", Paired(role=role)
        )
    await gateway.store.commit(change)

    await watch.wake()
    watch.settings["to"] = [f"telegram:{telegram.user(n)}" for n in (MEMBER, 8)]
    await site.reload()
    await watch.wake()

    assert [watch.heard(n) for n in (ADA, 7, MEMBER, 8)] == [["Disk full."]] * 3 + [[]]


async def test_with_nobody_to_alert_the_operator_is_told(site, watch, model, telegram):
    site.tenant["people"]["ada"]["role"] = "member"
    site.settings["operator"] = {"tenant": "acme", "to": f"telegram:{telegram.user(MEMBER)}"}
    model.will("Disk full.")
    gateway = await site.start()

    await watch.wake()

    assert watch.heard() == []
    assert "acme/default has nobody to alert" in watch.heard(MEMBER)[0]
    assert (await watch.view()).suppressions[0].reason == "no_recipient"
    warnings = [w for feature in gateway.features for w in feature.warnings(gateway.config)]
    assert any("tenants.acme.heartbeat has nobody to alert" in each for each in warnings)


@pytest.mark.parametrize(
    ("setting", "reason"),
    [({"target": "none"}, "no_recipient"), ({"show_alerts": False}, "alerts_off")],
)
async def test_a_muted_alert_is_recorded_with_its_reason(site, watch, model, setting, reason):
    watch.settings.update(setting)
    model.will("Disk full.")
    await site.start()

    assert (await watch.wake()).kind == "alert"
    assert site.platform.sent == []
    assert [(s.reason, s.text) for s in (await watch.view()).suppressions] == [
        (reason, "Disk full.")
    ]


async def test_show_ok_says_so_without_the_token(site, watch):
    watch.settings["show_ok"] = True
    await site.start()

    await watch.wake()

    assert watch.heard() == ['Heartbeat "default": all is well.']


async def test_a_failing_heartbeat_does_not_look_like_a_quiet_day(site, watch, model, telegram):
    watch.settings["target"] = f"telegram:{telegram.room(1)}"
    model.will_fail(400, "Internal path /srv/x", times=4)
    await site.start()

    assert (await watch.next_tick()).kind == "error"
    assert watch.heard() == []
    for _ in range(3):
        await watch.wake()
    assert (await watch.view()).failures == 4
    await watch.wake()
    await watch.wake()

    failing, recovered = watch.heard()
    assert 'Heartbeat "default" is failing' in failing
    assert "/srv/x" not in failing
    assert recovered == 'Heartbeat "default" works again.'


async def test_an_alert_that_was_not_delivered_shows_so_and_is_raised_again(
    site, watch, model, telegram
):
    model.answer_with(lambda body: "Disk full.")
    await site.start()
    telegram.fail(403, times=1)

    run = await watch.next_tick()
    assert (run.kind, run.error) == ("alert", "")
    assert list((await watch.view()).delivery.values()) == ["dead"]
    await watch.wake()
    await watch.wake()

    assert watch.heard() == ["Disk full."]
