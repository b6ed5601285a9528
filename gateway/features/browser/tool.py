"""The `browser` tool: where it may go, when typing asks, and what the model is shown."""

import asyncio
import base64
import re
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from pydantic import JsonValue
from yarl import URL

from agent.images import ImageError, fit_image
from agent.messages import Usage, new_id
from agent.models.base import Json
from agent.pool import NoPlace
from agent.sandbox import Grant
from agent.tools.base import Tool, ToolContext, ToolError, ToolResult, tool
from agent.tools.output import cap
from agent.tools.web import ask_guards, require_allowed
from agent.tools.workspace import Workspace, WorkspaceError
from gateway.core.turns.turn import Turn
from gateway.features.outside.exposure import Exposure, personal_approval
from gateway.features.outside.feature import PAGE

if TYPE_CHECKING:
    from agent.browser.browser import Browser

MOST_REDIRECTS = 10

_DESCRIPTION = (
    "For pages that need scripts, forms or a login. open takes url. click and type take a ref, "
    "such as e5, from the page. type also picks from a list. submit presses Enter."
)
_TYPING = "typing"
"""In an approval and then in its result's details: who may type on which host."""
_NO_PAGE = "No page is open: an idle browser is closed. Open the page again."
_BLANK = "It shows no text. Take a picture, or if it is a document, use web_fetch."
_ADVICE = {
    "ERR_TUNNEL": "The host is down, private, or not in the operator's tools.fetch_hosts.",
    "ERR_CERT": "The site's certificate is not valid. Tell the user, and try another source.",
    "Download is starting": "That is a file. Read it with web_fetch.",
    "was closed": "Open it again, or try another source.",
    "net::": "Check the URL, or try another source.",
    "": "Use read to see the page as it is now.",
}
"""By words of the error."""


def browser_tool(use: Callable[[Turn], AbstractAsyncContextManager["Browser"]]) -> Tool:
    async def browser(
        context: ToolContext,
        action: Literal["open", "read", "click", "type", "picture"],
        url: str = "",
        ref: str = "",
        text: str = "",
        submit: bool = False,
    ) -> ToolResult:
        from agent.browser.browser import BrowserError, CannotStart, NoPage

        _require_no_step_waits(context)
        turn: Turn = context.run.deps
        try:
            async with (
                use(turn) as own,
                turn.gateway.models.billed(turn, "chromium", "browser", Usage()),
            ):
                call = _Call(own, context, turn)
                match action:
                    case "open":
                        return await call.open(url)
                    case "click":
                        return await call.page(await call.do("click", ref=_ref(ref)))
                    case "type":
                        return await call.type(_ref(ref), text, submit)
                    case "picture":
                        return await call.picture()
                return await call.page(await call.do("read"))
        except NoPage:
            raise ToolError(_NO_PAGE) from None
        except NoPlace:
            raise ToolError("Your share of the browsers is busy. Use web_fetch, or wait.") from None
        except CannotStart as error:
            await turn.gateway.operator.tell("browser", f"The browser cannot start. {error}")
            raise ToolError("It cannot start, and the operator is told. Use web_fetch.") from None
        except BrowserError as error:
            raise ToolError(f"The browser closed: {error}. Open the page, or another.") from None

    return tool(browser, description=_DESCRIPTION)


@dataclass(frozen=True, slots=True)
class _Call:
    browser: "Browser"
    context: ToolContext
    turn: Turn

    async def do(self, action: str, **arguments: object) -> Json:
        answer = await self.browser.do(action, **arguments)
        if error := answer.get("error"):
            advice = next(text for words, text in _ADVICE.items() if words in error)
            raise ToolError(f"{error[:300].rstrip('.')}. {advice}")
        return answer

    async def open(self, given: str) -> ToolResult:
        route = [given.strip() if "://" in given else f"https://{given.strip()}"]
        allowed = Grant(hosts=self.turn.tenant.tools.fetch_hosts)
        while len(route) <= MOST_REDIRECTS:
            url = _web_address(route[-1])
            require_allowed(allowed, url.raw_host or "", url.port or 0)
            await ask_guards(self.context, route)
            # As we have read it, so that Chromium cannot find another host in it.
            answer = await self.do("open", url=str(url))
            if "redirect" not in answer:
                return await self.page(answer, {PAGE: True})
            route.append(answer["redirect"])
        raise ToolError("The page redirects too many times. Try another source.")

    async def type(self, ref: str, text: str, submit: bool) -> ToolResult:
        from agent.browser.browser import BrowserError

        approved = (self.context.call.resumed or {}).get(_TYPING)
        try:
            host = (await self.do("locate", ref=ref))["host"]
            leave = f"{self.turn.actor.person} {host}"
            if leave != approved and not await self._was_given(leave):
                shown = {"host": host, "text": text} | ({"submit": True} if submit else {})
                raise personal_approval({_TYPING: leave}, "question_typing", arguments=shown)
            answer = await self.do("type", ref=ref, text=text, submit=submit, host=host)
        except (BrowserError, ToolError) as error:
            if not approved:
                raise
            # The page may not last while a person decides, but their answer does.
            said = f"Nothing was typed. {str(error) or _NO_PAGE} Typing there will not ask again."
            return ToolResult(said, details={_TYPING: approved})
        return await self.page(answer, {_TYPING: leave})

    async def picture(self) -> ToolResult:
        answer, name = await self.do("picture"), f"page-{new_id()[:6]}.png"
        png, kept = base64.b64decode(answer["png"]), f"It is in your workspace as {name}."
        try:
            media = await asyncio.to_thread(fit_image, png)
            await asyncio.to_thread(Workspace(self.turn.workspace).write, name, png)
        except ImageError as error:
            raise ToolError(f"{error} Use read.") from None
        except WorkspaceError as error:
            kept = f"It is not in your workspace. {error}"
        return replace(await self.page(answer | {"text": kept}), media=(media,))

    async def page(self, answer: Json, details: dict[str, JsonValue] | None = None) -> ToolResult:
        head = [f"[From {answer['url']}]", answer.get("title"), *answer["remarks"]]
        text = "\n".join(filter(None, [*head, answer["text"] or _BLANK]))
        return ToolResult(await cap(text, self.context.run.workspace), details=details)

    async def _was_given(self, leave: str) -> bool:
        messages = await Exposure.of(self.context.run).since_new(self.context.run)
        return any((message.details or {}).get(_TYPING) == leave for message in messages)


def _require_no_step_waits(context: ToolContext) -> None:
    """Each field of a form would ask again, and a click would send it unfilled."""
    if any(each.call.name == context.call.name for each in context.run.waiting):
        raise ToolError("Not done, as an earlier step waits for approval. Repeat it after that.")


def _ref(given: str) -> str:
    if found := re.search(r"\b(f\d+)?e\d+\b", given):
        return found[0]
    raise ToolError("Give the ref of an element, such as e5, as the page last showed it.")


def _web_address(address: str) -> URL:
    with suppress(ValueError):
        url = URL(address)
        if url.scheme in ("http", "https") and url.raw_host and "\\" not in address:
            return url
    raise ToolError("Give url, as a valid http or https address.")
