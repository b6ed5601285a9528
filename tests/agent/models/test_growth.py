"""A stream is counted as it grows, on every wire."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from agent.models import remote
from agent.models.base import RUNAWAY, unheard
from agent.models.metering import Metered
from agent.models.pool import Pool
from agent.outcome import Stop
from tests.agent.models.asking import ask, weather
from tests.agent.models.test_metering import Ledger
from tests.fakes.anthropic import FakeAnthropic
from tests.fakes.model import FakeModel, Reply
from tests.fakes.responses import FakeResponses
from tests.waiting import until

TEN_THOUSAND = ("la." * 333 + " ") * 40
"""Tokens."""
WIRES = {
    "chat": (FakeModel, {}),
    "litellm": (FakeModel, {"model": "hosted_vllm/fake-model"}),
    "responses": (FakeResponses, {"api": "responses"}),
    "messages": (FakeAnthropic, {}),
}


@pytest.fixture(params=WIRES)
async def wire(request, connected):
    server, settings = WIRES[request.param]
    async with server() as fake:
        yield fake, connected(fake, **settings)


@pytest.mark.parametrize(
    "reply",
    [
        Reply("a " * 999, thinking=TEN_THOUSAND, pause=0.02),
        Reply(calls=[("weather", json.dumps({"city": TEN_THOUSAND}))] * 99, pause=0.02),
    ],
    ids=["reasoning", "arguments"],
)
async def test_a_stopped_call_is_charged_for_what_nobody_saw(wire, reply):
    (fake, model), ledger, grown = wire, Ledger(), []
    if reply.thinking and isinstance(fake, FakeResponses):
        pytest.skip("OpenAI does not stream reasoning")
    fake.will(reply)

    async def stop_when_much_has_come(tokens):
        grown.append(tokens)
        if sum(grown) >= 9_000:
            call.cancel()

    request = ask(tools=[weather], on_growth=stop_when_much_has_come)
    call = asyncio.create_task(Metered(Pool([model]), ledger).complete(request, unheard))
    await asyncio.wait([call])

    assert call.cancelled()
    assert 9_000 <= sum(grown) <= ledger.settled["chat"][1].output_tokens < sum(grown) + 11_000


@pytest.fixture
def stop_after(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 100)
    monkeypatch.setattr(remote, "time", clock)

    async def stop(call, seconds):
        clock.monotonic = lambda: 100 + seconds
        call.cancel()
        await asyncio.wait([call])

    return stop


@pytest.mark.parametrize(
    ("settings", "seconds", "tokens"),
    [
        ({"reasoning": "high"}, 0.5, 1),
        ({"reasoning": "high"}, 20, 1001),
        ({"model": "openai/gpt-5"}, 20, 1001),
        ({"model": "openai/gpt-5"}, 3600, 4097),
        ({"model": "openai/gpt-4o"}, 170, 1),
        ({"reasoning": "none"}, 170, 1),
        ({}, 170, 1),
    ],
)
async def test_silence_is_charged_only_to_a_model_that_reasons(
    fake, connected, stop_after, settings, seconds, tokens
):
    ledger = Ledger()
    fake.hold()
    model = Metered(connected(fake, **settings), ledger)
    call = asyncio.create_task(model.complete(ask(), unheard))
    await until(lambda: fake.requests)

    await stop_after(call, seconds)

    assert ledger.settled["chat"][1].output_tokens == tokens


async def test_waiting_for_a_slot_is_not_reasoning(fake, connected, stop_after):
    ledger, model = Ledger(), connected(fake, reasoning="high", concurrency=1)
    fake.hold()
    first = asyncio.create_task(model.complete(ask()))
    await until(lambda: fake.requests)
    queued = asyncio.create_task(Metered(model, ledger).complete(ask(), unheard))
    await asyncio.sleep(0.05)

    await stop_after(queued, 600)
    fake.release()
    await first

    assert (ledger.settled["chat"][1].output_tokens, len(fake.requests)) == (1, 1)


async def test_a_meter_can_cut_a_stream_and_no_fallback_takes_over(wire):
    (fake, model), ledger, asked = wire, Ledger(), []
    fake.will_say(TEN_THOUSAND * 5, pause=0.002)

    async def extend(reservation, used, estimate):
        asked.append((used.output_tokens, estimate.output_tokens))
        if len(asked) == 2:
            raise Stop("blocked", "max_budget_usd", "Spent.")

    ledger.extend = extend
    with pytest.raises(Stop, match="Spent"):
        await Metered(Pool([model, model]), ledger).complete(ask(), unheard)

    assert [estimate - used for used, estimate in asked] == [4096, 4096]
    assert ledger.settled["chat"][1].output_tokens in range(asked[1][0], asked[1][0] + 1000)
    assert len(fake.requests) == 1


async def test_an_answer_that_does_not_end_is_cut_at_128_000_tokens(wire):
    fake, model = wire
    fake.will(Reply(TEN_THOUSAND * 60, calls=[("weather", {"city": "Oslo"})]))

    answer = await model.complete(ask(tools=[weather]), unheard)

    assert (answer.finish_reason, answer.tool_calls) == (RUNAWAY, ())
    assert answer.content.startswith(TEN_THOUSAND)
    assert 128_000 <= answer.usage.output_tokens < 129_000
    assert len(fake.requests) == 1


LOOP = "I will now check the order again. " * 900
PROSE = " ".join(f"Step {n} is done." for n in range(2000))


@pytest.mark.parametrize(
    ("reply", "ending"),
    [
        (Reply(LOOP, cut=True), RUNAWAY),
        (Reply(calls=[("weather", '{"city": "' + LOOP)], cut=True), RUNAWAY),
        (Reply(LOOP, break_after=5000), RUNAWAY),
        (Reply("Hm.", cut=True, usage=(9, 128_000, 0)), RUNAWAY),
        (Reply(PROSE, cut=True), "length"),
        (Reply(LOOP[:9000], cut=True), "length"),
        (Reply(LOOP), "stop"),
    ],
    ids=["text", "arguments", "broken", "unseen", "prose", "short", "finished"],
)
async def test_a_loop_is_told_from_a_long_answer_whoever_cuts_it(wire, reply, ending):
    fake, model = wire
    fake.will(reply)

    answer = await model.complete(ask(tools=[weather]), unheard)

    assert (answer.finish_reason, answer.tool_calls, len(fake.requests)) == (ending, (), 1)
