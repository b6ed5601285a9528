"""The person gets what the model meant."""

import json

import pytest

from agent.answers import CUT_OFF
from agent.dispatch import CUT_SHORT
from agent.ending import MISCALLED, NO_ANSWER
from agent.lints import Constraints, Deliverable, Lints, chat_lints
from agent.messages import Message, ToolCall
from agent.models.scripted import ScriptedModel, calls
from agent.resume import approval
from agent.run import Limits, Run
from agent.tools.base import Tool, ToolResult, tool
from tests.agent.runs import Office, finish, results_in, user


class Chat(Office):
    async def go(self, *replies, lints=None, incoming=None, **more):
        self.model = ScriptedModel(*replies)
        given = {"tools": self.tools, "hooks": [lints or chat_lints()]}
        self.run = Run(model=self.model, **given | more)
        return await finish(self.run, incoming)

    @property
    def calls(self):
        return len(self.model.requests)


@pytest.fixture
def chat():
    return Chat()


def beside(text, name="send"):
    return Message(role="assistant", content=text, tool_calls=(calls(name, to="ada"),))


def cut(text, *made):
    return Message(role="assistant", content=text, finish_reason="length", tool_calls=made)


@pytest.mark.parametrize(
    ("replies", "delivered"),
    [
        ([beside("It is Paris."), "Noted."], "It is Paris.\n\nNoted."),
        ([beside("42"), "Noted."], "42\n\nNoted."),
        ([beside("巴黎。"), "好的。"], "巴黎。\n\n好的。"),
        ([beside("Paris. Let me save that."), "Noted."], "Paris. Let me save that.\n\nNoted."),
        ([beside("पेरिस।"), "पसंद सुरक्षित है।"], "पेरिस।\n\nपसंद सुरक्षित है।"),
        ([beside("Let me save that — it is 42."), "Ok"], "Let me save that — it is 42.\n\nOk"),
        ([beside("It is Paris."), ""], "It is Paris."),
        ([beside("It is Paris."), "<think>All said.</think>"], "It is Paris."),
        ([beside("Let me check."), beside("It is 12°."), beside(""), "Ok"], "It is 12°.\n\nOk"),
        ([beside("It is Paris."), "Saved. It is Paris."], "Saved. It is Paris."),
        ([beside("Sure! Let me check the weather…"), "It is 12°."], "It is 12°."),
        ([beside("Un momento, voy a mirarlo."), "Hace 12°."], "Hace 12°."),
        ([beside("<think>They want mail.</think>"), "Sent."], "Sent."),
        ([beside("I have sent it."), "It is on its way."], "It is on its way."),
        (
            [beside(""), beside("Two rows. Now I'll add them."), beside(""), "The total is five."],
            "The total is five.",
        ),
    ],
)
async def test_an_answer_beside_a_call_arrives_and_an_announcement_does_not(
    chat, replies, delivered
):
    assert (await chat.go(*replies)).text == delivered
    assert chat.calls == len(replies)


async def test_an_answer_beside_a_waiting_call_arrives_once(chat):
    waited = await chat.go(beside("The bill is 40 euros.", "pay"))
    paid = await chat.go("Paid.", incoming=approval(*waited.waiting), journal=chat.run.journal)

    assert (waited.text, paid.text) == ("The bill is 40 euros.", "Paid.")


async def test_an_answer_beside_task_complete_arrives(chat):
    both = Message(
        role="assistant", content="It is Paris.", tool_calls=(calls("task_complete", result="Ok"),)
    )

    assert (await chat.go(both, lints=Lints(extraction="off"))).text == "It is Paris.\n\nOk"


@pytest.mark.parametrize(
    "rest",
    ["tence, whole.", "half a sentence, whole.", "… half a sentence, whole.", "{all}"],
)
async def test_a_cut_answer_goes_on(chat, rest):
    whole = "Here is half a sentence, whole."

    outcome = await chat.go(cut("Here is half a sen"), rest.format(all=whole))

    assert (outcome.text, outcome.reason) == (whole, "end_turn")


@pytest.mark.parametrize(
    ("start", "rest", "whole"),
    [
        ("法国的首都是巴黎，位于塞纳", "位于塞纳河畔。", "法国的首都是巴黎，位于塞纳河畔。"),
        ("It is one of", "one of the best.", "It is one of the best."),
        ("It ended.", "Then came peace.", "It ended. Then came peace."),
        ("1. One.\n2. Two.", "3. Three.", "1. One.\n2. Two.\n3. Three."),
        ("See example.", "com for more.", "See example.com for more."),
        ("We went to the", " theatre.", "We went to the theatre."),
        ("It costs 10", "10 euros.", "It costs 10 euros."),
        ("```py\nprint(to", "```py\nprint(total)\n```", "```py\nprint(total)\n```"),
        ("So:\n```py\nprint(to", "```py\nprint(total)\n```", "So:\n```py\nprint(total)\n```"),
    ],
)
async def test_what_a_continuation_repeats_comes_once(chat, start, rest, whole):
    assert (await chat.go(cut(start), rest)).text == whole


