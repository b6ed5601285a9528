"""The built-in lints. Each reason is addressed to the model."""

import re

from agent.ending import sent_back
from agent.lints.constraints import Action, Deliverable
from agent.lints.context import FILE_TOOLS, Final, Lint, LintContext
from agent.phrases import claims_to_have_acted, opens_with_done

_PLAN = re.compile(
    r"\bnext steps?\W{0,3}[:：]|^#+ *next steps?\b"
    r"|\b(i['’]ll|i will|i['’]m going to|i am going to|let me)"
    r"( (now|first|then|next|just|quickly|go ahead and))* "
    r"(analy[sz]e|begin|build|call|check|continue|create|do|draft|examine|fetch|find|fix|gather"
    r"|generate|get|inspect|investigate|look|open|prepare|proceed|read|report back|review|run"
    r"|search|send|start|summari[sz]e|take a look|try|update|use|verify|work on|write)\b"
    r"|下一步[:：]|接下来我|我(将|会|现在就?|马上|来)(先|去|开始|继续|为你|帮你)|让我(先|来)",
    re.I | re.M,
)
_COURTESY = re.compile(
    r"\b(if you|once you|when you|let me know|just say|feel free|would you like)\b|如果|如有|随时",
    re.I,
)
_EMPTY = "Your answer was empty. Say what you found or did."
_UNSEEN = "The person has not seen that answer, so give all of it again."
_UNBACKED = (
    "Your answer says that something is done, but no tool has done anything for this message. "
    "If it is still to do, do it now, unless it was refused or may have run already. If you "
    f"cannot, say so. If it was done earlier, or you claimed nothing, change nothing. {_UNSEEN}"
)
_SENTENCE = re.compile(r"[^.!?。！？\n]+")
_SCAFFOLDING = re.compile(
    r"no (matching )?tools? (were |was )?(found|match)|found \d+ matching tools?\b"
    r"|there is no tool named|search_available_tools",
    re.I,
)


def no_planning_only_finish(answer: str, context: LintContext) -> str | None:
    if context.blocked or len(answer.strip().encode()) > 600:
        return None
    # What it said beside an earlier call may well announce that call.
    last_words = context.run.visible(context.run.exchange[-1].content).strip() or answer.strip()
    sentences = _SENTENCE.findall(last_words[-200:])
    if any(_PLAN.search(sentence) and not _COURTESY.search(sentence) for sentence in sentences):
        return "You announced work and then stopped. Do it now and give the result."
    return None


def file_task_must_write(answer: str, context: LintContext) -> str | None:
    files = (item for item in context.constraints.deliverables if item.kind == "file")
    return next(filter(None, (_unmet(item, context) for item in files)), None)


def non_empty_final_answer(answer: str, context: LintContext) -> str | None:
    text = answer.strip()
    if len(text.encode()) < 2 and not text.isalnum():  # "4" and "B" are answers.
        return _EMPTY
    return None


def no_blank_answer(answer: str, context: LintContext) -> str | None:
    if answer.strip():
        return None
    return Final(_EMPTY) if _EMPTY in sent_back(context.run) else _EMPTY


def no_unbacked_claim(answer: str, context: LintContext) -> str | None:
    """Only asks, and only once: the words may be about an earlier turn, or about someone else."""
    if context.acted or _UNBACKED in sent_back(context.run) or context.run.closing:
        return None
    # After any call, a mere "Done" may be about that call.
    is_idle = not any(message.tool_calls for message in context.run.exchange)
    is_claim = claims_to_have_acted(answer) or (is_idle and opens_with_done(answer))
    return _UNBACKED if is_claim else None


def task_delivery_contract(answer: str, context: LintContext) -> str | None:
    deliverables = context.constraints.deliverables
    return next(filter(None, (_unmet(item, context) for item in deliverables)), None)


def requested_action_contract(answer: str, context: LintContext) -> str | None:
    actions = (item for item in context.constraints.requested_actions if item.unconditional)
    return next(filter(None, (_unmet(item, context) for item in actions)), None)


def no_tool_scaffolding_answer(answer: str, context: LintContext) -> str | None:
    if len(answer.strip()) <= 200 and _SCAFFOLDING.match(answer.strip()):
        return "That repeats a notice about tools. Answer the request from what you know."
    return None


def deliverable_block_must_carry_work(answer: str, context: LintContext) -> str | None:
    if cannot_deliver(context) and len(answer.strip().encode()) < 80:
        return GIVE_THE_WORK
    return None


GIVE_THE_WORK = (
    "No tool here can deliver this, but the work is still wanted. "
    "Give the full content in your answer, and say that it was not delivered."
)

BUILT_IN: tuple[Lint, ...] = (
    no_planning_only_finish,
    file_task_must_write,
    non_empty_final_answer,
    task_delivery_contract,
    requested_action_contract,
    no_tool_scaffolding_answer,
    deliverable_block_must_carry_work,
)
CHAT: tuple[Lint, ...] = (
    no_blank_answer,
    task_delivery_contract,
    requested_action_contract,
    no_unbacked_claim,
)
CONTRACTS: tuple[Lint, ...] = (
    file_task_must_write,
    task_delivery_contract,
    requested_action_contract,
    deliverable_block_must_carry_work,
)
"""These hold a run to its constraints. An honest explanation is no breach of one."""


def cannot_deliver(context: LintContext) -> bool:
    """Whether something is to be delivered that no available tool can deliver."""
    return any(
        not (context.tools_for(item) or (item.path and context.wrote(item.path)))
        for item in context.constraints.deliverables
        if context.declared or item.kind != "other"  # Models file the reply itself under "other".
    )


def _unmet(demand: Deliverable | Action, context: LintContext) -> str | None:
    if context.blocked:
        return None
    tools = context.tools_for(demand)
    path = demand.path if isinstance(demand, Deliverable) and demand.kind == "file" else ""
    written = context.wrote(path) if path and (tools or context.declared) else None
    if written or (written is None and (not tools or tools & context.called)):
        return None
    if not context.declared and _other_means(demand, context) - (FILE_TOOLS if path else set()):
        return None
    if path:
        reason = f"The file {path} is missing, empty or unchanged. Write it"
    else:
        task = demand.description or f"the {demand.kind}"
        reason = f"Not done yet: {task}. Call {' or '.join(sorted(tools))} with success"
    reason += f", or say plainly why you cannot. {_UNSEEN}"
    return Final(reason) if tools & context.unrepeatable else reason


def _other_means(demand: Deliverable | Action, context: LintContext) -> set[str]:
    """A model only guessed the tool, so any that acted will do, unless it met another demand."""
    due = context.constraints
    demands: list[Deliverable | Action] = [*due.deliverables, *due.requested_actions]
    spoken_for = (context.tools_for(each) for each in demands if each is not demand)
    return context.acted.difference(*spoken_for)
