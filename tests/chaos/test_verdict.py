"""Each check fires on a run that is made up to break it, and each excuse is narrow."""

from types import SimpleNamespace

import pytest
import redis.asyncio

from tests.chaos.record import Answer, Blow, Chat, Message, Record, Send
from tests.chaos.verdict import Verdict
from tests.fakes.platform import Sent
from tests.fakes.telegram import FakeTelegram
from tests.redis_server import RedisServer

SENDER, OTHER = 100, 200
"""Process ids."""


def judge(folder, *shown, blows=(), every=10, drops_repeats=False):
    """Ada wrote m0 and then m1, and a0 and a1 answer them. Things are shown at even steps."""
    platform, record = FakeTelegram(), Record(blows=list(blows))
    platform.drops_repeats = drops_repeats
    chats = [Chat("acme", platform, name, name) for name in ("ada", "bob")]
    for n in range(2):
        record.messages.append(Message(n, chats[0], "plain", offered=n, confirmed=n))
        record.answers.append(Answer(n, [record.messages[n]], paragraphs=1))
    for place, line in enumerate(shown, 1):
        chat, _, text = line.rpartition("> ")
        platform.sent.append(sent := Sent(str(place), chat or "ada", text))
        sent.write = Send(every * place, SENDER, confirmed=True)
    return Verdict(SimpleNamespace(record=record, folder=folder, chats=chats, platforms=[platform]))


@pytest.mark.parametrize(
    ("shown", "broken"),
    [
        (["a0p0", "a1p0"], set()),
        (["a1p0"], {"lost"}),
        (["a1p0", "a0p0"], {"out of order"}),
        (["a0p0", "bob> a1p0"], {"misrouted", "lost"}),
        (["a0p0", "a0p0", "a1p0"], {"unexplained duplicate"}),
        (["a0p0", "Sorry. Reference: 1"], {"unexplained apology"}),
        (["a1p0", "Sorry. Reference: 1"], {"unexplained apology", "lost"}),
        (["a0p0", "Let me", "a1p0"], {"stray"}),
    ],
)
def test_what_people_see_is_judged(tmp_path, shown, broken):
    assert judge(tmp_path, *shown).broken.keys() == broken


@pytest.mark.parametrize(
    ("shown", "blow", "is_excused"),
    [
        (["a0p0", "a0p0", "a1p0"], Blow("kill", 10.2, 10.3, SENDER), True),
        (["a0p0", "a0p0", "a1p0"], Blow("kill", 10.2, 10.3, OTHER), False),
        (["a0p0", "a0p0", "a1p0"], Blow("kill", 13, 13.1, SENDER), False),
        (["a0p0", "a0p0", "a1p0"], Blow("full Redis", 9, 15), False),
        (["a0p0", "a0p0", "a0p0", "a1p0"], Blow("kill", 10.2, 10.3, SENDER), False),
        (["a0p0", "a1p0", "a0p0"], Blow("kill", 10.2, 10.3, SENDER), False),
    ],
)
def test_a_fault_excuses_only_the_send_that_it_hit(tmp_path, shown, blow, is_excused):
    assert (judge(tmp_path, *shown, blows=[blow]).broken == {}) == is_excused


def test_an_answer_that_waited_out_a_jump_of_the_clock_is_judged(tmp_path):
    assert judge(tmp_path, "a0p0", "a1p0", every=115).broken.keys() == {"put off"}


async def test_what_is_left_on_disk_and_in_redis_is_judged(tmp_path):
    verdict = judge(tmp_path, "a0p0", "a1p0")
    verdict.record.ran.update({0, 1})
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "effects").write_text("m0\nm0\n")

    with RedisServer() as server:
        server.client.sadd("pg:active:acme", "acme/person:ada")
        async with redis.asyncio.from_url(server.url, decode_responses=True) as client:
            await verdict.inspect(client)

    assert verdict.broken.keys() == {"effect repeated", "effect lost", "left over", "miscounted"}


def test_no_duplicate_has_an_excuse_where_the_platform_drops_repeats(tmp_path):
    shown, blows = ("a0p0", "a0p0", "a1p0"), [Blow("kill", 10, 10, SENDER)]

    assert judge(tmp_path, *shown, blows=blows).broken == {}
    strict = judge(tmp_path, *shown, blows=blows, drops_repeats=True)
    assert strict.broken.keys() == {"unexplained duplicate"}
