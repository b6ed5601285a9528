import asyncio
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from urllib.parse import parse_qsl

from aiohttp import web
from multidict import MultiDict
from twilio.request_validator import RequestValidator
from yarl import URL

from channels import transport
from channels.errors import ChannelError, Undeliverable, Unreadable, WindowClosed
from channels.markup import inert, spell_out, units
from channels.messages import Address, Attachment, Button, File, InboundMessage, Part
from channels.notes import lines, unread
from channels.payloads import Malformed, reading_event
from channels.protocol import Capabilities, Channel, Host
from channels.webhooks import Forged, webhook
from channels.whatsapp.api import TRIAL, Transport
from channels.whatsapp.catch_up import LOST, TwilioCatchUp
from channels.whatsapp.events import PREFIX, read_message, read_report
from channels.whatsapp.settings import Settings

MEDIA = re.compile("image/(jpeg|png)|audio/(ogg|mpeg|mp4)|video/mp4|/pdf|/vcard|officedocument")
MAX_IMAGE_BYTES = 5_000_000
MAX_FORM_BYTES = 128 << 10  # A form has to be parsed before its signature can be checked.


class WhatsApp(Channel):
    capabilities = Capabilities(
        max_reply_chars=1600,
        markup="whatsapp",
        max_buttons=3,
        max_file_bytes=16_000_000,
        voice_mime="audio/ogg",
        acknowledge_interval=20,
        reply_window=24 * 3600,
        reports_delivery=True,
        opens_links=True,
    )

    def __init__(self, settings: Settings) -> None:
        self.settings, self.number = settings, PREFIX + settings.number
        self.validator = RequestValidator(settings.auth_token.get_secret_value())

    async def setup(self, host: Host) -> None:
        self.host, self.twilio = host, Transport(self.settings, host.http)
        self.is_trial = (await self.twilio.client.api.account.fetch_async()).type == "Trial"
        self.catch_up = TwilioCatchUp(self.twilio, host)
        if host.webhook_url is None:
            self.capabilities = replace(self.capabilities, reports_delivery=False)
        host.mount(webhook(self._on_request, MAX_FORM_BYTES))
        host.listen(self.catch_up.run)

    async def _on_request(self, request: web.Request, body: bytes) -> web.Response:
        with reading_event():
            form = MultiDict(parse_qsl(body.decode(), keep_blank_values=True, max_num_fields=200))
        # Twilio signs the public address, which a proxy's request no longer shows.
        query = request.rel_url.raw_query_string
        url = f"{self.host.webhook_url}?{query}" if query else self.host.webhook_url
        signature = request.headers.get("X-Twilio-Signature", "")
        if not (self.host.webhook_url and self.validator.validate(url, form, signature)):
            raise Forged("The signature fits neither this address nor this Auth Token.")
        if "AccountSid" not in form:
            raise Malformed("The body is not one of Twilio's forms.")
        with reading_event():
            to_us = form.get("To") == self.number
            message = read_message(form) if to_us else None
            report = read_report(form) if "MessageStatus" in form and not to_us else None
        if report:
            await self.host.accept(report)
        elif message:
            if not form.get("ButtonPayload") and (sid := form.get("OriginalRepliedMessageSid")):
                message = message.model_copy(update={"quoted": await self._text_of(sid)})
            await self.catch_up.accept(message)
        return web.Response(text="<Response/>", content_type="text/xml")

    async def _text_of(self, sid: str) -> str:
        with suppress(ChannelError, TimeoutError):
            async with asyncio.timeout(2):
                entry = await self.twilio.client.messages(sid).fetch_async()
                return lines(entry.body, unread("its file") if int(entry.num_media or 0) else "")
        return unread("the message that this replies to")

    async def acknowledge(self, message: InboundMessage) -> None:
        url = "https://messaging.twilio.com/v2/Indicators/Typing.json"
        await self.twilio.post(url, data={"channel": "whatsapp", "messageId": message.platform_id})

    async def send_reply(self, to: Address, part: Part) -> str:
        if part.file:
            return await self._send_file(to, part.file)
        text = part.text if part.formatted else inert(part.plain, "whatsapp")
        if part.buttons:
            if sid := await self._send_buttons(to, text, part.buttons):
                return sid
            text += "\n\n" + spell_out(part.buttons, self.capabilities.command_prefix)
        return await self._send(to, body=text)

    async def _send(self, to: Address, *, reported: bool = True, **content: str) -> str:
        if reported and self.host.webhook_url:
            # The fragment makes Twilio try a callback again after a 5xx.
            content["status_callback"] = f"{self.host.webhook_url}#rc=3&rp=all"
        messages = self.twilio.client.messages
        sent = await messages.create_async(to=PREFIX + to.chat, from_=self.number, **content)
        return str(sent.sid)

    async def _send_file(self, to: Address, file: File) -> str:
        link = await self.host.publish(file)
        too_large = file.mime.startswith("image/") and file.path.stat().st_size > MAX_IMAGE_BYTES
        if too_large or not MEDIA.search(file.mime):
            return await self._send(to, body=f"{inert(file.name, 'whatsapp')}\n{link}")
        return await self._send(to, media_url=link)

    async def _send_buttons(self, to: Address, text: str, buttons: Sequence[Button]) -> str | None:
        """None if they cannot go as buttons."""
        if units(text) > 1024 or any(units(b.label) > 20 or len(b.command) > 200 for b in buttons):
            return None
        values = [text, *(value for b in buttons for value in (b.label, b.command))]
        variables = {str(n): value for n, value in enumerate(values, 1)}
        key = f"quick-reply:v1:{self.settings.account_sid}:{len(buttons)}"
        if not (template := await self.host.recall(key)):
            try:
                template = await self._create_template(len(buttons))
            except ChannelError:
                return None
            await self.host.remember(key, template)
        await self.catch_up.note_labels([button.label for button in buttons])
        try:
            filled = json.dumps(variables, ensure_ascii=False)
            return await self._send(to, content_sid=template, content_variables=filled)
        except WindowClosed:
            raise
        except Undeliverable as refusal:
            if "21655" in str(refusal):  # Someone deleted the template.
                await self.host.remember(key, "")
            return None

    async def _create_template(self, count: int) -> str:
        """All of it is variables, so one serves every message and holds nobody's words."""
        slots = [f"{{{{{n}}}}}" for n in range(1, 2 * count + 2)]
        actions = [{"title": slots[n], "id": slots[n + 1]} for n in range(1, len(slots), 2)]
        content = {
            "friendly_name": f"pulsegate_{count}_buttons",
            "language": "en",
            "types": {"twilio/quick-reply": {"body": slots[0], "actions": actions}},
        }
        created = await self.twilio.post("https://content.twilio.com/v1/Content", json=content)
        return str(created["sid"])

    async def invite(self, to: Address) -> bool:
        if template := self.settings.template:
            values = self.settings.template_variables
            variables = {"content_variables": json.dumps(values)} if values else {}
            await self._send(to, reported=False, content_sid=template, **variables)
        return bool(template)

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        if not attachment.ref:
            raise Unreadable(LOST[attachment.name])
        # Only the path is taken from the message, so the credentials go nowhere but to Twilio.
        url = self.settings.locate("https://api.twilio.com" + URL(attachment.ref).raw_path)
        http, basic = self.host.http, self.twilio.authorization
        return (await transport.download(http, url, max_bytes, authorization=basic)).body

    async def diagnose(self) -> Sequence[str]:
        return [TRIAL] if self.is_trial else []
