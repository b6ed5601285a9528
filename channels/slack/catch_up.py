"""Slack retries an event for six minutes. After that, it is only in its chat's history."""

import logging
from collections.abc import Awaitable, Callable
from functools import partial

from channels.catch_up import CatchUp, patiently
from channels.errors import BadCredentials, Undeliverable
from channels.messages import InboundMessage
from channels.payloads import Json, Malformed, reading_event
from channels.protocol import Host
from channels.slack.api import Api
from channels.slack.events import read_message

log = logging.getLogger(__name__)

PARENT_SECONDS = 24 * 3600
"""A history shows no replies, only which posts have them. It is read this much further back."""
LISTING_SCOPES = {
    "im": "im:read",
    "mpim": "mpim:read",
    "public_channel": "channels:read",
    "private_channel": "groups:read",
}
"""What it takes to list the bot's conversations of each kind."""


class SlackCatchUp(CatchUp):
    def __init__(
        self,
        host: Host,
        api: Api,
        bot: str,
        receive: Callable[[InboundMessage], Awaitable[None]],
    ) -> None:
        # A socket says when it was down. Nothing says that a webhook's address was.
        settings = api.settings
        super().__init__(host, bot, None if settings.app_token else settings.catch_up_seconds)
        self._api, self._bot, self._receive = api, bot, receive

    async def take_since(self, since: int, now: float) -> float:
        threads: dict[str, set[str]] = {each: set() for each in await self._conversations()}
        for chat in await self.host.chats():
            threads.setdefault(chat.via or chat.chat, set()).update(filter(None, [chat.thread]))
        latest = float(since)
        for conversation, its_threads in threads.items():
            for message in await self._said_in(conversation, its_threads, since):
                latest = max(latest, float(message.platform_id))
                if message.id not in self.taken and not message.sender.is_bot:
                    await self._receive(message)
        return latest

    async def _conversations(self) -> list[str]:
        """All that the bot may answer in, since one may have begun during the outage."""
        rooms = self._api.settings.rooms
        found = list(rooms or ())
        # One kind at a time, so that a missing scope costs only its own.
        for kind in LISTING_SCOPES if rooms is None else ["im"]:
            listed = await self._list("users.conversations", types=kind, exclude_archived="true")
            found += [each["id"] for each in listed if not each.get("is_user_deleted")]
        return found

    async def _said_in(self, channel: str, threads: set[str], since: int) -> list[InboundMessage]:
        listed = await self._list(
            "conversations.history", channel=channel, oldest=since - PARENT_SECONDS
        )
        replied = {post["ts"]: post["latest_reply"] for post in listed if "latest_reply" in post}
        for thread in threads | replied.keys():
            if float(replied.get(thread, since)) >= since:
                listed += await self._list(
                    "conversations.replies", channel=channel, ts=thread, oldest=since
                )
        said = {}
        for each in listed:
            try:
                with reading_event():
                    if (sent_at := float(each["ts"])) >= since:
                        said[sent_at] = read_message(each | {"channel": channel}, self._bot)
            except Malformed as fault:
                log.warning("Skipping a message in the history of %s: %s", channel, fault)
        return [message for _, message in sorted(said.items()) if message]

    async def _list(self, method: str, **query: str | int) -> list[Json]:
        listed: list[Json] = []
        while True:
            params = query | {"limit": 200}
            try:
                page = await patiently(
                    partial(self._api.api_call, method, http_verb="GET", params=params)
                )
            except (Undeliverable, BadCredentials) as refusal:
                # A channel that the bot has left, or lacks the scope for, holds up no other.
                if isinstance(refusal, BadCredentials) and "missing_scope" not in str(refusal):
                    raise
                log.info(
                    "%s cannot be caught up on: %s", query.get("channel", "New chats"), refusal
                )
                return listed
            self.host.heard()
            listed += page["messages" if "channel" in query else "channels"]
            if not (cursor := (page["response_metadata"] or {}).get("next_cursor")):
                return listed
            query["cursor"] = cursor