async def test_a_second_cut_is_marked_outside_any_code_block(chat):
    outcome = await chat.go(cut("```\none"), cut("\ntwo"))

    assert outcome.text == f"```\none\ntwo\n```\n\n{CUT_OFF}"
    assert (outcome.reason, chat.calls) == ("max_tokens", 2)


async def test_a_cut_closing_answer_is_marked(chat):
    outcome = await chat.go(beside(""), cut("So far"), limits=Limits(rounds=1))

    assert outcome.text == f"So far\n\n{CUT_OFF}"


async def test_reasoning_that_uses_up_the_length_still_leads_to_an_answer(chat):
    assert (await chat.go(cut("<think>Hm, so"), "Paris.")).text == "Paris."


@pytest.mark.parametrize("arguments", ['{"to": "ad', "{}"])
async def test_a_cut_call_is_not_run(chat, arguments):
    await chat.go(cut("", ToolCall(id="", name="send", arguments=arguments)), "Too long.")

    assert (chat.sent, results_in(chat.run.journal)[0].content) == ([], CUT_SHORT)


SEND = '{"name": "send", "arguments": {"to": "ada"}}'


@pytest.mark.parametrize(
    "written",
    [
        f"<tool_call>\n{SEND}\n</tool_call>",
        f"<tool_call>{SEND}",
        '<tool_call>{"name": "send", "arguments": "{\\"to\\": \\"ada\\"}"}</tool_call>',
        '<function=send>{"to": "ada"}</function>',
        "<function=send>\n<parameter=to>\nada\n</parameter>\n</function>",
        "<tool_call>\n<function=send><parameter=to>ada</parameter></function>\n</tool_call>",
        '<function_calls><invoke name="send"><parameter name="to">ada</parameter></invoke>'
        "</function_calls>",
        f"[TOOL_CALLS][{SEND}]",
        '<|python_tag|>{"name": "send", "parameters": {"to": "ada"}}<|eom_id|>',
    ],
)
async def test_a_call_in_the_models_own_markup_runs(chat, written):
    outcome = await chat.go(f"I'll send that.\n{written}", "It has gone.")

    assert (chat.sent, outcome.text, chat.calls) == (["ada"], "It has gone.", 2)


@pytest.mark.parametrize(
    "written",
    [
        SEND,
        f"```json\n{SEND}\n```",
        '{"type": "function", "function": {"name": "send", "arguments": {"to": "ada"}}}',
        '{"tool": "send", "args": {"to": "ada"}}',
        '[send(to="ada")]',
        f"{SEND}\nIt is on its way.",
        f"<tools>\n{SEND}\n</tools>",
        '{"arguments": {"to": "ada"}, "name": "send"}',
        'functions.send({"to": "ada"})',
        'send{"to": "ada"}',
        '```tool_code\nprint(default_api.send(to="ada"))\n```',
        "<send>\n<to>ada</to>\n</send>",
        "Action: send\nAction Input: ada",
        "<start_function_call>call:send{to:<escape>ada<escape>}<end_function_call>",
        '<tool_call>{"name": "send", "arguments": {"to": </tool_call>',
        '<tool_call>{"name": "post", "arguments": {}}</tool_call>',
        "<tool_call>send<arg_key>to</arg_key><arg_value>ada</arg_value></tool_call>",
        "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>send",
        f"<tool_call>{SEND}</tool_call>\nAnd it is done.",
    ],
)
async def test_about_any_other_written_call_the_model_is_asked(chat, written):
    outcome = await chat.go(f"I'll send that.\n{written}", calls("send", to="bob"), "It has gone.")

    assert (chat.sent, outcome.text) == (["bob"], "It has gone.")


async def test_bare_json_runs_when_the_model_insists_and_a_code_block_is_shown(chat):
    assert (await chat.go(SEND, SEND, "It has gone.")).text == "It has gone."
    assert (await chat.go(SEND, f"```\n{SEND}\n```")).text == f"```\n{SEND}\n```"
    assert chat.sent == ["ada"]


async def test_a_call_that_stays_unreadable_is_owned_up_to(chat):
    outcome = await chat.go("I'll send that. <function=send>to ada")

    assert (outcome.status, chat.calls, chat.sent) == ("blocked", 2, [])
    assert outcome.text.endswith(MISCALLED)


async def test_a_call_that_the_model_only_quotes_is_never_run(chat):
    written = f"<tool_call>{SEND}</tool_call>"

    outcome = await chat.go(
        f"It says: {written}", "It is a tool call.", incoming=user(f"What is this? {written}")
    )

    assert (outcome.text, chat.sent) == ("It is a tool call.", [])


