"""What the doctor finds out about models. tests/gateway/test_llama.py has a real server."""

import json
import sys

import pytest

from tests.agent.mcp.test_tools import tiny
from tests.fakes.model import Failure, FakeModel, Reply, last_user_text
from tests.gateway.features.tools.obedient import install
from tests.site import ADA


def server(window=None, *, has_tools=True, calls=True, counts=True):
    """Like Ollama, it keeps the end of a prompt that is too long, and counts what it kept."""

    def answer(body):
        tools = body.get("tools", []) if has_tools else []
        prompt = json.dumps([tools, body["messages"]])[-4 * window if window else 0 :]
        usage = (len(prompt) // 4, 9, 0) if counts else None
        if not (tools and calls):
            return Reply("I would rather not.", usage=usage)
        word = "tangerine" if "tangerine" in prompt else "what?"
        return Reply(calls=[("memory_recall", {"query": word})], usage=usage)

    return answer


@pytest.fixture(autouse=True)
def sound_server(model):
    model.answer_with(server())


async def test_the_request_is_an_owners_and_its_call_is_not_run(site, model, doctor):
    install(site.data_dir / "tenants/acme/skills", "deploy", {})
    site.tenant |= {"mcp": {"docs": tiny("find")}, "sandbox": "none", "instructions": "Be kind."}
    site.tenant["tools"] = {"off": ["edit"]}

    said = await doctor()
    tried, longer = model.requests
    model.will_say("Hello.")
    await site.start()
    await site.ask(ADA, "Hello")

    real = model.requests[2]
    assert (tried["tools"], tried["messages"][0]) == (real["tools"], real["messages"][0])
    assert tried.keys() - real.keys() == {"max_tokens"}
    assert {"mcp_docs_find", "resolve-skill"} < {t["function"]["name"] for t in tried["tools"]}
    assert len(last_user_text(longer).split()) > 24_000
    assert said["model default"].startswith("ok: openai/fake-model answers an owner's request")
    assert said["mcp of acme"].startswith("ok: each server lists its tools: docs")


async def test_nothing_is_indexed_or_stored(site, model, doctor, redis):
    (knowledge := site.data_dir / "tenants/acme/faq").mkdir(parents=True)
    (knowledge / "hours.md").write_text("We open at nine.")
    site.tables["models"]["vectors"] = model.settings()
    site.tenant |= {"knowledge": {"path": "faq"}, "memory": {"embedder": "vectors"}}

    said = await doctor()

    assert said["model vectors"].startswith("ok")
    assert model.embedded == [["OK"]]
    assert redis.client.keys("*acme*") == []


async def test_a_server_that_takes_no_tools_fails_though_it_chats(site, model, doctor):
    refusal = Failure(400, "registry.ollama.ai/library/llama3 does not support tools")
    model.answer_with(lambda body: refusal if "tools" in body else "OK")

    assert (await doctor())["model default"].startswith("failed: openai/fake-model: Error code")


@pytest.mark.parametrize(
    ("behaviour", "finding"),
    [
        (server(has_tools=False), "failed: The server drops the tools"),
        (server(calls=False), "warning: openai/fake-model answers, but made no tool call"),
        (server(has_tools=False, counts=False), "warning: openai/fake-model answers, but made no"),
        (server(1024), "failed: The server cuts the prompt in silence"),
        (server(4096), "it read 4,096. Give the server a longer context"),
        (server(8192), "it read 8,192"),
        (server(16_384), "it read 16,384"),
        (server(24_576), "it read 24,576"),
        (server(4096, counts=False), "did not see the start of a message of 24,000 tokens"),
    ],
)
async def test_what_a_server_hides_is_noticed(site, model, doctor, behaviour, finding):
    model.answer_with(behaviour)

    assert finding in (await doctor())["model default"]


@pytest.mark.parametrize(("window", "is_cut"), [(8192, False), (4096, True)])
async def test_a_stated_window_is_what_the_server_is_held_to(site, model, doctor, window, is_cut):
    site.tables["models"]["default"]["context_window"] = 8192
    model.answer_with(server(window))

    said = (await doctor())["model default"]

    assert said.startswith("ok")
    assert ("cuts the prompt" in said) == is_cut


async def test_each_fallback_and_each_toolset_is_tried_once(site, model, doctor):
    for name in ("globex", "initech-and-sons"):
        site.tables["tenants"][name] = {"tools": {"off": ["web_fetch"]}, "instructions": name}
    async with FakeModel() as backup:
        backup.answer_with(server(has_tools=False))
        site.tables["models"]["backup"] = backup.settings()
        site.tables["models"]["default"]["fallbacks"] = ["backup"]

        said = await doctor()

    assert said["model default"].count("ok: ") == 1
    assert "drops the tools" in said["model backup"]
    short = [body for body in model.requests if len(last_user_text(body)) < 1000]
    assert [body["messages"][0]["content"].split()[0] for body in short[1:]] == ["initech-and-sons"]
    assert len(model.requests) == len(short) + 1


async def test_a_broken_mcp_server_and_a_refused_tool_are_named(site, model, doctor):
    broken = {"command": sys.executable, "args": ["-c", "exit('no database at /srv')"]}
    site.tenant |= {"mcp": {"docs": tiny("good", "bad"), "orders": broken}, "sandbox": "none"}
    refusal = Failure(400, "Invalid schema for function 'mcp_docs_bad': no.")
    model.answer_with(lambda body: refusal if "mcp_docs_bad" in str(body) else server()(body))

    said = await doctor()

    assert said["mcp of acme"].startswith("failed: The MCP server orders does not work")
    assert "no database at /srv" in said["mcp of acme"]
    assert "warning: openai/fake-model goes without mcp_docs_bad" in said["model default"]


async def test_a_server_that_broke_since_its_tools_were_listed_is_noticed(site, doctor):
    script = site.folder / "docs.py"
    script.write_text(tiny()["args"][1])
    site.tenant |= {"mcp": {"docs": {"command": f"{sys.executable} docs.py a"}}, "sandbox": "none"}
    assert (await doctor())["mcp of acme"].startswith("ok")

    script.write_text("exit(1)")

    assert (await doctor())["mcp of acme"].startswith("failed")


@pytest.mark.parametrize(
    ("today", "finding"),
    [("2026-06-01", None), ("2027-01-02", "retires"), ("2027-03-01", "retired")],
)
async def test_a_model_near_its_end_is_warned_of(site, model, doctor, clock, today, finding):
    site.tables["models"]["ears"] = model.settings("openai/whisper-1")
    site.tenant["transcriber"] = "ears"
    clock.move_to(today)

    ok, *warnings = (await doctor())["model ears"].splitlines()

    assert ok.startswith("ok: openai/whisper-1 answers")
    expected = (
        f"warning: Its provider {finding} openai/whisper-1 on 2027-02-26. Name a newer model."
    )
    assert warnings == ([expected] if finding else [])
