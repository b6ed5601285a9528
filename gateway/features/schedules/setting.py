"""Stores a new job, in the write that confirms it to its person."""

from agent.tools.base import ToolContext, ToolError
from channels.messages import Reply
from gateway.core.turns.turn import Turn
from gateway.features.outside.exposure import Exposure
from gateway.features.schedules.descriptions import describe
from gateway.features.schedules.requests import allowance
from gateway.ids import reference
from gateway.store.change import Change
from gateway.store.schedules import Job, Jobs

REMEMBERED_SECONDS = 48 * 3600

_NOT_STORED = "Nothing was stored. Try again."


def call_id(context: ToolContext) -> str:
    """The same when a resumed turn makes the call again. Some models reuse their own ids."""
    asking = next(message for message in reversed(context.run.exchange) if message.tool_calls)
    return reference(context.run.identity.tenant, asking.id, context.call.id)


def done_flag(request: str) -> str:
    return f"scheduled/{request}"


async def already_set(turn: Turn, call: str) -> str:
    """The result for a call that has stored its job before. Otherwise ""."""
    store = turn.gateway.store
    if not (name := await store.flags.get(done_flag(call))):
        return ""
    stored = await Jobs(store).get(name)
    words = describe(turn.audience, stored.job) if stored else "It was set, and is over."
    return turn.already_sent(words)


async def set_job(context: ToolContext, job: Job, change: Change, remark: str = "") -> str:
    """With the usual confirmation, which `remark` ends."""
    turn: Turn = context.run.deps
    lines = [turn.sentence(f"schedule_set_{job.kind}", job=describe(turn.audience, job)), remark]
    has_a_chat = job.to or await turn.gateway.people.targets(turn.tenant, job.person)
    if not (turn.capabilities.pushes or has_a_chat):
        lines.append(turn.sentence("schedule_no_channel"))
    return await store_job(context, job, change, "\n".join(filter(None, lines)))


async def store_job(
    context: ToolContext, job: Job, change: Change, words: str, refused: str = _NOT_STORED
) -> str:
    """Commit it with `change` and the confirming `words`, and return the call's result."""
    turn: Turn = context.run.deps
    store, limit = turn.gateway.store, allowance(turn).jobs
    if await Exposure.of(context.run).is_loaded(context.run):
        job = job.model_copy(update={"outside": True})
    Jobs.add(Jobs.require_fewer(change, job, limit), job)
    store.flags.set(change, done_flag(call_id(context)), REMEMBERED_SECONDS, job.name)
    (refusal,) = await store.attempt(confirming(change, turn, words))
    if refusal == "full":
        raise ToolError(f"They have {limit} already, which is the limit. One must be cancelled.")
    if refusal:
        raise ToolError(refused)
    return turn.already_sent(words)


def confirming(change: Change, turn: Turn, words: str, *, relays: bool = False) -> Change:
    """The person hears what was stored in the same write, whatever the model goes on to say."""
    letter = turn.letter(Reply(text=words, verbatim=True))
    letter = letter.model_copy(update={"relays": letter.relays or relays})
    return change.holding(turn.claim.lease).send(letter)
