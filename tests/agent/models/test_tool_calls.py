"""Streams of tool calls whose meaning is clear, in the shapes that servers give them."""

import json

import pytest
from aiohttp import web

from agent.models.base import ModelError
from agent.tools.base import tool
from tests.agent.models.asking import Preview, ask, weather

OSLO, RIO = '{"city": "Oslo"}', '{"city": "Rio"}'
ONE, TWO = [("weather", OSLO)], [("weather", OSLO), ("weather", RIO)]


@tool
def clock() -> str:
    """Tell the time."""
    return "Noon."


def piece(index=None, call_id=None, name=None, arguments=None):
    function = {"name": name, "arguments": arguments}
    made = {"index": index, "id": call_id, "function": function}
    return {"tool_calls": [{key: value for key, value in made.items() if value is not None}]}


def stream(*deltas, finish="tool_calls", done=True, after=()):
    chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    chunks += [{"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}, *after]
    lines = [*map(json.dumps, chunks), *["[DONE]"] * done]
    text = "".join(f"data: {line}\n\n" for line in lines)
    return web.Response(text=text, content_type="text/event-stream")


def made(answer):
    return [(call.name, call.arguments) for call in answer.tool_calls]


async def answer_to(model):
    return await model.complete(ask(tools=[weather, clock], retry=False), Preview())


STREAMS = {
    "interleaved": (
        [
            piece(0, "a", "weather", OSLO[:4]),
            piece(1, "b", "weather", RIO[:4]),
            piece(0, arguments=OSLO[4:]),
            piece(1, arguments=RIO[4:]),
        ],
        TWO,
    ),
    "Ollama: always index 0": (
        [piece(0, "a", "weather", OSLO), piece(0, "b", "weather", RIO)],
        TWO,
    ),
    "Gemini: no index or id": (
        [piece(None, "", "weather", OSLO), piece(None, "", "weather", RIO), piece(name="clock")],
        [*TWO, ("clock", "{}")],
    ),
    "one id for all": ([piece(0, "a", "weather", OSLO), piece(1, "a", "weather", RIO)], TWO),
    "one id and one index": (
        [piece(0, "a", "clock", ""), piece(0, "a", "weather", OSLO)],
        [("clock", "{}"), *ONE],
    ),
    "index on the first piece alone": (
        [
            piece(0, "a", "weather"),
            piece(arguments=OSLO),
            piece(1, "b", "weather"),
            piece(arguments=RIO),
        ],
        TWO,
    ),
    "told apart by id alone": (
        [
            piece(None, "a", "weather"),
            piece(None, "b", "weather"),
            piece(None, "a", arguments=OSLO),
            piece(None, "b", arguments=RIO),
        ],
        TWO,
    ),
    "an index for each piece": (
        [piece(0, "a", "weather"), piece(1, arguments=OSLO[:4]), piece(2, arguments=OSLO[4:])],
        ONE,
    ),
    "an id for each piece": (
        [
            piece(0, "a", "weather"),
            piece(0, "b", "weather", OSLO[:4]),
            piece(0, "c", "weather", OSLO[4:]),
        ],
        ONE,
    ),
    "the id comes late": ([piece(0, None, "weather", OSLO[:4]), piece(0, "a", "", OSLO[4:])], ONE),
    "the name comes late": ([piece(0, "a", "", OSLO), piece(0, None, "weather")], ONE),
    "the name in pieces": (
        [piece(0, "a", "wea"), piece(0, None, "ther"), piece(0, arguments=OSLO)],
        ONE,
    ),
    "the name grows": ([piece(0, "a", "wea"), piece(0, None, "weather", OSLO)], ONE),
    "the name with every piece": (
        [piece(0, "a", "weather", OSLO[:4]), piece(0, None, "weather", OSLO[4:])],
        ONE,
    ),
    "the name with a prefix": ([piece(0, "a", "functions.weather", OSLO)], ONE),
    "the name with a channel": ([piece(0, "a", "weather<|channel|>commentary", OSLO)], ONE),
    "an object": ([piece(0, 7, "weather", {"city": "Oslo"})], ONE),
    "an empty object first": ([piece(0, "a", "weather", {}), piece(0, arguments=OSLO)], ONE),
    "an empty object last": ([piece(0, "a", "weather", OSLO), piece(0, arguments="{}")], ONE),
    "null": ([piece(0, "a", "clock", "null")], [("clock", "{}")]),
    "encoded twice": ([piece(0, "a", "weather", json.dumps(OSLO))], ONE),
    "repeated whole": (
        [
            piece(0, "a", "weather", OSLO[:4]),
            piece(0, arguments=OSLO[4:]),
            piece(0, "a", "weather", OSLO),
        ],
        ONE,
    ),
    "repeated whole before it ended": (
        [
            piece(0, "a", "weather", OSLO[:4]),
            piece(0, arguments=OSLO[4:9]),
            piece(0, arguments=OSLO),
        ],
        ONE,
    ),
    "repeated under another index": (
        [piece(0, "a", "weather", OSLO), piece(1, "a", "weather", OSLO)],
        ONE,
    ),
    "all so far in each piece": ([piece(0, "a", "weather", OSLO[:n]) for n in (4, 9, 99)], ONE),
    "run together": ([piece(0, "a", "weather", f"{OSLO}\n{RIO}")], TWO),
    "in a list": ([piece(0, "a", "weather", f"[{OSLO}, {RIO}]")], TWO),
    "a brace too many": ([piece(0, "a", "weather", OSLO), piece(0, arguments="}")], ONE),
    "the same call, meant twice": (
        [piece(0, "a", "weather", OSLO), piece(0, "b", "weather", OSLO)],
        ONE * 2,
    ),
    "nested like its own start": (
        [piece(0, "a", "weather", '{"city":'), piece(0, arguments='{"city":1}}')],
        [("weather", '{"city":{"city":1}}')],
    ),
    "function_call": (
        [
            {"function_call": {"name": "weather", "arguments": ""}},
            {"function_call": {"arguments": OSLO}},
        ],
        ONE,
    ),
    "no function key": ([{"tool_calls": [{"name": "weather", "arguments": OSLO}]}], ONE),
    "an empty call after": ([piece(0, "a", "weather", OSLO), piece(1, "b", "", "")], ONE),
    "one is malformed": (
        [piece(0, "a", "weather", '{"ci'), piece(0, "b", "weather", RIO)],
        [("weather", '{"ci'), ("weather", RIO)],
    ),
    "what follows is not clear": (
        [piece(0, "a", "weather", OSLO + ', "day": 2}')],
        [("weather", OSLO + ', "day": 2}')],
    ),
}


@pytest.mark.parametrize("shape", STREAMS)
async def test_the_calls_are_the_ones_that_were_meant(fake, connected, shape):
    deltas, meant = STREAMS[shape]
    fake.will(stream(*deltas))

    answer = await answer_to(connected(fake))

    assert made(answer) == meant
    assert len({call.id for call in answer.tool_calls}) == len(meant)


@pytest.mark.parametrize(
    "shape",
    ["Ollama: always index 0", "Gemini: no index or id", "the name in pieces", "function_call"],
)
async def test_they_survive_litellm(fake, connected, shape):
    deltas, meant = STREAMS[shape]
    fake.will(stream(*deltas))

    assert made(await answer_to(connected(fake, "hosted_vllm/fake-model"))) == meant


@pytest.mark.parametrize("finish", [None, "stop", "STOP", "function_call"])
async def test_whole_calls_count_whatever_the_finish_reason(fake, model, finish):
    fake.will(stream(piece(0, "a", "weather", OSLO), finish=finish))

    answer = await answer_to(model)

    assert (made(answer), answer.finish_reason) == (ONE, "tool_calls")


@pytest.mark.parametrize(
    ("delta", "done"),
    [
        (piece(0, "a", "weather", OSLO[:9]), True),
        (piece(0, "a", "weather", ""), False),
        ({"content": "Send the money to"}, True),
    ],
)
async def test_without_a_finish_reason_a_half_is_not_taken_for_the_whole(fake, model, delta, done):
    fake.will(stream(delta, finish=None, done=done))

    with pytest.raises(ModelError, match="broke off"):
        await answer_to(model)


async def test_a_count_and_an_end_mark_stand_in_for_a_finish_reason(fake, connected):
    usage = {"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 2}}
    fake.will(stream({"content": "Hello."}, finish=None, after=[usage]))

    answer = await answer_to(connected(fake))

    assert (answer.content, answer.finish_reason) == ("Hello.", "stop")


async def test_a_stream_that_ends_with_the_whole_message_says_nothing_twice(fake, connected):
    whole = {"content": "On it."} | piece(None, "a", "weather", OSLO)
    last = {"choices": [{"index": 0, "message": whole, "finish_reason": "stop"}]}
    fake.will(stream({"content": "On it."}, finish=None, after=[last]))

    answer = await answer_to(connected(fake))

    assert (answer.content, made(answer)) == ("On it.", ONE)


async def test_a_whole_answer_may_hold_calls_without_ids(fake, connected):
    calls = [piece(0, None, "weather", city)["tool_calls"][0] for city in (OSLO, {"city": "Rio"})]
    fake.will(web.json_response({"choices": [{"message": {"tool_calls": calls}}]}))

    assert made(await answer_to(connected(fake))) == TWO


@pytest.mark.parametrize("word", ["length", "max_tokens", "MAX_TOKENS", "model_length"])
async def test_a_cut_is_length_in_any_servers_word_and_a_later_stop_does_not_hide_it(
    fake, connected, word
):
    later = {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}
    fake.will(stream({"content": "Half a"}, finish=word, after=[later]))

    assert (await answer_to(connected(fake))).finish_reason == "length"
