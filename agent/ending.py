"""The one exit: every answer is reviewed here, however the run came by it."""

from agent.answers import GO_ON, answer_of, marked_as_cut
from agent.events import MessageRejected
from agent.messages import Message
from agent.models.base import RUNAWAY
from agent.outcome import Stop
from agent.run import Run
from agent.written_calls import WRITE_IT_PROPERLY, holds_written_call

GAVE_UP = "task_blocked"
"""The finish reason of an answer that explains why the work cannot be done."""

REFUSED = "I cannot help with that."
NO_ANSWER = "I could not come up with an answer. Please ask again."
UNVERIFIED = "I could not confirm that this does all that you asked, so please check it."
MISCALLED = "I did not manage to use the tool that this needs, so that step was not done."


async def conclude(answer: Message, run: Run) -> Stop | None:
    """End the run with `answer`, or return None after sending it back to the model."""
    finish = answer.finish_reason
    if finish in ("refusal", "content_filter"):
        return Stop("blocked", "refusal", answer.content or REFUSED)
    if finish == RUNAWAY:
        return await _cut_off(run)
    if finish == "length" and _may_send(GO_ON, run):
        return _send_back(GO_ON, run)
    text, may_ask = answer_of(run), _may_send(WRITE_IT_PROPERLY, run)
    tools = [tool.name for tool in run.tools]
    if tools and holds_written_call(answer.content, tools, in_code=may_ask):
        if may_ask:
            run.emit(MessageRejected, feedback=WRITE_IT_PROPERLY)
            return _send_back(WRITE_IT_PROPERLY, run)
        return Stop("blocked", "repeated_failure", f"{run.visible(text)}\n\n{MISCALLED}".strip())
    if feedback := await _review(text, run):
        if run.closing:
            return Stop("blocked", "max_turns", unverified(run.visible(text)))
        return _send_back(feedback, run)
    return _accepted(text, finish, run)


def _accepted(text: str, finish: str, run: Run) -> Stop:
    if finish == GAVE_UP:
        return Stop("blocked", "end_turn", text)
    if finish == "length":
        text = marked_as_cut(run.visible(text))
    if run.closing:
        return Stop("completed", "max_turns", text)
    return Stop("completed", "max_tokens" if finish == "length" else "end_turn", text)


async def checked(stop: Stop, run: Run) -> Stop:
    """An answer that a tool or a hook gave in the model's place cannot be retried, only failed."""
    run.closing = True
    if stop.status == "completed" and stop.text and await _review(stop.text, run):
        return Stop("blocked", "lint_exhausted", unverified(stop.text))
    return stop


def unverified(draft: str) -> str:
    return f"{draft.strip()}\n\n{UNVERIFIED}" if draft.strip() else NO_ANSWER


def sent_back(run: Run) -> list[str]:
    """What the model has been told of its answers to this request."""
    return [message.content for message in run.exchange if message.origin == "lint"]


async def _cut_off(run: Run) -> Stop:
    """A model that would not stop is not asked to go on, or to try again."""
    if not (text := run.visible(answer_of(run))).strip():
        return Stop("blocked", "max_tokens", NO_ANSWER)
    return await checked(Stop("completed", "max_tokens", marked_as_cut(text)), run)


def _may_send(feedback: str, run: Run) -> bool:
    return not run.closing and feedback not in sent_back(run)


def _send_back(feedback: str, run: Run) -> Stop | None:
    run.unsaved.append(Message(role="user", origin="lint", content=feedback))
    return None


async def _review(text: str, run: Run) -> str | None:
    """An answer is judged by what the person would see of it."""
    seen = run.visible(text)
    for hook in run.hooks:
        if feedback := await hook.review(seen, run):
            run.emit(MessageRejected, feedback=feedback)
            return feedback
    return None
