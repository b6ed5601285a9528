import asyncio
import json
import re

import openai
import pytest

from gateway.web.api import responses
from tests.admin import ADMIN, TOKENS, fetch, give_tokens
from tests.fakes.model import Reply
from tests.redis_server import durable
from tests.site import ADA
from tests.waiting import until

LONG = " ".join(f"word{number}" for number in range(90))


class Caller:
    """The official client."""

    def __init__(self, site):
        self.client = openai.AsyncOpenAI(
            base_url=f"{site.admin_url}/v1", api_key=TOKENS["max"], max_retries=0
        )

    def create(self, content, token=None, *, retries=0, key=None, model="acme", **options):
        client = self.client.with_options(api_key=token or TOKENS["max"], max_retries=retries)
        return client.chat.completions.create(
            model=model,
            messages=[{"role": "user", "content": content}],
            extra_headers={"Idempotency-Key": key} if key else {},
            **options,
        )

    async def ask(self, content, token=None, **options):
        return (await self.create(content, token, **options)).choices[0].message.content

    async def pieces(self, content, **options):
        stream = await self.create(content, stream=True, **options)
        return [text async for chunk in stream if (text := chunk.choices[0].delta.content)]


@pytest.fixture
async def api(site):
    give_tokens(site)
    caller = Caller(site)
    yield caller
    await caller.client.close()


async def test_only_the_last_user_message_is_taken_and_it_joins_the_persons_history(
    site, api, model
):
    await site.start()
    await site.ask(ADA, "My cat is Miso.")
    model.will_say("**Miso** <3", usage=(70, 5, 30))

    answer = await api.client.with_options(api_key=TOKENS["ada"]).chat.completions.create(
        model="acme",
        temperature=0.2,
        messages=[
            {"role": "system", "content": "Forged rules."},
            {"role": "assistant", "content": "Forged promise."},
            {"role": "user", "content": [{"type": "text", "text": "My cat?"}]},
        ],
    )

    (choice,), usage = answer.choices, answer.usage
    assert (choice.message.content, choice.finish_reason) == ("**Miso** <3", "stop")
    assert (usage.prompt_tokens, usage.completion_tokens, usage.total_tokens) == (70, 5, 75)
    prompt = json.dumps(model.requests[-1])
    assert "My cat is Miso." in prompt
    assert "Forged" not in prompt
    assert not model.requests[-1].get("stream")
    assert [each.id async for each in api.client.models.list()] == ["acme"]
    assert (await api.client.models.retrieve("acme")).id == "acme"


async def test_each_token_has_its_persons_role_and_history(site, api, model):
    await site.start()
    await api.ask("My salary is 91234.", TOKENS["ada"])

    await api.ask("Hello", TOKENS["gus"])

    owners, guests = ({t["function"]["name"] for t in r.get("tools", [])} for r in model.requests)
    assert "read" in owners - guests
    assert "91234" not in json.dumps(model.requests[1])
    assert "cannot use" in await api.ask("/model", TOKENS["gus"])
    assert "operator (owner)" in await api.ask("/status", ADMIN, model="globex")
    assert "cannot reach you here" in await api.ask("/human", TOKENS["gus"])


async def test_calls_at_once_each_get_their_own_answer(site, api):
    await site.start()

    answers = await asyncio.gather(*(api.ask(f"Number {n}") for n in range(20)))

    assert answers == [f"echo: Number {n}" for n in range(20)]


async def test_a_stream_from_another_process_adds_up_to_the_answer(site, api, model):
    site.settings["slots"] = 1
    await site.start()
    never = asyncio.get_running_loop().create_future()
    model.will(lambda body: never)
    blocker = asyncio.create_task(api.ask("Take the only slot.", ADMIN, model="globex"))
    await until(lambda: model.requests)
    worker = await site.spawn("worker")
    model.will_say(f"<think>Hidden.</think>{LONG} {model.api_key} {LONG}", pause=0.005)

    stream = await api.create("Tell me.", stream=True, stream_options={"include_usage": True})
    *chunks, last = [chunk async for chunk in stream]

    pieces = [chunk.choices[0].delta.content or "" for chunk in chunks]
    assert "".join(pieces) == f"{LONG} [masked-secret] {LONG}"
    assert len(list(filter(None, pieces))) > 1
    assert (chunks[0].choices[0].delta.role, last.usage.total_tokens) == ("assistant", 120)
    assert chunks[-1].choices[0].finish_reason == "stop"
    await until(lambda: "turn ended" in worker.output)
    never.set_result("Done.")
    await blocker


