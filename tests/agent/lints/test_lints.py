import json

import pytest

from agent.events import MessageRejected
from agent.lints import Constraints, Deliverable, LintFailed, Lints, chat_lints
from agent.messages import Message, Usage
from agent.models.base import ModelError
from agent.models.scripted import ScriptedModel, calls
from agent.resume import respond
from agent.run import Limits, Run
from agent.tools.base import ToolContext, tool
from tests.agent.runs import Office, finish, results_in, together, user
from tests.waiting import until

SEND = {"deliverables": [{"kind": "email", "description": "mail Ada", "satisfied_by": "send"}]}
NO_TOOLS = '{"forbid_tools": true}'


@tool
def write(path: str, content: str, context: ToolContext):
    (context.run.workspace / path).write_text(content)


class Linted(Office):
    async def go(self, lints, *replies, incoming=None, **more):
        self.events, self.model = [], ScriptedModel(*replies)
        given = {"tools": self.tools, "hooks": [lints], "listeners": [self.events.append]}
        self.run = Run(model=self.model, **given | more)
        return await finish(self.run, incoming)

    @property
    def failed(self):
        return [event.lint for event in self.events if isinstance(event, LintFailed)]


@pytest.fixture
def linted():
    return Linted()


def declaring(**fields):
    return Lints(declared=Constraints(deliverables=[Deliverable(**fields)]))


@pytest.mark.parametrize(
    ("answer", "lint"),
    [
        ("Sure. I’ll now check the logs.", "no_planning_only_finish"),
        ("**Next steps**: read it.", "no_planning_only_finish"),
        ("好的，接下来我会读取文件。", "no_planning_only_finish"),
        (" .\n", "non_empty_final_answer"),
        ("No tools found matching the query.", "no_tool_scaffolding_answer"),
        ("4", None),
        ("It is 5 km. If you like, I'll look for a shorter way.", None),
        ("Done. I'll remind you at nine. Let me know what else you need.", None),
        ("A full answer. " * 50 + "I will check again tomorrow.", None),
    ],
)
async def test_what_the_text_lints_reject(linted, answer, lint):
    outcome = await linted.go(Lints(extraction="off"), answer, "Mended.")
    assert (outcome.text, linted.failed) == (("Mended.", [lint]) if lint else (answer, []))
    assert any(isinstance(event, MessageRejected) for event in linted.events) == bool(lint)


async def test_all_lints_share_two_retries_and_then_the_draft_comes_with_a_warning(linted):
    async def no_shouting(answer, context):
        return "Do not shout." if answer.isupper() else None

    lints = Lints([*Lints().checks, no_shouting], extraction="off")
    for _ in range(2):
        outcome = await linted.go(lints, "", "I will check.", "HELLO", "Hello")
        assert (outcome.status, outcome.reason) == ("blocked", "lint_exhausted")
        assert outcome.text.startswith("HELLO\n\nI could not confirm")
        assert linted.failed == ["non_empty_final_answer", "no_planning_only_finish", "no_shouting"]


async def test_signals_end_the_run_through_the_lints(linted):
    early = together(calls("send", to="ada"), calls("task_complete", result="Too early."))
    replies = early, calls("task_complete", result=""), calls("task_complete", result="Sent.")
    outcome = await linted.go(Lints(extraction="off"), *replies)
    assert (outcome.text, linted.sent) == ("Sent.", ["ada"])
    assert linted.failed == ["non_empty_final_answer"]
    outcome = await linted.go(
        Lints(), json.dumps(SEND), calls("task_blocked", blocker="No address.")
    )
    assert (outcome.status, outcome.text, linted.failed) == ("blocked", "No address.", [])


async def test_giving_up_for_lack_of_a_tool_is_redirected_only_once(linted):
    blocker = (
        "I have no way of sending mail here, and the figures that you ask for are not known to me."
    )
    lints = declaring(kind="email")
    outcome = await linted.go(lints, calls("task_blocked", blocker=blocker))
    assert (outcome.status, outcome.text, outcome.rounds) == ("blocked", blocker, 2)
    await linted.go(lints, "Hm.", blocker)
    assert linted.failed == ["deliverable_block_must_carry_work"]


