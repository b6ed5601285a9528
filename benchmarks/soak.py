"""Half an hour of light, mixed load, and whether anything grows.

The first third warms caches and fills histories to their bound. The last third is then compared
with the middle one. Keys that expire are judged by their expiry, and all others by their size.
A run of under 20 minutes has no middle third to trust, and is judged only by its faults.
"""

import argparse
import asyncio
import itertools
import re
import time
from collections import Counter
from functools import partial
from statistics import linear_regression, median

from benchmarks.stage import PATIENCE, PLATFORMS, prose, staged
from benchmarks.timing import exit_by_targets, report
from gateway.features.mcp.feature import IDLE_SECONDS as MCP_IDLE_SECONDS
from tests.agent.mcp.test_tools import tiny
from tests.gateway.features.tools.obedient import bash, do
from tests.waiting import until

PEOPLE = (1, 2, 3)
SECONDS_A_TURN = 0.5
SAMPLES = 90
SHORTEST_JUDGED_MINUTES = 20
MCP_BUSY_SECONDS = 90
MCP_CYCLE_SECONDS = MCP_BUSY_SECONDS + MCP_IDLE_SECONDS + 45
LONGEST_TTL_DAYS = {"pg:usage": 400, "pg:flag:reached": 7}
"""Any other key that expires must do so within two days."""

# What the last third may add to the middle one: a share of it, and an amount.
SLACK = {"daemon_mb": (0.02, 0), "descriptors": (0, 3), "threads": (0, 1), "lasting_keys": (0, 3)}
KEY_BYTES_SLACK = (0.2, 2048)