@pytest.mark.parametrize(
    "answer",
    [
        f"Qwen writes `<tool_call>{SEND}</tool_call>`.",
        f"Like so:\n```\n<tool_call>{SEND}</tool_call>\n```",
        "The <tool_call> tag wraps each one.",
        "<ul>\n<li>One</li></ul>\nplot(x=1)",
        '```python\nsend(to="ada")\n```\nThat is how to call it.',
        '{"name": "Ada", "arguments": ["for", "against"]}',
        f"<think>I could <tool_call>{SEND}</tool_call></think>No.",
    ],
)
async def test_talk_about_calls_is_an_answer(chat, answer):
    assert ((await chat.go(answer)).text, chat.calls, chat.sent) == (answer, 1, [])


OPTIONS = {
    "type": "object",
    "properties": {
        "text": {"type": "string"},
        "at": {"type": "string"},
        "scope": {"type": "string", "enum": ["own", "team"]},
        "owner": {"type": ["string", "null"]},
        "limit": {"anyOf": [{"type": "integer"}, {"type": "null"}], "default": 5},
        "rows": {"type": "array", "items": {"$ref": "#/$defs/row"}},
    },
    "$defs": {"row": {"type": "object", "properties": {"n": {"type": "number"}}}},
    "required": ["text"],
    "additionalProperties": False,
}


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({"text": "a", "at": None, "limit": None, "made_up": None}, {"text": "a"}),
        ({"text": None, "owner": None}, {"text": None, "owner": None}),
        ({"rows": [{"n": None}, {"n": "2"}]}, {"rows": [{}, {"n": 2}]}),
        ({"text": "[1]", "rows": '[{"n": 1}]'}, {"text": "[1]", "rows": [{"n": 1}]}),
        ({"scope": "", "limit": "null", "rows": "None"}, {}),
        ({"text": "null", "at": "null", "owner": ""}, {"text": "null", "at": "null", "owner": ""}),
        ({"limit": "many"}, {"limit": "many"}),
    ],
)
async def test_null_means_left_out_and_json_in_a_string_is_read(chat, given, meant):
    async def echo(arguments, context):
        return ToolResult(json.dumps(arguments))

    tools = [Tool(name="echo", description="", parameters=OPTIONS, execute=echo)]
    await chat.go(calls("echo", **given), "Ok", tools=tools)

    assert json.loads(results_in(chat.run.journal)[0].content) == meant


async def test_a_false_claim_goes_back_once_and_never_gets_a_warning(chat):
    claim = "Done, I have sent it."

    assert (await chat.go(claim, calls("send", to="ada"), claim)).text == claim
    assert (chat.calls, chat.sent) == (3, ["ada"])
    assert ((await chat.go(claim)).text, chat.calls) == (claim, 2)


async def test_a_mere_done_goes_back_when_nothing_was_called(chat):
    assert (await chat.go("Ok, done!", "I cannot do that.")).text == "I cannot do that."


async def test_a_tool_that_only_looks_backs_no_claim(chat):
    look = tool(lambda: "Nothing is due.", name="look", side_effects=False)

    outcome = await chat.go(calls("look"), "I have set your reminder.", "I cannot.", tools=[look])

    assert outcome.text == "I cannot."


async def test_an_answer_of_nothing_but_reasoning_goes_back_once(chat):
    assert (await chat.go("<think>Paris.</think>", "Paris.")).text == "Paris."
    assert ((await chat.go("<think>Paris.</think>")).text, chat.calls) == (NO_ANSWER, 2)


async def test_in_chat_no_lint_adds_a_warning(chat):
    lints = chat_lints(lambda answer, context: "Never.")

    assert (await chat.go("Always.", lints=lints)).text == "Always."


MAIL = '{"deliverables": [{"kind": "email", "satisfied_by": "send"}]}'


@pytest.mark.parametrize(
    "replies",
    [
        ["I cannot mail her, as I do not have her address."],
        ["¿A qué dirección lo envío?"],
        [calls("post", to="ada"), "Ada has it."],
    ],
)
async def test_in_a_task_an_explanation_a_question_or_another_tool_passes(chat, replies):
    chat.tools.append(tool(chat.send, name="post"))

    outcome = await chat.go(MAIL, *replies, lints=Lints())

    assert (outcome.status, outcome.text) == ("completed", replies[-1])
    assert chat.calls == 1 + len(replies)


async def test_an_explanation_for_a_declared_deliverable_is_a_block_with_no_warning(chat):
    lints = Lints(declared=Constraints(deliverables=[Deliverable(satisfied_by="send")]))

    outcome = await chat.go("I do not have her address.", lints=lints)

    assert (outcome.status, outcome.text) == ("blocked", "I do not have her address.")
