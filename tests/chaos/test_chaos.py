"""A short run of the harness, and proof that it can fail. docs/internals/chaos.md has more."""

import sys

import pytest

from agent.sandbox import Sandbox
from tests.chaos.stage import Plan, run, schedule, staged
from tests.waiting import until

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="the faults need Linux's prlimit"),
    pytest.mark.timeout(600),
]

QUIET = {"send_faults": 0, "repeats": 0, "stumbles": 0}


@pytest.fixture(autouse=True)
def sandbox():
    if problem := Sandbox().problem():
        pytest.skip(problem)


async def test_every_guarantee_holds_through_every_fault(tmp_path):
    plan = Plan(messages=150, rate=10, lease=2, faults=schedule(seed=1, kills=15), seconds=500)

    verdict = await run(plan, tmp_path)

    assert verdict.broken == {}
    assert {message.chat.platform.name for message in verdict.answered} == {
        *("telegram", "slack", "whatsapp", "zoom")
    }
    assert verdict.effects
    assert verdict.apologised


async def test_the_guarantees_hold_on_a_private_redis(tmp_path):
    faults = ("kill after-tool", "Redis restarted", "disk full", "kill before-receipt")
    plan = Plan(messages=60, lease=2, private=True, faults=faults, stumbles=0, seconds=500)

    verdict = await run(plan, tmp_path)

    assert verdict.broken == {}
    assert verdict.effects


def has_seen_everything(record):
    seen = {message for answer in record.answers for message in answer.messages}
    return all(message in seen or message.abandoned for message in record.messages)


@pytest.mark.parametrize(
    ("mutation", "provocation", "caught_as"),
    [
        ("lease", {"faults": ("freeze mid-turn",), "lease": 1}, {"answered twice"}),
        ("dedupe", {"repeats": 1, "lease": 20}, {"unexplained duplicate", "answered twice"}),
        ("outbox", {"send_faults": 0.9}, {"lost"}),
    ],
    ids=["lease", "dedupe", "outbox"],
)
async def test_the_harness_catches_a_safeguard_that_is_off(
    tmp_path, mutation, provocation, caught_as
):
    options = QUIET | {"messages": 30, "rate": 20, "commands": ("serve", "worker"), "patience": 2}

    async with staged(Plan(mutation=mutation, **options | provocation), tmp_path) as stage:
        await stage.play()
        # A slow machine must not be taken for a loss, nor hide what there is to catch.
        await until(lambda: has_seen_everything(stage.record), 90)
        stage.calm()
        await until(stage.is_idle, 90)
        verdict = await stage.settle()

    assert caught_as & verdict.broken.keys(), verdict.figures()