async def one_turn(stage, number, mcp_in_use):
    platform = stage.platforms[number % len(stage.platforms)]
    person = PEOPLE[number // len(stage.platforms) % len(PEOPLE)]
    chat = partial(platform.replies, platform.user(person))
    if number % 7 == 0:
        await stage.ask(platform, person, bash(f"echo $(({number} * 1000)) > last && cat last"))
        return "bash" if str(number * 1000) in chat()[-1] else "bash_failed"
    if number % 11 == 0 and mcp_in_use:
        await stage.ask(platform, person, do("mcp_soak_life"))
        return "mcp" if "life " in chat()[-1] else "mcp_failed"
    if number % 29 == 0:
        text = f"Stretch {number} times"
        await stage.ask(platform, person, do("schedule", text=text, delay="1s"))
        # The confirmation, the model's repeat of it, and the reminder.
        await until(lambda: sum(text in reply for reply in chat()[-4:]) == 3, PATIENCE)
        return "reminder"
    await stage.ask(platform, person, prose(100))
    return "chat"


async def load(stage, seconds, done):
    began = time.monotonic()
    for number in itertools.count():
        if (passed := time.monotonic() - began) > seconds:
            return
        reaped_in_time = passed < max(MCP_BUSY_SECONDS, seconds - MCP_IDLE_SECONDS - 45)
        mcp_in_use = passed % MCP_CYCLE_SECONDS < MCP_BUSY_SECONDS and reaped_in_time
        pause = asyncio.sleep(SECONDS_A_TURN)
        kind, _ = await asyncio.gather(one_turn(stage, number, mcp_in_use), pause)
        done[kind] += 1


def sample(stage, turns):
    names = list(stage.redis.scan_iter(count=1000))
    pipeline = stage.redis.pipeline(transaction=False)
    for name in names:
        pipeline.ttl(name).zscore("pg:due", f"expiry {name}").memory_usage(name, samples=0)
    answers = pipeline.execute()
    lasting, expiries, totals = Counter(), {}, Counter()
    for name, left, due, size in zip(names, *(answers[at::3] for at in range(3)), strict=True):
        if size is None:
            continue
        ttl = round(due / 1000 - time.time()) if due else left
        kind = re.match(r"\w+:(?:(?:table|flag):)?[\w-]+", name)[0]
        if ttl == -1:
            lasting[kind] += size
        else:
            expiries[kind] = max(ttl, expiries.get(kind, 0))
        life = "lasting" if ttl == -1 else "expiring"
        totals.update({f"{life}_keys": 1, f"{life}_bytes": size})
    # The timers that end keys grow and go with those keys.
    timers = stage.redis.zrange("pg:due", 0, -1)
    lasting["pg:due"] = sum(len(each) for each in timers if not each.startswith("expiry "))
    figures = {
        "turns": turns,
        "daemon_mb": stage.process.memory_info().rss / 1e6,
        "descriptors": stage.process.num_fds(),
        "threads": stage.process.num_threads(),
        "children": len(stage.daemon.children()),
    }
    return figures | totals, lasting, expiries


def report_trend(name, values, slack, summary, is_judged):
    third = len(values) // 3
    middle, last = summary(values[third : 2 * third]), summary(values[2 * third :])
    target = {"last_third": middle * (1 + slack[0]) + slack[1]} if is_judged else None
    report("soak_trend", target, of=name, middle_third=middle, last_third=last)


def report_growth(figures):
    """A cache that fills grows less in the last third than in the middle one. A leak does not."""
    third = len(figures) // 3
    for name, part in {"middle": figures[third : 2 * third], "last": figures[2 * third :]}.items():
        turns, megabytes = ([each[of] for each in part] for of in ("turns", "daemon_mb"))
        if len(set(turns)) > 1:
            slope = linear_regression(turns, megabytes).slope
            report("soak_growth", third=name, mb_per_1000_turns=slope * 1000)


def low(values):
    """MCP servers come and go, with their pipes and threads. A leak lifts the quiet times too."""
    return sorted(values)[len(values) // 10]


def report_trends(samples, is_judged):
    figures, lasting, expiries = zip(*samples, strict=True)
    for name, slack in SLACK.items():
        summary = median if name == "daemon_mb" else low
        report_trend(name, [each[name] for each in figures], slack, summary, is_judged)
    # A history swells until it is compacted, so its peaks are compared.
    for kind in sorted(set().union(*lasting)):
        report_trend(kind, [each[kind] for each in lasting], KEY_BYTES_SLACK, max, is_judged)
    for kind in sorted(set().union(*expiries)):
        # A trace ends at the next whole minute.
        days = (max(each.get(kind, 0) for each in expiries) - 60) / 86400
        report("soak_expiry", {"days": LONGEST_TTL_DAYS.get(kind, 2)}, of=kind, days=days)
    left = min(each["children"] for each in figures[-2:])
    report("soak_end", {"children": 1} if is_judged else None, children=left)


async def main(minutes):
    async with staged(*(platform() for platform in PLATFORMS)) as stage:
        stage.reply_words = 200
        stage.site.tenant |= {
            "mcp": {"soak": tiny()},
            "tools": {"auto": ["mcp_soak_*"]},
            "heartbeat": {"every": "10s", "prompt": "Check the queue."},
        }
        await stage.start()
        await stage.ask(stage.platforms[0], 1, "Hello")
        done, samples = Counter(), []
        work = asyncio.create_task(load(stage, minutes * 60, done))
        while not (await asyncio.wait([work], timeout=minutes * 60 / SAMPLES))[0]:
            samples.append(await asyncio.to_thread(sample, stage, done.total()))
            report("soak_sample", **samples[-1][0])
        await work
        report_growth([figures for figures, *_ in samples])
        errors = [line for line in stage.daemon.output.splitlines() if '"error"' in line.lower()]
        report_trends(samples, is_judged=minutes >= SHORTEST_JUDGED_MINUTES)
        faults = [*errors, *(kind for kind in done if kind.endswith("_failed"))]
        counts = done + stage.side_calls
        report("soak", {"faults": 0}, **counts, faults=len(faults), first_faults=faults[:5])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    asyncio.run(main(parser.parse_args().minutes))
    exit_by_targets()
