"""Builds the assistant's message from chunks, whichever SDK they came through."""

import json
from dataclasses import replace

from agent.messages import Message, ToolCall, Usage, new_id
from agent.models.base import RUNAWAY, Json, OnText, Request
from agent.models.failures import ProviderFault
from agent.models.layout import Layout
from agent.models.prices import LONGEST_ANSWER, Listing
from agent.models.prompt import Prompt
from agent.models.tokens import BYTES_A_TOKEN, PER_MESSAGE, estimate_tokens, size_of
from agent.models.tool_calls import CallJoiner, StreamedCall
from agent.models.wires.responses import FEWEST_TOKENS

CUT = {"length", "max_tokens", "max_output_tokens", "model_length"}
BROKEN = {"error", "abort", "insufficient_system_resource", "network_error"}
LONG_WRITES = ("ephemeral_1h_input_tokens", "ephemeral_12h_input_tokens", "ttl_12h_tokens")
SHORTEST_LOOP = 4_000
"""Tokens. A shorter answer costs little to ask for again."""
_REFRAIN, _REPEATS = 400, 8
"""An answer is in a loop when its last so many characters are in it so many times."""


class Accumulator:
    def __init__(self, prompt: Prompt, on_text: OnText | None) -> None:
        self._prompt = prompt
        self._on_text = on_text
        self._text: list[str] = []
        self._half = ""
        self._joiner = CallJoiner({tool["name"] for tool in prompt.tools})
        self._layout = Layout()
        self._size = 0
        self._reasoning: list[str] = []
        self._drafts: list[str] = []
        self._reasoning_key = "reasoning_content"
        self._thinking_blocks: list[Json] = []
        self._reasoning_details: list[Json] = []
        self._usage: Json = {}
        self._finish_reason = ""
        self._is_done = False
        self.began = False
        self.given_up = False
        """The provider has the prompt, and may charge for it, though nothing came."""

    @property
    def written(self) -> int:
        """Tokens so far, by estimate: text, reasoning and calls."""
        return self._size // BYTES_A_TOKEN

    @property
    def is_ending(self) -> bool:
        return bool(self._finish_reason)

    @property
    def is_looping(self) -> bool:
        if self.written < SHORTEST_LOOP:
            return False
        strands = [self._text, self._reasoning, self._drafts]
        strands += [call.pieces for call in self._joiner.calls]
        longest = max(map("".join, strands), key=len)
        return longest.count(longest[-_REFRAIN:]) >= _REPEATS

    def cut_off(self) -> None:
        """End it midway, where no count of the provider's is final."""
        self._finish_reason, self._usage = RUNAWAY, {}

    def take(self, chunk: Json) -> None:
        if error := chunk.get("error"):
            raise ProviderFault.within(error)
        if usage := chunk.get("usage"):
            self._usage = usage
        self._is_done = self._is_done or "done" in chunk
        for choice in chunk.get("choices") or ():
            self.began = True
            reason = _finish_reason(choice)
            if delta := choice.get("delta"):
                self._take_delta(delta)
            if (whole := choice.get("message")) and (reason or not delta):
                self._take_whole(whole)
                reason = reason or "stop"
            if reason and self._finish_reason not in CUT:
                self._finish_reason = reason

    def check_finished(self) -> None:
        """A server that gives no finish reason must show in another way that it got to the end."""
        if self._finish_reason:
            is_finished = self._finish_reason not in BROKEN
        elif calls := self._joiner.calls:
            is_finished = all(c.is_whole or (self._is_done and not c.pieces) for c in calls)
        else:
            is_finished = self._is_done and bool(self._usage.get("completion_tokens"))
        if not is_finished:
            raise ProviderFault("The answer broke off before it was finished.")

    def message(self, request: Request, model: str, listing: Listing) -> Message:
        calls = self._joiner.finished()
        if (ending := self._ending(bool(calls))) == RUNAWAY:
            calls, self._layout = [], Layout()  # Only the text is kept: a call may be half written.
        used = {call.id for message in request.messages for call in message.tool_calls}
        for call in calls:
            # Some servers send no ids, or count from "call_0" in every answer.
            if len(call.id) < 9 or call.id in used:
                call.id = f"call_{new_id()}"
            used.add(call.id)
        answer = Message(
            role="assistant",
            origin="model",
            content="".join(self._text),
            tool_calls=tuple(
                ToolCall(id=call.id, name=_whole(call.name), arguments=_whole(call.arguments))
                for call in calls
            ),
            model=model,
            cache_seconds=self._prompt.cache.seconds,
            finish_reason=ending,
            provider_data=self._provider_data(calls),
        )
        return answer.model_copy(update={"usage": self._priced_usage(request, listing)})

    def spent_so_far(self, request: Request, listing: Listing) -> Usage:
        read, written = estimate_tokens(request), PER_MESSAGE + self.written
        return listing.priced(Usage(input_tokens=read, output_tokens=written, estimated=True))

    def _ending(self, has_calls: bool) -> str:
        # Some servers call a cut answer finished, but their count gives it away.
        limit = self._prompt.max_tokens
        limits = (limit, max(limit, FEWEST_TOKENS)) if limit else ()
        counted = self._usage.get("completion_tokens") or 0
        if self._finish_reason in CUT or counted in limits:
            # The provider's limit often comes before ours, and what is merely cut is continued.
            return RUNAWAY if counted >= LONGEST_ANSWER or self.is_looping else "length"
        if self._finish_reason in ("content_filter", RUNAWAY):
            return self._finish_reason
        return "tool_calls" if has_calls else "stop"

    def _take_whole(self, message: Json) -> None:
        """Some streams end with the whole message, of which only the new counts."""
        calls = () if self._joiner.calls else _calls_in(message)
        new = {} if self._text or self._reasoning else dict(message)
        new["content"] = None if self._text else message.get("content")
        numbered = [call | {"index": index} for index, call in enumerate(calls)]
        self._take_delta(new | {"tool_calls": numbered, "function_call": None})

    def _take_delta(self, delta: Json) -> None:
        if part := delta.get("part"):
            self._layout.add(part)
        text = delta.get("content") or delta.get("refusal")
        if isinstance(text, list):
            text = "".join(part.get("text", "") for part in text)
        if text:
            self._take_text(text)
        if len(delta) == 1 and text:
            return
        for piece in _calls_in(delta):
            self._joiner.take(piece)
            if not part:  # Else its pieces have come as drafts.
                self._size += size_of(str((piece.get("function") or piece).get("arguments") or ""))
        if draft := delta.get("draft"):
            self._drafts.append(draft)
            self._size += size_of(draft)
        key = "reasoning_content" if delta.get("reasoning_content") else "reasoning"
        if (reasoning := delta.get(key)) and isinstance(reasoning, str):
            self._reasoning_key = key
            self._reasoning.append(reasoning)
            self._size += size_of(reasoning)
        for block in delta.get("thinking_blocks") or ():
            self._take_thinking(block)
        self._reasoning_details += delta.get("reasoning_details") or ()

    def _take_text(self, text: str) -> None:
        text, self._half = self._half + text, ""
        if "\ud800" <= text[-1] <= "\udbff":  # The rest of this emoji may be in the next chunk.
            text, self._half = text[:-1], text[-1]
        if text := _whole(text):
            text = self._layout.place(text)
            if self._on_text:
                self._on_text(text, len(self._text))
            self._text.append(text)
            self._size += size_of(text)

    def _take_thinking(self, piece: Json) -> None:
        """A block's text comes in pieces, and its signature closes it."""
        blocks = self._thinking_blocks
        still_open = blocks and blocks[-1]["type"] == "thinking" and not blocks[-1].get("signature")
        if still_open and piece["type"] == "thinking":
            so_far, more = blocks.pop().get("thinking") or "", piece.get("thinking") or ""
            # The signed piece may repeat the whole text.
            repeats = piece.get("signature") and more == so_far
            piece = piece | {"thinking": so_far if repeats else so_far + more}
        blocks.append(piece)

    def _provider_data(self, calls: list[StreamedCall]) -> Json | None:
        signed = [b for b in self._thinking_blocks if b.get("signature") or b.get("data")]
        message: Json = {"thinking_blocks": signed, "reasoning_details": self._reasoning_details}
        if not signed and (calls or self._prompt.needs_reasoning):
            message[self._reasoning_key] = "".join(self._reasoning)
        data = {
            "message": {key: value for key, value in message.items() if value},
            "calls": {call.id: call.signature for call in calls if call.signature},
            "layout": self._layout.stored(),
        }
        kept = {key: value for key, value in data.items() if value}
        return dict(json.loads(_whole(json.dumps(kept, ensure_ascii=False)))) if kept else None

    def _priced_usage(self, request: Request, listing: Listing) -> Usage:
        reported = self._usage
        if not reported.get("prompt_tokens"):
            return self.spent_so_far(request, listing)
        details = reported.get("prompt_tokens_details") or {}
        prompt = reported["prompt_tokens"]
        # Some providers count reasoning in the total alone, and charge for it as output.
        beyond_prompt = (reported.get("total_tokens") or 0) - prompt
        usage = Usage(
            input_tokens=prompt,
            output_tokens=max(reported.get("completion_tokens") or 0, beyond_prompt),
            cached_tokens=details.get("cached_tokens") or 0,
        )
        writes = reported.get("cache_creation_input_tokens") or details.get("cache_write_tokens")
        long_writes = min(writes, self._long_writes(request, details)) if writes else 0
        usage = listing.priced(usage, writes or 0, long_writes)
        stated = reported.get("cost")
        if usage.cost_usd is None and isinstance(stated, float) and stated > 0:
            return usage.model_copy(update={"cost_usd": stated})
        return usage

    def _long_writes(self, request: Request, details: Json) -> int:
        """As the provider reports them. Some proxies do not, and then it is what was asked for."""
        for key in ("cache_write_tokens_details", "cache_creation_token_details"):
            if split := details.get(key):
                return sum(split.get(name) or 0 for name in LONG_WRITES)
        plan = self._prompt.cache
        if plan.history_ttl:
            return int(self._usage["prompt_tokens"])
        if plan.start_ttl and not details.get("cached_tokens"):
            return estimate_tokens(replace(request, messages=(), notes=()))
        return 0


def _finish_reason(choice: Json) -> str:
    """litellm and OpenRouter say "tool_calls" of a cut answer too, and keep the provider's word."""
    if not (reason := choice.get("finish_reason")):
        return ""
    native = (choice.get("provider_specific_fields") or choice).get("native_finish_reason")
    return "length" if str(native).lower() in CUT else str(reason).lower()


def _calls_in(delta: Json) -> list[Json]:
    calls = delta.get("tool_calls")
    if not calls and (legacy := delta.get("function_call")):
        return [{"function": legacy}]
    return [calls] if isinstance(calls, dict) else calls or []


def _whole(text: str) -> str:
    """Join the halves of each emoji. A lone one could be neither stored nor sent."""
    return (
        text
        if text.isascii()
        else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    )
