import asyncio
import json
import random
import time
from datetime import datetime

import pytest

from gateway.config.load import BadConfig, load_config
from gateway.features.schedules.feature import Schedules
from gateway.features.schedules.service import change_schedule
from tests.gateway.features.schedules.scheduling import MONDAY, jobs, pass_to
from tests.site import ADA, SHORT_LEASE
from tests.waiting import until


async def test_declared_schedules_run_for_the_first_owner_or_in_a_room(
    site, telegram, model, clock
):
    clock.move_to(MONDAY)
    room = telegram.room(1)
    site.tenant["timezone"] = "Europe/Berlin"
    site.tenant["schedules"] = {
        "launch": {"say": "Launch!", "at": datetime.fromisoformat("2027-03-01 09:30")},
        "brief": {"prompt": "Brief us.", "cron": "30 9 * * mon", "room": f"Telegram:{room}"},
    }
    model.will_say("All quiet.")
    await site.start()

    await pass_to(site, clock, "2027-03-01 08:30Z")
    clock.advance(60)
    await site.stop()
    await site.start()
    await pass_to(site, clock, 60)

    assert telegram.replies(telegram.user(ADA)) == ["Launch!"]
    assert telegram.replies(room) == ["All quiet."]


async def test_declared_schedules_follow_reloads(site, telegram, clock):
    clock.move_to(MONDAY)
    tables = site.tenant["schedules"] = {
        name: {"say": name, "every": "1h"} for name in ("reworded", "retimed", "removed", "paused")
    }
    gateway = await site.start()
    await change_schedule(gateway, "acme", "paused", "pause")
    clock.advance(1800)
    tables["reworded"]["say"] = "new words"
    tables["retimed"]["every"] = tables["paused"]["every"] = "2h"
    del tables["removed"]
    tables["added"] = {"say": "added", "at": "2027-03-01 9:00"}
    await site.reload()

    await pass_to(site, clock, "2027-03-01 09:01Z")
    assert sorted(telegram.replies(telegram.user(ADA))) == ["added", "new words"]
    await pass_to(site, clock, "2027-03-01 10:31Z")

    assert sorted(telegram.replies(telegram.user(ADA))[2:]) == ["new words", "retimed"]
    assert "paused but not moved or cancelled" in await site.ask(ADA, "/schedules cancel reworded")


@pytest.mark.parametrize(
    ("key", "table", "fault"),
    [
        ("schedules", {"every": "1h"}, "needs either say"),
        ("schedules", {"say": "Hi"}, "needs either cron"),
        ("schedules", {"say": "Hi", "cron": "@reboot"}, "cron: must have five fields"),
        ("schedules", {"say": "Hi", "at": "09:00"}, "needs a date in at"),
        ("schedules", {"say": "Hi", "at": "2030-03-01"}, "at: must be a date and a time"),
        ("schedules", {"say": "Hi", "every": "1h", "person": "adda"}, 'Did you mean "ada"'),
        ("schedules", {"say": "Hi", "every": "1h", "room": "slack:C1"}, "one of the channels"),
        ("triggers", {}, "needs either secret"),
        ("triggers", {"token": "short"}, "16 or more"),
        ("triggers", {"token": "t" * 16, "to": "bob"}, "not one of the people"),
    ],
)
async def test_a_faulty_table_is_refused_with_its_cause(site, key, table, fault):
    site.tenant[key] = {"x": table}

    with pytest.raises(BadConfig, match=fault):
        load_config(site.write())


async def test_the_command_line_lists_and_pauses(site):
    site.tenant["schedules"] = {"tea": {"say": "Tea\x1b[2J", "at": "2100-01-01 16:00"}}
    await site.start()

    listed, unknown = await asyncio.gather(
        site.run("schedules"), site.run("schedules", "pause", "x")
    )
    paused = await site.run("schedules", "pause", "tea", "--json")

    assert "Fri 2100-01-01 16:00 UTC" in listed.out
    assert "\x1b" not in listed.out
    assert (unknown.status, unknown.err) == (1, 'Error: acme has no schedule "x".\n')
    assert json.loads(paused.out)[0]["paused"]
    assert [job.next_run for job in await jobs(site)] == [None]


async def test_with_processes_killed_at_random_each_due_time_makes_one_entry_or_letter(site):
    """Counted as stored: a letter whose sender dies mid-send is rightly sent again."""
    site.settings["lease"] = SHORT_LEASE
    site.tenant["schedules"] = {
        f"job-{n}": {"prompt" if n % 5 == 0 else "say": f"Job {n}", "at": "2100-01-01 00:00"}
        for n in range(60)
    }
    began = time.time()
    daemons = list(await asyncio.gather(*(site.spawn("worker") for _ in range(3))))
    start_up, now = time.time() - began, time.time()
    for n, table in enumerate(site.tenant["schedules"].values()):
        due = now + (0.3 + n // 10 / 4) * start_up
        table["at"] = datetime.fromtimestamp(due).astimezone().isoformat()
    await site.start()  # It stores the new times for them all.
    await site.stop()

    while time.time() < due:
        await asyncio.sleep(random.uniform(0, 0.3))
        await daemons.pop(random.randrange(3)).kill()
        daemons.append(await site.spawn("worker"))
    gateway = await site.start()

    async def all_delivered():
        return all(job.last and job.last.delivery == "delivered" for job in await jobs(site))

    await until(all_delivered, 60)
    traces = await gateway.store.reports.recent("acme", 1000)
    assert sorted(t.reference for t in traces) == sorted(j.last.reference for j in await jobs(site))
    texts = {text.rpartition("\n")[2] for text in site.platform.replies(site.platform.user(ADA))}
    assert texts == {f"Job {n}" for n in range(60)}


async def test_a_time_with_no_date_keeps_its_interval_over_a_reload(site, clock):
    clock.move_to(MONDAY)
    site.tenant["schedules"] = {"bins": {"say": "Bins", "at": "Tuesday 7:30 PM", "every": "2w"}}
    await site.start()
    await pass_to(site, clock, 2 * 24 * 3600)

    site.tenant["schedules"]["bins"]["say"] = "Bins out"
    await site.reload()

    (job,) = await jobs(site)
    assert f"{job.timing.local(job.next_run):%m-%d %H:%M}" == "03-16 19:30"


def test_a_config_with_an_uneven_step_or_a_winter_zone_loads_with_warnings(site):
    site.tenant["timezone"] = "EST"
    site.tenant["schedules"] = {
        "poll": {"say": "Poll", "cron": "*/45 * * * *", "timezone": "MST"},
        "tea": {"say": "Tea", "cron": "*/15 * * * *", "timezone": "America/Phoenix"},
    }

    warnings = dict(w.split(": ", 1) for w in Schedules.warnings(load_config(site.write())))

    assert "America/New_York" in warnings.pop("tenants.acme.timezone")
    assert "America/Phoenix" in warnings.pop("tenants.acme.schedules.poll.timezone")
    assert '`every` with "45 minutes"' in warnings.pop("tenants.acme.schedules.poll.cron")
    assert warnings == {}
