import asyncio
import subprocess
import sys
from contextlib import aclosing

import pytest

from agent import Agent, Identity, Interrupted, Limits, Profile, ToolContext
from agent.events import AgentEnd, MessageRejected, MessageUpdate, ToolStart
from agent.home import home
from agent.lints import Lints
from agent.listeners import on
from agent.local import stored_session
from agent.memory import open_memory
from agent.models import ModelSettings
from agent.models.base import ModelError
from agent.models.scripted import ScriptedModel, calls
from agent.sessions import Session
from agent.skills import discover_skills
from agent.tools.policy import ApprovalPolicy
from tests.agent.runs import Office, assert_valid
from tests.fakes.model import FakeModel

PLAIN = Lints(extraction="off")


def recite(request):
    return " ".join(message.content for message in request.messages if message.role == "user")


def echo(request):
    return request.messages[-1].content


def test_importing_the_library_loads_nothing_heavy():
    script = "import sys; from agent import *; Agent('openai/x').prepare(); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    heavy = {"redis", "rq", "litellm", "openai", "telegram", "slack_sdk", "twilio", "numpy", "mcp"}
    assert "agent.loop" in loaded.stdout.split()
    assert not heavy & set(loaded.stdout.split())


async def test_with_no_key_the_demo_model_answers_and_nothing_is_left_on_disk():
    assert "You said: Hello" in await Agent().ask("Hello")
    assert not home().exists()


async def test_a_plain_function_is_a_tool_through_a_real_provider_client():
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    async with FakeModel() as server:
        server.will_say("{}")
        server.will_call("add", a=2, b=40)
        server.will_call("task_complete", result="It is 42.")
        server.will_say("Hello again.")
        agent = Agent(ModelSettings(**server.settings()), tools=[add])
        assert await agent.ask("2 + 40?") == "It is 42."
        assert server.requests[-1]["messages"][-1]["content"] == "42"
        assert await agent.chat("Hello") == "Hello again."


async def test_ask_forgets_and_chat_remembers_each_person_apart():
    agent = Agent(ScriptedModel(recite), hooks=[PLAIN])
    assert [await agent.ask(word) for word in ("one", "two")] == ["one", "two"]
    assert [await agent.chat(word) for word in ("yes", "yes")] == ["yes", "yes yes"]
    assert await agent.chat("mine", identity=Identity(person="bob")) == "mine"


async def test_a_named_session_outlives_its_agent_and_takes_turns_in_order():
    words = [f"w{n}" for n in range(5)]
    await asyncio.gather(*(Agent(ScriptedModel(recite)).chat(w, session="ada") for w in words))
    assert await Agent(ScriptedModel(recite)).chat("end", session="ada") == "w0 w1 w2 w3 w4 end"
    with pytest.raises(ValueError, match="has a slash"):
        await Agent().chat("Hi", session="../elsewhere")


async def test_unnamed_sessions_never_share_a_workspace():
    agent, first = Agent(), Session()
    folders = [
        agent.prepare(session).workspace for session in (first, first, Session(), None, None)
    ]
    assert folders[0] == folders[1]
    assert len(set(folders)) == 4


async def test_overrides_last_for_one_run():
    def whose(context: ToolContext):
        return context.run.deps

    agent = Agent(ScriptedModel(lambda r: r.instructions), instructions="Old.", hooks=[PLAIN])
    assert await agent.ask("?", instructions="New.") == "New."
    other = ScriptedModel(calls("whose"), echo)
    assert await agent.ask("?", model=other, tools=[whose], deps="Ada's") == "Ada's"
    assert (await agent.run("?", limits=Limits(rounds=-1))).reason == "max_turns"
    assert await agent.ask("?") == "Old."
    with pytest.raises(TypeError, match="cannot override max_turns"):
        await agent.ask("?", max_turns=3)


async def test_blocked_is_an_answer_and_failed_is_an_error():
    blocked = Agent(ScriptedModel(calls("task_blocked", blocker="No key.")), hooks=[PLAIN])
    assert await blocked.ask("Open it.") == "No key."
    broken = Agent(ScriptedModel(ModelError("auth", "bad key")))
    assert (await broken.run("Hi")).status == "failed"
    with pytest.raises(ModelError, match="bad key"):
        await broken.ask("Hi")


async def test_a_stream_withdraws_a_rejected_preview_and_ends_once_all_is_saved():
    agent, shown = Agent(ScriptedModel("I will check.", "It is sunny."), hooks=[PLAIN]), ""
    async for event in agent.stream("Weather?", session="ada"):
        if isinstance(event, MessageUpdate):
            shown += event.text
        elif isinstance(event, MessageRejected):
            shown = ""
        elif isinstance(event, AgentEnd):
            assert (await stored_session("default", "ada").load())[-1].content == shown
    assert shown == event.outcome.text == "It is sunny."


