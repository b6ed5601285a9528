"""A run's model and tool calls, as its messages' traces keep them."""

from agent import events
from agent.outcome import Outcome

Step = dict[str, object]


class Steps:
    """A model call counts as failed from its start, since nothing may be heard of it again."""

    def __init__(self, steps: list[Step]) -> None:
        self._steps = steps
        self._models: dict[tuple[str, int], str] = {}
        self._open: dict[tuple[str, int], Step] = {}

    def hear(self, event: events.Event) -> None:
        agent = event.session, event.depth
        match event:
            case events.AgentStart():
                self._models[agent] = event.model
            case events.MessageStart():
                if failed := self._open.get(agent):
                    failed["at"] = event.at
                call = {"model": self._models[agent], "tokens": 0, "usd": 0, "status": "failed"}
                self._open[agent] = {"at": event.at} | call
                self._steps.append(self._open[agent])
            case events.MessageEnd(message=message) if step := self._open.pop(agent, None):
                del step["status"]
                step |= {"at": event.at, "model": message.model or step["model"]}
                if usage := message.usage:
                    step |= {"tokens": usage.tokens, "usd": usage.cost_usd}
            case events.ToolEnd(call=tool, result=result):
                facts = {"tool": tool.name, "status": result.status, "seconds": event.seconds}
                self._steps.append({"at": event.at} | facts)
            case events.AgentEnd(outcome=outcome) if step := self._open.pop(agent, None):
                self._cut_short(step, outcome, event.at)

    def _cut_short(self, step: Step, outcome: Outcome, at: float) -> None:
        if outcome.reason == "max_budget_usd":  # It was never made.
            self._steps.remove(step)
        else:
            step |= {"at": at, "status": "failed" if outcome.error else "cancelled"}