async def test_the_closing_answer_is_linted_once(linted):
    replies = calls("send", to="ada"), "I will check the rest."
    outcome = await linted.go(Lints(extraction="off"), *replies, limits=Limits(rounds=1))
    assert (outcome.status, outcome.reason, outcome.rounds) == ("blocked", "max_turns", 2)


@pytest.mark.parametrize("lints", [Lints(), Lints(extraction="lazy", signals=False)])
async def test_forbidden_tools_are_neither_offered_nor_run(linted, lints):
    replies = [f"Here you are:\n```json\n{NO_TOOLS}\n```", calls("send", to="ada")]
    await linted.go(lints, *(replies if lints.signals else replies[::-1]), "Jupiter.")
    assert (linted.sent, linted.model.requests[-1].tools) == ([], ())
    assert "forbids tools" in results_in(linted.run.journal)[0].content


@pytest.mark.parametrize("answer", ["k", "?", "I'll check and get back to you."])
async def test_plain_chat_costs_one_call_and_no_extra_tool(linted, answer):
    assert (await linted.go(chat_lints(), answer)).text == answer
    [request] = linted.model.requests
    assert request.tools == linted.tools


async def test_in_chat_a_failed_call_does_not_deliver(linted):
    replies = calls("send"), "Sent!", calls("send", to="ada"), "Sent now."
    assert (await linted.go(chat_lints(), *replies)).text == "Sent now."
    assert linted.failed == ["no_unbacked_claim"]
    assert {request.purpose for request in linted.model.requests} == {"chat"}


async def test_a_lint_never_pushes_the_model_to_repeat_a_denied_call(linted):
    lints = declaring(satisfied_by="pay")
    [waiting] = (await linted.go(lints, calls("pay", to="ada"))).waiting
    denial = respond(waiting, "no", "Denied.", status="error")
    outcome = await linted.go(lints, "Not paid.", incoming=denial, journal=linted.run.journal)
    assert (outcome.status, outcome.rounds) == ("blocked", 1)


async def test_extraction_is_counted_and_tried_twice(linted):
    def costly(text):
        return Message(role="assistant", content=text, usage=Usage(input_tokens=100))

    outcome = await linted.go(Lints(), *map(costly, ["Hm.", NO_TOOLS, "Jupiter."]))
    assert (outcome.usage.tokens, linted.model.requests[-1].tools) == (300, ())


@pytest.mark.parametrize(
    "replies",
    [
        [ModelError("rejected", "no schemas")],
        ['{"deliverables": 3}', '{"deliverables": ["x"]}'],
        ['{"deliverables": [{"satisfied_by": "unknown", "path": null}]}'],
    ],
)
async def test_a_useless_extraction_means_no_constraints(linted, replies):
    assert (await linted.go(Lints(), *replies, "Hello.")).text == "Hello."


async def test_a_declared_kind_alone_is_enforced(linted):
    linted.tools = [tool(linted.send, name="send_email"), tool(linted.send, name="read_email")]
    replies = calls("read_email", to="x"), "Sent!", calls("send_email", to="ada"), "Sent."
    await linted.go(declaring(kind="email"), *replies)
    assert linted.failed == ["task_delivery_contract"]


async def test_neither_an_old_nor_an_empty_file_is_a_delivery(linted, tmp_path):
    old = tmp_path / "report.md"
    old.write_text("Last year's.")
    await until(lambda: user()[0].created_at > old.stat().st_ctime + 0.1)
    replies = [calls("write", path="other.md", content="x"), "Written."]
    replies += [calls("write", path="report.md", content=""), "Written."]
    replies += [calls("write", path="report.md", content="New."), "Written."]
    lints = declaring(kind="file", path="report.md")
    outcome = await linted.go(lints, *replies, tools=[write], workspace=tmp_path)
    assert (outcome.status, linted.failed) == ("completed", ["file_task_must_write"] * 2)


async def test_a_path_in_a_request_reveals_nothing_outside_the_workspace(linted, tmp_path):
    (workspace := tmp_path / "workspace").mkdir()
    wanted = json.dumps({"deliverables": [{"kind": "file", "path": str(tmp_path / "absent")}]})
    replies = wanted, calls("write", path="here.md", content="x"), "Saved as here.md."
    await linted.go(Lints(), *replies, tools=[write], workspace=workspace)
    assert linted.failed == []
