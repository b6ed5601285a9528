import logging
import re
from contextlib import suppress
from urllib.parse import quote

from aiohttp import web

from channels.errors import ChannelError, Undeliverable
from channels.markup import inert
from channels.messages import Address, Attachment, File, InboundMessage, Part
from channels.payloads import Json, parse_json, reading_event
from channels.protocol import Capabilities, Channel, Host
from channels.teams.api import Api
from channels.teams.events import address_of, read_activity, sender_of
from channels.teams.files import Files
from channels.teams.settings import Settings, is_person
from channels.teams.signatures import TEAMS, Signatures
from channels.webhooks import Forged, webhook

log = logging.getLogger(__name__)
HOME = "home"
"""Remembers the service URL of the bot's own organisation, for messages that answer nothing."""
ANY_REGION = "https://smba.trafficmanager.net/teams"


class Teams(Channel):
    capabilities = Capabilities(
        max_reply_chars=8000,  # Teams takes 40,000, and a line break grows to four.
        markup="html",
        max_buttons=6,
        max_file_bytes=50 << 20,  # OneDrive takes under 60 MiB in one request.
        command_prefix="!",
        preview_interval=4,  # With typing, that is the 1,800 calls an hour that a chat may have.
        acknowledge_interval=4,
    )

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._home = ""

    async def setup(self, host: Host) -> None:
        self._host, self._api = host, Api(host.http, self._settings)
        self._files = Files(host.http, self._api, self._settings)
        self._signatures = Signatures(self._settings.client_id, self._api.signing_keys)
        await self._api.token.get()
        await self._signatures.load()
        host.mount(webhook(self._on_activity))

    async def _on_activity(self, request: web.Request, body: bytes) -> web.Response | None:
        service = await self._signatures.vouched_service(request.headers.get("Authorization", ""))
        activity = parse_json(body)
        with reading_event():
            if activity["serviceUrl"].rstrip("/") != service:
                raise Forged("The token is for another service URL.")
            if activity["channelId"] != TEAMS:
                raise Forged("This bot answers only in Teams.")
            if activity["type"] == "invoke" and activity["name"] == "fileConsent/invoke":
                return await self._on_consent(activity, service)
            message = await read_activity(activity, service, self._files)
            is_ours = activity["conversation"].get("tenantId") == self._settings.tenant_id
        if message:
            await self._host.accept(message)
        if is_ours and service != self._home:
            await self._host.remember(HOME, service)
            self._home = service
        return None

    async def _on_consent(self, activity: Json, service: str) -> web.Response | None:
        """On an error Teams tells the person, and the offer stays for another try."""
        consent, chat = activity["value"], address_of(activity, service)
        if consent["action"] != "accept":
            return None
        try:
            card = await self._files.upload(consent, sender_of(activity).id)
            await self._post(chat, {"type": "message", "attachments": [card]})
        except ChannelError as error:
            log.warning("A file that was accepted could not be handed over: %s", error)
            return web.Response(status=502, text="The file was not handed over.")
        if offer := activity.get("replyToId"):
            with suppress(ChannelError):
                await self.drop_preview(chat, offer)
        return None

    async def acknowledge(self, message: InboundMessage) -> None:
        await self._post(message.address, {"type": "typing"})

    async def send_reply(self, to: Address, part: Part) -> str:
        # Teams shows text with a card as two messages, which one edit cannot make.
        if part.replaces and not (part.file or part.buttons):
            with suppress(Undeliverable):  # The preview was deleted.
                return await self.show_preview(to, part)
        sent = await (self._send_file(to, part.file) if part.file else self._post(to, _text(part)))
        if part.replaces:
            with suppress(ChannelError):
                await self.drop_preview(to, part.replaces)
        return sent

    async def show_preview(self, to: Address, part: Part) -> str:
        if not part.replaces:
            return await self._post(to, _text(part))
        await self._api.connector("PUT", await self._url(to, part.replaces), _text(part))
        return part.replaces

    async def drop_preview(self, to: Address, preview: str) -> None:
        with suppress(Undeliverable):
            await self._api.connector("DELETE", await self._url(to, preview))

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        return await self._files.download(attachment, max_bytes)

    async def diagnose(self) -> list[str]:
        if await self._host.recall(HOME):
            return []
        return [
            "Teams has not called from the organisation in `tenant_id` yet. Set the Azure Bot's "
            f"messaging endpoint to {self._host.webhook_url}, and write to the bot."
        ]

    async def _send_file(self, to: Address, file: File) -> str:
        """Only a personal chat takes files, and only if the app's manifest has `supportsFiles`."""
        if is_person(to.chat) and (offer := await self._files.offer(file, to.chat)):
            with suppress(Undeliverable):
                return await self._post(to, {"type": "message", "attachments": [offer]})
        url, name = await self._host.publish(file), inert(file.name, "html")
        return await self._post(to, _text(Part(text=f'{name}: <a href="{url}">{url}</a>')))

    async def _post(self, to: Address, activity: Json) -> str:
        return await self._api.connector("POST", await self._url(to), activity)

    async def _url(self, to: Address, activity: str = "") -> str:
        """Of a conversation's activities, or of one of them."""
        service, _, conversation = to.via.partition(" ")
        if not to.via:
            service = await self._host.recall(HOME) or ANY_REGION
            conversation = (
                await self._open_chat(service, to.chat) if is_person(to.chat) else to.chat
            )
        thread = f";messageid={to.thread}" if to.thread else ""
        url = f"{service}/v3/conversations/{quote(conversation + thread, safe='')}/activities"
        return f"{url}/{quote(activity, safe='')}" if activity else url

    async def _open_chat(self, service: str, person: str) -> str:
        """Teams returns the one that exists, if there is one."""
        chat = {
            "bot": {"id": f"28:{self._settings.client_id}"},
            "members": [{"id": person}],
            "tenantId": self._settings.tenant_id,
            "channelData": {"tenant": {"id": self._settings.tenant_id}},
        }
        return await self._api.connector("POST", f"{service}/v3/conversations", chat)


def _text(part: Part) -> Json:
    """As HTML: in Markdown, Teams would read tags and fetch any picture that the model names."""
    html = part.text if part.formatted else inert(part.plain, "html")
    pieces = re.split(r"(<pre>.*?</pre>)", html, flags=re.DOTALL)
    pieces[::2] = map(_keep_spacing, pieces[::2])
    message: Json = {"type": "message", "textFormat": "xml", "text": "".join(pieces)}
    if not part.buttons:
        return message
    actions = [
        {"type": "Action.Submit", "title": button.label, "data": {"command": button.command}}
        for button in part.buttons
    ]
    card = {"type": "AdaptiveCard", "version": "1.4", "body": [], "actions": actions}
    attached = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    return message | {"attachments": [attached]}


def _keep_spacing(html: str) -> str:
    return re.sub(r"(?<![^\n ]) ", "\xa0", html).replace("\n", "<br>")
