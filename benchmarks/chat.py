"""A whole turn through a real daemon: on each channel, at each size, and of each kind.

The model answers at once, so a wait is the daemon's own and its fakes'. CPU is the daemon's alone.
"""

import asyncio
import itertools

from benchmarks.stage import prose, spread, staged
from benchmarks.timing import BRIEF_MS, INSTANT_MS, exit_by_targets, report
from tests.agent.mcp.test_tools import tiny
from tests.fakes.host import all_fakes
from tests.fakes.telegram import FakeTelegram
from tests.gateway.features.tools.obedient import bash, do
from tests.site import ADA

# Words in the message, words in the reply, turns, and the target for the wait.
SIZES = {
    "usual": (12, 60, 100, INSTANT_MS),
    "ten_times": (120, 600, 30, INSTANT_MS),
    "large_reply": (12, 5000, 5, BRIEF_MS),  # Much longer, and it would go as a file.
}
TURNS_A_CHAT = 10
ROUNDS = 5
LAST_WRITES_SECONDS = 0.2


async def timed(stage, turn, count):
    """Return the waits, and the CPU for all of them."""
    before = stage.cpu_ms()
    waits = [await turn() for _ in range(count)]
    await asyncio.sleep(LAST_WRITES_SECONDS)
    return waits, stage.cpu_ms() - before


async def channels():
    """Every built-in channel, through its stand-in."""
    async with staged(*(fake() for fake in all_fakes()), members=100) as stage:
        await stage.start()
        [telegram] = [each for each in stage.platforms if each.name == "telegram"]
        numbers = {platform: itertools.count() for platform in stage.platforms}

        def turn(platform, words):
            person = 2 + next(numbers[platform]) // TURNS_A_CHAT
            return stage.ask(platform, person, prose(words))

        for platform in stage.platforms:
            await timed(stage, lambda p=platform: turn(p, 12), TURNS_A_CHAT)
        for size, (words, stage.reply_words, turns, most_ms) in SIZES.items():
            waits, cpu = {p: [] for p in stage.platforms}, dict.fromkeys(stage.platforms, 0)
            # In rounds, so that a change in the machine's load falls on all channels alike.
            for _, platform in itertools.product(range(ROUNDS), stage.platforms):
                took = await timed(stage, lambda p=platform, w=words: turn(p, w), turns // ROUNDS)
                waits[platform] += took[0]
                cpu[platform] += took[1]
            for platform in stage.platforms:
                report(
                    "chat_turn",
                    {"cpu_against_telegram": 2, "p50_ms": most_ms},
                    channel=platform.name,
                    size=size,
                    **spread(waits[platform]),
                    daemon_cpu_ms=cpu[platform] / turns,
                    cpu_against_telegram=cpu[platform] / cpu[telegram],
                )


async def kinds():
    async with staged(FakeTelegram()) as stage:
        (telegram,), numbers = stage.platforms, itertools.count()
        ada = telegram.user(ADA)
        tools = {"auto": ["mcp_docs_*"], "ask": ["edit"]}
        stage.site.tenant |= {"mcp": {"docs": tiny()}, "tools": tools}
        await stage.start()
        await stage.ask(telegram, ADA, "Hello")

        def asking(text, words):
            return lambda: stage.wait(telegram, ADA, words, telegram.say(ada, text))

        async def approval():
            edit = do("edit", path="note", old_text="note", new_text=f"note {next(numbers)}")
            asked = await asking(edit, "Approval needed")()
            return asked + await stage.wait(
                telegram, ADA, "+A note", telegram.press(ada, "Approve")
            )

        for kind, turn in {
            "command": asking("/help", "/new"),
            "write": asking(do("write", path="note", content="A note"), "Wrote"),
            "read": asking(do("read", path="note"), "A note"),
            "bash": asking(bash("echo $((6 * 7))"), "42"),
            "mcp": asking(do("mcp_docs_life"), "life "),
            "memory_save": asking(do("memory_save", content="She likes green tea."), "Saved"),
            "memory_recall": asking(do("memory_recall", query="tea"), "green tea"),
            "reminder": asking(do("schedule", text="Stretch", delay="1d"), "has been sent"),
            "sub_agent": asking(do("task", agent_name="assistant", prompt="Add up."), "result"),
            "approval": approval,
            "background_task": asking(do("task_start", prompt="Add up."), "is done"),
        }.items():
            await asking("/new", "")()
            first = await turn()
            waits, cpu = await timed(stage, turn, TURNS_A_CHAT)
            figures = spread(waits) | {"daemon_cpu_ms": cpu / len(waits)}
            report(
                "chat_kind",
                {"p50_ms": INSTANT_MS, "first_ms": BRIEF_MS},
                kind=kind,
                first_ms=first,
                **figures,
            )


async def main():
    await channels()
    await kinds()


if __name__ == "__main__":
    asyncio.run(main())
    exit_by_targets()
