"""A model that names the messages it answers, and misbehaves when a message asks it to."""

import asyncio
import re

from aiohttp import web

from agent.sessions import summaries
from tests.chaos.record import TOKEN, Answer
from tests.fakes.model import Failure, Reply, text_of

EFFECTS = "effects"
"""The file in each workspace to which commands append."""
STUMBLES = ("hang", "break-off", "nonsense", "overloaded")
"""Kinds of message at which the model fails once."""
HOPELESS = "hopeless"
"""The kind at which it fails every time."""

_LONG_PARAGRAPHS = 5
_NOT_THEIR_WORDS = re.compile(r"<context>\n.*</context>|^> [^\n]*", re.S | re.M)


class Mind:
    """Give it to `FakeModel.answer_with`."""

    def __init__(self, record, server, pause):
        self.record, self.server, self.pause = record, server, pause
        self.stumbled = set()

    async def __call__(self, body):
        self.server.requests.clear()
        self.server.headers.clear()
        rows = body["messages"]
        if summaries.INSTRUCTIONS[:40] in text_of(rows[0]):
            return "They wrote, and were answered."
        ends = [
            i for i, m in enumerate(rows) if m["role"] == "assistant" and not m.get("tool_calls")
        ]
        turn = rows[ends[-1] + 1 :] if ends else rows
        if not (asked := self._messages(turn)):
            return "There is nothing to answer."
        chat = asked[-1].chat
        for other in self._messages(rows):
            if other.chat.session != chat.session:
                self.record.faults.append(("misrouted", f"{other} is in the prompt of {chat}"))
        # A turn that failed leaves its messages behind, perhaps from the person's other channel.
        asked = [message for message in asked if message.chat is chat]
        await asyncio.sleep(self.pause * (asked[-1].number % 7) / 3)
        return await self._stumble(asked) or self._command(asked, turn) or self._answer(asked)

    def _messages(self, rows):
        words = (_NOT_THEIR_WORDS.sub("", text_of(m)) for m in rows if m["role"] == "user")
        numbers = dict.fromkeys(TOKEN.findall("\n".join(words)))
        return [self.record.messages[int(number)] for number in numbers]

    async def _stumble(self, asked):
        if asked[-1].kind == HOPELESS:
            return Failure(500)
        if not (fresh := [m for m in asked if m.kind in STUMBLES and m not in self.stumbled]):
            return None
        self.stumbled.update(fresh)
        self.record.injected[f"model: {fresh[0].kind}"] += 1
        match fresh[0].kind:
            case "hang":
                await asyncio.Event().wait()  # Until the caller hangs up.
            case "break-off":
                return Reply("Let me think about that for a moment", break_after=5, pause=0.3)
            case "nonsense":
                return web.Response(text="<html>It works!</html>", content_type="text/html")
        return Failure(503)

    def _command(self, asked, turn):
        """Each message's command is asked for once, unless the history has forgotten it."""
        calls = [each["function"]["arguments"] for m in turn for each in m.get("tool_calls", ())]
        called = set(TOKEN.findall(" ".join(calls)))
        for result in (text_of(m) for m in turn if m["role"] == "tool"):
            self.record.ran.update(map(int, re.findall(r"^done (\d+)$", result, re.M)))
        numbers = [m.number for m in asked if m.kind == "tool" and str(m.number) not in called]
        commands = [f"echo m{n} >> {EFFECTS} && echo done {n}" for n in numbers]
        return commands and Reply(calls=[("bash", {"command": each}) for each in commands])

    def _answer(self, asked):
        is_long = any(message.kind == "long" for message in asked)
        answer = Answer(len(self.record.answers), asked, _LONG_PARAGRAPHS if is_long else 1)
        self.record.answers.append(answer)
        filler = "Thus. " + "x" * 1000 if is_long else "Here is"
        return "\n\n".join(f"{filler} a{answer.number}p{n}" for n in range(answer.paragraphs))