async def test_closing_a_stream_stops_its_tool_and_leaves_a_valid_history():
    office, session = Office(), Session()
    agent = Agent(ScriptedModel(calls("hang")), tools=office.tools, hooks=[PLAIN])
    async with aclosing(agent.stream("Go.", session=session)) as events:
        async for event in events:
            if isinstance(event, ToolStart):
                await office.started.wait()
                break
    assert office.stopped
    assert_valid(await session.load())


@pytest.mark.parametrize("session", [None, "ada"])
@pytest.mark.parametrize(
    ("decisions", "sent"), [("approve approve deny", ["x"]), ("deny approve", [])]
)
async def test_only_the_first_decision_on_a_sub_agents_call_counts(session, decisions, sent):
    office = Office()
    model = ScriptedModel(
        calls("task", agent_name="clerk", prompt="Go."), calls("send", to="x"), echo
    )
    hooks = [ApprovalPolicy(ask=["send"]), PLAIN]
    agent = Agent(model, tools=office.tools, hooks=hooks, subagents=[Profile(name="clerk")])
    with pytest.raises(Interrupted) as asked:
        await agent.chat("Send it.", session=session)
    assert office.sent == []
    for decision in decisions.split():
        outcome = await getattr(agent, decision)(asked.value.waiting[0], session=session)
        assert (outcome.status, office.sent) == ("completed", sent)
    await agent.chat("Thanks.", session=session)
    assert_valid(model.requests[-1].messages)


@pytest.mark.parametrize(("given", "rounds"), [(0, 50), (2, 2)])
async def test_zero_rounds_means_the_default(given, rounds):
    office = Office()
    model = ScriptedModel(lambda request: calls("send", to="x") if request.tools else "Done.")
    outcome = await Agent(model, tools=office.tools, hooks=[PLAIN]).run(
        "Go.", limits=Limits(rounds=given)
    )
    assert (outcome.reason, len(office.sent)) == ("max_turns", rounds)


async def test_async_listeners_hear_their_types_in_order_and_are_awaited():
    office, heard = Office(), []

    @on(ToolStart, AgentEnd)
    async def slow(event):
        for _ in range(100):
            await asyncio.sleep(0)
        heard.append((type(event), [*office.sent]))

    async def broken(event):
        raise RuntimeError

    model, plain = ScriptedModel(calls("send", to="x"), "Sent."), []
    listeners = [broken, slow, on(ToolStart)(plain.append)]
    agent = Agent(model, tools=office.tools, hooks=[PLAIN], listeners=listeners)

    assert await agent.ask("Go.") == "Sent."
    assert heard == [(ToolStart, []), (AgentEnd, ["x"])]
    assert [event.call.name for event in plain] == ["send"]
    with pytest.raises(TypeError, match="types"):
        on(broken)


async def test_a_skill_plugs_in(tmp_path):
    (folder := tmp_path / "skills/haiku").mkdir(parents=True)
    (folder / "SKILL.md").write_text(
        "---\nname: haiku\ndescription: Poems.\n---\nFive, seven, five."
    )
    model = ScriptedModel(calls("resolve-skill", name="haiku"), echo)
    agent = Agent(model, skills=discover_skills(tmp_path), hooks=[PLAIN])
    assert "Five, seven, five." in await agent.ask("A poem, please.")


async def test_memory_follows_the_person_from_session_to_session():
    def reply(request):
        if request.purpose != "chat":
            return "[]"
        if request.messages[-1].content.startswith("Remember"):
            return calls("memory_save", content="The door code is 4711.")
        return f"Notes: {request.notes}"

    model, memory = ScriptedModel(reply), open_memory()
    agent = Agent(model, memory=memory, hooks=[PLAIN])
    await agent.chat("Remember the door code.", session="mon")
    assert model.requests[-1].purpose == "memory_extraction", "it learns before the call returns"
    assert "4711" in await agent.ask("What is the door code?")
    assert "4711" in await agent.chat("What is the door code?", session="tue")
    assert "4711" not in await agent.ask("The door code?", identity=Identity(person="eve"))
    await memory.close()


async def test_a_request_is_still_held_to_its_deliverables_after_an_approval():
    office = Office()
    wanted = '{"deliverables": [{"satisfied_by": "pay"}, {"satisfied_by": "send"}]}'
    replies = wanted, calls("pay", to="ada"), wanted, "All done.", calls("send", to="bob"), "Done."
    agent = Agent(ScriptedModel(*replies), tools=office.tools)
    [waiting] = (await agent.run("Pay Ada and mail Bob.", session="bills")).waiting
    assert (await agent.approve(waiting, session="bills")).text == "Done."
    assert office.sent == ["ada", "bob"]
