import hmac
from contextlib import suppress
from urllib.parse import quote

from aiohttp import web

from channels.errors import NotStored, Undeliverable, Unreadable
from channels.messages import Address, Attachment, InboundMessage, Part
from channels.payloads import Json, parse_json, reading_event
from channels.protocol import Capabilities, Channel, Host
from channels.webhooks import check_signature, webhook
from channels.zoom.api import Api, NoSuchMessage
from channels.zoom.events import button_value, read_event, via
from channels.zoom.gaps import LAST_STORED, Gaps
from channels.zoom.settings import Settings

HOME = "home"
"""Remembers the `via` of the bot's own account, for messages that answer nothing."""


class Zoom(Channel):
    capabilities = Capabilities(
        max_reply_chars=4096,
        markup="zoom",
        max_buttons=5,
        max_file_bytes=50 << 20,
        voice_mime="audio/mpeg",
        command_prefix="!",
        preview_interval=5,  # Edits count against a daily limit that the whole account shares.
    )

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._has_home = False

    async def setup(self, host: Host) -> None:
        self._host, self._api = host, Api(host.http, self._settings)
        await self._api.token.get()
        self._gaps = Gaps(host, await host.recall(LAST_STORED))
        host.mount(webhook(self._on_webhook))

    async def _on_webhook(self, request: web.Request, body: bytes) -> web.Response | None:
        # The signature comes first: answering an unsigned challenge would sign a forger's text.
        secret, header = self._settings.secret_token.get_secret_value(), request.headers.get
        signed_at, signature = header("x-zm-request-timestamp", ""), header("x-zm-signature", "")
        check_signature(secret, signed_at, body, signature, self._gaps.excuses)
        event = parse_json(body)
        with reading_event():
            if event["event"] == "endpoint.url_validation":
                token = event["payload"]["plainToken"]
                proof = hmac.digest(secret.encode(), token.encode(), "sha256").hex()
                return web.json_response({"plainToken": token, "encryptedToken": proof})
            message = read_event(event)
            installer = via(event["payload"]) if event["event"] == "bot_installed" else ""
        if message:
            try:
                await self._host.accept(message)
            except NotStored:
                self._gaps.missed()
                raise
            await self._gaps.stored()
        # A channel may hold people from other accounts, so only a private chat shows our own.
        home = message.address.via if message and message.private else installer
        if home and not self._has_home:
            if not await self._host.recall(HOME):
                await self._host.remember(HOME, home)
            self._has_home = True
        return None

    async def acknowledge(self, message: InboundMessage) -> None:
        """Chatbots can neither type nor react."""

    async def send_reply(self, to: Address, part: Part) -> str:
        body = await self._sender(to) | await self._content(to, part)
        if part.replaces:
            with suppress(NoSuchMessage):
                await self._api.messages("PUT", _path(part.replaces), json=body)
                return part.replaces
        body |= {"to_jid": to.chat} | ({"reply_to": to.thread} if to.thread else {})
        return str((await self._api.messages("POST", json=body)).get("message_id", ""))

    async def show_preview(self, to: Address, part: Part) -> str:
        return await self.send_reply(to, part)

    async def drop_preview(self, to: Address, preview: str) -> None:
        with suppress(NoSuchMessage):
            await self._api.messages("DELETE", _path(preview), params=await self._sender(to))

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        raise Unreadable("Zoom does not let a chatbot open files")

    async def diagnose(self) -> list[str]:
        if self._settings.account_id or await self._host.recall(HOME):
            return []
        return ["Alerts cannot be sent yet. Set `account_id`, or write to the bot once."]

    async def _sender(self, to: Address) -> Json:
        account, _, user = (to.via or await self._host.recall(HOME) or "").partition(" ")
        if not (account := self._settings.account_id or account):
            raise Undeliverable(
                "the Zoom account is unknown: set `account_id`, or write to the bot"
            )
        user = user if "@conference." in to.chat else to.chat
        sender = {"robot_jid": self._settings.bot_jid, "account_id": account}
        return sender | {"user_jid": user} if user else sender

    async def _content(self, to: Address, part: Part) -> Json:
        formatted = part.formatted and not part.file
        text = part.text if formatted else part.plain
        if part.file:
            text = f"{part.file.name}: {await self._host.publish(part.file)}"
        body: list[Json] = [{"type": "message", "text": text}]
        if part.buttons:
            items = [
                {
                    "text": b.label[:40],
                    "value": button_value(b.command, to.thread),
                    "style": "Default",
                }
                for b in part.buttons
            ]
            body.append({"type": "actions", "items": items})
        return {"is_markdown_support": formatted, "content": {"body": body}}


def _path(message_id: str) -> str:
    return "/" + quote(message_id, safe="")
