"""A run's events as OpenTelemetry spans. They hold no text, no arguments and nobody's id."""

from dataclasses import dataclass

from agent import events
from agent.extras import needs_extra
from agent.run import Run
from gateway.core.turns.turn import Turn

with needs_extra("traces"):
    from opentelemetry.context import Context
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor
    from opentelemetry.trace import Span, StatusCode, Tracer, set_span_in_context

_PATH = "/v1/traces"
_EXPORT_SECONDS = 3

Facts = dict[str, str | int]


class Exporter:
    """Sends from a thread, through a bounded queue, so that no turn waits for the collector."""

    def __init__(self, endpoint: str) -> None:
        self.endpoint = endpoint
        resource = Resource.create({"service.name": "pulsegate"})
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        exporter = OTLPSpanExporter(endpoint.removesuffix(_PATH) + _PATH, timeout=_EXPORT_SECONDS)
        self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer("pulsegate")

    def listener(self, turn: Turn, run: Run) -> events.Listener:
        facts: Facts = {
            "pulsegate.tenant": turn.tenant.name,
            "pulsegate.reference": turn.entry.id,
            "pulsegate.purpose": run.purpose,
            "pulsegate.channel": turn.entry.address.channel if turn.entry.address else "",
        }
        return _Spans(self._tracer, facts).hear

    def close(self) -> None:
        self._provider.shutdown()


@dataclass(slots=True)
class _Agent:
    span: Span
    tools: tuple[str, ...]
    depth: int
    step: Span | None = None
    """An agent makes one call at a time, to its model or to a tool."""


class _Spans:
    def __init__(self, tracer: Tracer, facts: Facts) -> None:
        self._tracer, self._facts = tracer, facts
        self._agents: dict[tuple[str, int], _Agent] = {}

    def hear(self, event: events.Event) -> None:
        if isinstance(event, events.AgentStart):
            self._agents[event.session, event.depth] = self._begin(event)
        elif agent := self._agents.get((event.session, event.depth)):
            self._follow(agent, event)

    def _begin(self, event: events.AgentStart) -> _Agent:
        above = (each for each in reversed(self._agents.values()) if each.depth < event.depth)
        parent = next((each.step or each.span for each in above), None)
        span = self._start("sub-agent" if event.depth else "turn", parent, event, self._facts)
        return _Agent(span, event.tools, event.depth)

    def _follow(self, agent: _Agent, event: events.Event) -> None:
        match event:
            case events.MessageStart():
                self._step(agent, "chat", event, {"gen_ai.operation.name": "chat"})
            case events.MessageEnd(message=message):
                facts: Facts = {"gen_ai.response.model": message.model}
                if usage := message.usage:
                    facts["gen_ai.usage.input_tokens"] = usage.input_tokens
                    facts["gen_ai.usage.output_tokens"] = usage.output_tokens
                _end_step(agent, event, facts, failed=False)
            case events.ToolStart(call=call):
                # A name that the model made up could hold anything.
                name = call.name if call.name in agent.tools else "unknown"
                self._step(agent, f"execute_tool {name}", event, {"gen_ai.tool.name": name})
            case events.ToolEnd(result=result):
                failed = result.status == "error"
                _end_step(agent, event, {"pulsegate.status": result.status}, failed=failed)
            case events.AgentEnd(outcome=outcome):
                failed = outcome.status == "failed"
                _end_step(agent, event, {}, failed=failed)
                facts = {"pulsegate.status": outcome.status, "pulsegate.reason": outcome.reason}
                _end(agent.span, event, facts, failed=failed)
                del self._agents[event.session, event.depth]

    def _step(self, agent: _Agent, name: str, event: events.Event, facts: Facts) -> None:
        # A call that is still open has failed, and this is the next try.
        _end_step(agent, event, {}, failed=True)
        agent.step = self._start(name, agent.span, event, facts)

    def _start(self, name: str, parent: Span | None, event: events.Event, facts: Facts) -> Span:
        context = set_span_in_context(parent) if parent else Context()
        return self._tracer.start_span(name, context, attributes=facts, start_time=_moment(event))


def _end_step(agent: _Agent, event: events.Event, facts: Facts, *, failed: bool) -> None:
    if agent.step:
        _end(agent.step, event, facts, failed=failed)
        agent.step = None


def _end(span: Span, event: events.Event, facts: Facts, *, failed: bool) -> None:
    span.set_attributes(facts)
    if failed:
        span.set_status(StatusCode.ERROR)
    span.end(_moment(event))


def _moment(event: events.Event) -> int:
    return round(event.at * 1e9)
