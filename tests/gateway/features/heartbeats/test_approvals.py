import itertools

import pytest

from tests.fakes.model import call
from tests.site import ADA
from tests.waiting import until

HOUR = 3600


@pytest.fixture(autouse=True)
def wants_to_write(site, watch, model):
    """A model whose call differs at each tick."""
    drafts = itertools.count()

    def answer(body):
        if results := [m["content"] for m in body["messages"] if m["role"] == "tool"]:
            return "Written." if "Wrote" in results[-1] else "The note needs writing."
        return call("write", path="note", content=f"Draft {next(drafts)}")

    site.tenant["tools"] = {"ask": ["write"]}
    model.answer_with(answer)


def requests(watch):
    return sum("Approval needed" in text for text in watch.heard())


@pytest.mark.parametrize("denies", [False, True])
async def test_an_owner_who_does_not_approve_is_not_asked_at_every_tick(site, watch, denies):
    await site.start()
    await watch.next_tick()
    if denies:
        await site.ask(ADA, "/deny")
        await site.drain()

    for _ in range(3):
        await watch.next_tick(late=HOUR)
    assert requests(watch) == 1
    assert watch.heard().count("The note needs writing.") == 1
    assert len(watch.heard()) == 3

    await watch.next_tick(late=24 * HOUR)
    assert requests(watch) == 2


async def test_an_owner_who_approves_is_asked_for_the_next_call(site, watch):
    await site.start()
    await watch.wake()
    await site.ask(ADA, "/approve")
    await until(lambda: "Written." in watch.heard()[-1])
    await site.drain()

    await watch.wake()

    assert requests(watch) == 2


async def test_a_tick_that_waits_for_an_owner_is_not_quiet_and_hides_no_failed_check(site, watch):
    watch.settings.update(check="echo db1 is down; exit 1", check_on_host=True, show_ok=True)
    await site.start()

    assert (await watch.wake()).kind == "alert"

    assert (requests(watch), watch.heard()[1:]) == (1, ["db1 is down"])
    assert (await watch.view()).suppressions == []