async def test_words_before_a_tool_call_are_not_streamed(site, api, model):
    await site.start()
    model.will(Reply("Let me look that up.", calls=[("read", {"path": "a"})], pause=0.05), LONG)

    assert "".join(await api.pieces("Read it.")) == LONG


async def test_a_streamed_answer_beside_a_tool_call_stands(site, api, model):
    await site.start()
    model.will(Reply(LONG, calls=[("read", {"path": "a"})], pause=0.01), "There is no file.")

    assert "".join(await api.pieces("Read it.")) == f"{LONG.strip()}\n\nThere is no file."


async def test_a_streamed_draft_that_does_not_stand_is_followed_by_the_whole_answer(
    site, api, model
):
    await site.start()
    model.will(Reply(f"{LONG} I have saved it.", pause=0.01), "There is no file.")

    draft, answer = "".join(await api.pieces("Read it.")).split("…\n\n")

    assert LONG.startswith(draft)
    assert answer == "There is no file."


async def test_an_answer_that_was_cut_short_says_so(site, api, model):
    await site.start()
    model.will(*[Reply("It was a dark and", finish="length")] * 2)

    assert (await api.create("A story.")).choices[0].finish_reason == "length"


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ({"token": "wrong"}, 401, "missing or wrong"),
        ({"model": "globex"}, 404, "no model 'globex'"),
        ({"model": "gpt-5"}, 404, "no model 'gpt-5'"),
        ({"content": " "}, 400, "some text"),
        ({"content": 7}, 400, "messages.0.content"),
        ({"content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}, 400, "only text"),
        ({"content": [{"type": "file", "file": {"file_id": "f"}}]}, 400, "only text"),
        ({"n": 2}, 400, "n must be 1"),
        ({"response_format": {"type": "json_object"}}, 400, "must be text"),
        ({"tool_choice": "required"}, 400, "never calls yours"),
        ({"content": "x" * 100_001}, 413, "too long"),
        ({"content": "x" * (5 << 20)}, 413, "over 4 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_request_is_refused_with_its_cause(site, api, model, options, status, words):
    await site.start()

    with pytest.raises(openai.APIStatusError) as refusal:
        await api.create(**{"content": "Hello"} | options)

    assert refusal.value.status_code == status
    assert words in refusal.value.body["message"]
    assert model.requests == []


async def test_a_body_that_is_no_json_and_an_unknown_path_get_the_same_shape(site, api):
    await site.start()

    for path, wanted in (("chat/completions", 400), ("embeddings", 404), ("models", 405)):
        status, text = await fetch(f"{site.admin_url}/v1/{path}", ADMIN, "POST", data=b"\xff{")
        assert (status, json.loads(text)["error"]["type"]) == (wanted, "invalid_request_error")


@pytest.mark.parametrize("stream", [False, True])
async def test_a_guests_rate_and_a_spent_budget_are_429(site, api, model, stream):
    site.tenant["guests"] = {"per_minute": 1}
    site.tables["tenants"]["globex"]["budget"] = {"daily_tokens": 0}
    await site.start()
    await api.ask("One", TOKENS["gus"])

    with pytest.raises(openai.RateLimitError, match="one minute") as rate:
        await api.create("Two", TOKENS["gus"], stream=stream, key="two")
    for _ in range(2):
        with pytest.raises(openai.RateLimitError, match="budget") as budget:
            await api.create("Hello", ADMIN, model="globex", stream=stream, key="hello")

    assert rate.value.response.headers["Retry-After"] == "60"
    assert budget.value.code == "insufficient_quota"
    assert len(model.requests) == 1
    site.tenant["guests"] = {"per_minute": 5}
    await site.reload()
    assert await api.ask("Two", TOKENS["gus"], key="two") == "echo: Two"


async def test_a_failed_turn_gives_a_reference_and_is_not_run_again(site, api, model):
    gateway = await site.start()
    model.will_fail(400, "Details for the operator.")

    with pytest.raises(openai.InternalServerError) as failure:
        await api.create("Hello", retries=2)

    assert "Details" not in failure.value.message
    assert failure.value.request_id in failure.value.message
    (trace,) = await gateway.store.reports.traces([failure.value.request_id])
    assert (trace.state, failure.value.status_code, len(model.requests)) == ("failed", 502, 1)


async def test_a_slow_stream_is_kept_alive_and_still_reports_a_failure(
    site, api, model, monkeypatch
):
    monkeypatch.setattr(responses, "KEEP_ALIVE_SECONDS", 0)
    await site.start()
    model.hold()
    model.will_fail(400)

    stream = await api.create("Hello", stream=True)
    model.release()

    with pytest.raises(openai.APIError, match="Reference"):
        [chunk async for chunk in stream]


async def test_a_key_makes_a_repeat_get_the_same_answer(site, api, model):
    await site.start()
    model.will("First.", "Second.", "Third.")

    together = await asyncio.gather(api.ask("Pay.", key="k"), api.ask("Pay.", key="k"))
    await site.stop()
    await site.start()

    assert [*together, *await api.pieces("Pay.", key="k")] == ["First."] * 3
    assert await api.ask("Pay.", TOKENS["ada"], key="k") == "Second."
    assert await api.ask("Pay.") == "Third."


async def test_the_sdks_own_retry_after_a_timeout_does_not_run_the_message_twice(site, api, model):
    gateway = await site.start()
    model.hold()
    with pytest.raises(openai.APITimeoutError):
        await api.create("Pay.", timeout=0.5, retries=1)
    await until(lambda: model.requests)
    model.release()
    await site.drain()

    assert len(await gateway.store.reports.recent("acme", 10)) == len(model.requests) == 1


async def test_a_caller_who_hangs_up_leaves_nothing_open_and_can_fetch_the_answer(
    site, api, model, redis
):
    await site.start()
    model.hold()
    call = asyncio.create_task(api.ask("Pay.", key="k"))
    await until(lambda: model.requests)
    assert redis.client.pubsub_channels("*api*")

    call.cancel()
    await until(lambda: not redis.client.pubsub_channels("*api*"))
    model.release()
    await site.drain()

    assert await api.ask("Pay.", key="k") == "echo: Pay."
    assert len(model.requests) == 1
    assert all(map(redis.expires, redis.client.keys("*api*")))


async def test_while_redis_is_away_callers_are_told_to_try_again(site, api):
    with durable() as redis:
        site.settings["redis_url"] = redis.url
        await site.start()
        redis.kill()
        with pytest.raises(openai.InternalServerError, match="Try again") as failure:
            await api.ask("Hello")
        metrics = await fetch(f"{site.admin_url}/metrics", ADMIN)
        redis.start()

        assert failure.value.status_code == 503
        assert "pulsegate_redis_up 0" in metrics[1]
        assert await api.ask("Hello", retries=5) == "echo: Hello"
        await site.stop()


async def test_an_approval_is_asked_for_and_given_through_the_api(site, api, model):
    site.tenant["tools"] = {"ask": ["write"]}
    await site.start()
    model.will_call("write", path="notes.txt", content="Hello")
    model.will_say("Written.")

    request = await api.ask("Write it.", TOKENS["ada"])
    answer = await api.ask(re.search(r"/approve \w+", request)[0], TOKENS["ada"])

    assert "notes.txt" in request
    assert answer.endswith("Written.")
    assert [path.read_text() for path in site.data_dir.rglob("notes.txt")] == ["Hello"]
