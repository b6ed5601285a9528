import asyncio
import threading

import pytest

from agent.shares import Party, Places, Threads, charged_to

ANN, BOB, CAT = Party("loud", "ann"), Party("loud", "bob"), Party("quiet", "cat")


def grab(places, party):
    """Take all that can be had now, and return how many that is."""
    count = 0
    while (ticket := places.ask(party)) is None:
        count += 1
    ticket.cancel()
    return count


def test_a_person_gets_a_third_a_tenant_half_and_a_newcomer_something():
    places = Places(30)
    assert grab(places, ANN) == 10
    assert grab(places, BOB) + grab(places, Party("loud")) == 5
    assert grab(places, CAT) == 5
    assert grab(places, Party("third", "dan")) == 4


def test_of_those_who_wait_tenants_take_turns_and_so_do_their_people():
    places, order = Places(1), []
    assert places.ask(ANN) is None
    for party in (ANN, ANN, ANN, BOB, BOB, CAT, CAT):
        places.ask(party).add_done_callback(lambda _, party=party: order.append(party))
    places.give_back(ANN)
    for served in range(7):
        places.give_back(order[served])
    assert order == [ANN, CAT, BOB, CAT, ANN, BOB, ANN]


def test_without_room_kept_one_may_fill_it_but_who_holds_least_is_next():
    places = Places(4, keeps_room=False)
    assert grab(places, ANN) == 4
    first, second = places.ask(ANN), places.ask(CAT)
    places.give_back(ANN)
    assert (first.done(), second.done()) == (False, True)


@pytest.mark.parametrize("is_served", [False, True])
async def test_a_cancelled_wait_loses_no_place(is_served):
    places = Places(1)
    await places.take(ANN)
    waiting = asyncio.create_task(places.take(CAT))
    await asyncio.sleep(0)
    if is_served:
        places.give_back(ANN)
    waiting.cancel()
    await asyncio.wait([waiting])
    if not is_served:
        places.give_back(ANN)
    assert grab(places, BOB) == 1


async def test_a_wait_that_runs_out_loses_no_place():
    places = Places(1)
    await places.take(ANN, patience=0)
    with pytest.raises(TimeoutError):
        await places.take(CAT, patience=0)
    places.give_back(ANN)
    assert grab(places, BOB) == 1


def test_stuck_work_leaves_threads_for_others_and_cancelled_work_never_runs():
    release = threading.Event()
    with Threads(6, "test") as threads:
        with charged_to(ANN):
            stuck = [threads.submit(release.wait) for _ in range(20)]
            dropped = threads.submit(pytest.fail)
        try:
            for party in (BOB, CAT):
                with charged_to(party):
                    assert threads.submit(str.upper, party.person).result(30).isupper()
                    assert isinstance(threads.submit(int, "x").exception(30), ValueError)
            assert dropped.cancel()
        finally:
            release.set()
        assert all(each.result(30) for each in stuck)
