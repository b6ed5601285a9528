from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import parse_qs

from aiohttp import ClientSession, web
from yarl import URL

from channels import transport
from channels.catch_up import KnownChats
from channels.errands import Errands
from channels.errors import (
    BadCredentials,
    ChannelError,
    NotStored,
    RetryLater,
    Undeliverable,
    Unreadable,
)
from channels.host import keep_running
from channels.markup import inert
from channels.messages import Address, Attachment, File, InboundMessage, Part, Sender
from channels.names import Names
from channels.notes import lines, unread
from channels.payloads import Json, Malformed, parse_json, reading_event
from channels.protocol import Capabilities, Channel, Host
from channels.slack.api import Api
from channels.slack.catch_up import LISTING_SCOPES, SlackCatchUp
from channels.slack.events import CANVAS, read_event, read_message
from channels.slack.settings import Settings
from channels.sockets import Socket, open_socket
from channels.webhooks import check_signature, webhook

SCOPES = {"app_mentions:read", "chat:write", "files:read", "files:write", "im:write"}
SCOPES |= {"channels:history", "groups:history", "im:history", "mpim:history"}
SCOPES |= {"reactions:write", "users:read", *LISTING_SCOPES.values()}
THREAD_MESSAGES = 50


class Slack(Channel):
    capabilities = Capabilities(
        max_reply_chars=3000,  # What a section holds, and a message with buttons needs one.
        splits_at=4000,
        markup="mrkdwn",
        max_buttons=25,
        max_file_bytes=100 << 20,
        voice_mime="audio/mpeg",
        command_prefix="!",
        preview_interval=2,
        follow_ups=True,
    )

    def __init__(self, settings: Settings) -> None:
        self.settings, self.errands = settings, Errands()

    async def setup(self, host: Host) -> None:
        self.host, self.names = host, Names(self._look_up, self.errands)
        await self.identify(host.http)
        self.catch_up = SlackCatchUp(host, self.api, self.bot, self._receive)
        self.chats = KnownChats(host, self.errands)
        if self.settings.app_token:
            host.listen(self._hold_socket)
        else:
            host.mount(webhook(self._on_request))
            host.listen(self.catch_up.run)

    async def identify(self, http: ClientSession) -> str:
        self.api = Api(self.settings, http)
        identity = await self.api.auth_test()
        if not identity.get("bot_id"):
            raise BadCredentials('bot_token is not a bot\'s token, which starts with "xoxb-"')
        self.bot: str = identity["user_id"]
        self.scopes: str = identity.headers.get("X-OAuth-Scopes", "")
        self.bot_id = f"{identity['team_id']}/{self.bot}"
        return self.bot_id

    async def _on_request(self, request: web.Request, body: bytes) -> web.Response | None:
        assert self.settings.signing_secret
        timestamp = request.headers.get("X-Slack-Request-Timestamp", "")
        signature = request.headers.get("X-Slack-Signature", "")
        check_signature(self.settings.signing_secret.get_secret_value(), timestamp, body, signature)
        with reading_event():
            is_form = body.startswith(b"payload=")
            event = parse_json(parse_qs(body.decode())["payload"][0] if is_form else body)
            if event["type"] == "url_verification":
                return web.json_response({"challenge": event["challenge"]})
        await self._accept(event)
        return None

    async def _accept(self, event: Json) -> None:
        with reading_event():
            messages = await read_event(event, self.bot)
        for message in messages:
            await self._receive(message)

    async def _receive(self, message: InboundMessage) -> None:
        if message.addressed:
            self.chats.know(message.address)
        [message] = await self.names.attach(message)
        await self.catch_up.accept(message)

    async def _look_up(self, user: str) -> Sender:
        found = (await self.api.users_info(user=user, include_locale=True))["user"]
        name = found["profile"].get("display_name") or found["profile"].get("real_name", "")
        return Sender(id=user, name=str(name), language=found.get("locale") or "")

    async def _hold_socket(self) -> None:
        """Bolt's socket client hides its failures and runs handlers out of order."""
        assert self.settings.app_token
        while True:
            token = self.settings.app_token.get_secret_value()
            ticket = await self.api.apps_connections_open(app_token=token)
            url = self.settings.locate(ticket["url"])
            async with open_socket(self.host, url, self.settings.timeout) as socket:
                catching_up = self.errands.start(keep_running, self.catch_up.run)
                try:
                    await self._read_socket(socket)
                finally:
                    catching_up.cancel()

    async def _read_socket(self, socket: Socket) -> None:
        async for envelope in socket:
            if envelope.get("reason") in ("warning", "refresh_requested"):
                return  # Slack asks for a new connection every few hours.
            if "envelope_id" in envelope:
                with suppress(NotStored):  # Slack repeats what is not confirmed.
                    with suppress(Malformed):
                        await self._accept(envelope.get("payload", {}))
                    await socket.send({"envelope_id": envelope["envelope_id"]})

    async def acknowledge(self, message: InboundMessage) -> None:
        if message.platform_id:
            channel = await self._conversation(message.address)
            with suppress(Undeliverable):  # Such as already_reacted.
                await self.api.reactions_add(
                    channel=channel, timestamp=message.platform_id, name="eyes"
                )

    async def send_reply(self, to: Address, part: Part) -> str:
        if part.replaces and part.formatted and not part.file:
            with suppress(Undeliverable):  # It was deleted, or an edit's 4,000 bytes are too few.
                return await self.show_preview(to, part)
        sent = await (self._upload(to, part.file) if part.file else self._post(to, part))
        if part.replaces:
            with suppress(ChannelError):
                await self.drop_preview(to, part.replaces)
        return sent

    async def show_preview(self, to: Address, part: Part) -> str:
        if not part.replaces:
            return await self._post(to, part)
        channel = await self._conversation(to)
        await self.api.chat_update(channel=channel, ts=part.replaces, **_content(part))
        return part.replaces

    async def drop_preview(self, to: Address, preview: str) -> None:
        with suppress(Undeliverable):
            await self.api.chat_delete(channel=await self._conversation(to), ts=preview)

    async def _post(self, to: Address, part: Part) -> str:
        posted = await self.api.chat_postMessage(
            channel=to.via or to.chat,
            thread_ts=to.thread or None,
            mrkdwn=part.formatted,
            unfurl_links=False,  # Slack would fetch whatever address the model was led to write.
            unfurl_media=False,
            **_content(part),
        )
        via = posted["channel"] if posted["channel"] != to.chat else ""
        self.chats.know(to.model_copy(update={"via": via}))
        return str(posted["ts"])

    async def _upload(self, to: Address, file: File) -> str:
        content = await transport.read_file(file)
        slot = await self.api.files_getUploadURLExternal(filename=file.name, length=len(content))
        url, seconds = self.settings.locate(slot["upload_url"]), transport.TRANSFER_SECONDS
        answer = await transport.call(self.host.http, "POST", url, timeout=seconds, data=content)
        if answer.status != 200:
            raise RetryLater(f"Slack answered an upload with HTTP {answer.status}")
        await self.api.files_completeUploadExternal(
            files=[{"id": slot["file_id"], "title": file.name}],
            channel_id=await self._conversation(to),
            thread_ts=to.thread or None,
        )
        return str(slot["file_id"])

    async def _conversation(self, to: Address) -> str:
        """Only chat.postMessage takes a person's id in place of their conversation's."""
        if to.via or not to.chat.startswith(("U", "W")):
            return to.via or to.chat
        return str((await self.api.conversations_open(users=to.chat))["channel"]["id"])

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        if (attachment.size or 0) > max_bytes:
            raise transport.too_large(max_bytes)
        try:
            file = (await self.api.files_info(file=attachment.ref))["file"]
        except ChannelError as error:
            raise Unreadable("Slack did not hand it over") from error
        url = file.get("url_private_download", "")
        if not f".{URL(url).host}".endswith(".slack.com"):  # The token goes nowhere else.
            raise Unreadable("it is kept outside Slack")
        url, bearer = self.settings.locate(url), f"Bearer {self.api.token}"
        answer = await transport.download(self.host.http, url, max_bytes, authorization=bearer)
        if file.get("mimetype") == CANVAS and b"quip-canvas-content" in answer.body:
            # Its stated size is not its page's, and its links have a tag of their own.
            return answer.body.replace(b"<lnk ", b"<a ").replace(b"</lnk>", b"</a>")
        is_page = answer.headers.get("Content-Type", "").startswith("text/html")
        if is_page and len(answer.body) != file.get("size"):
            raise Unreadable("Slack sent its sign-in page in place of it")
        return answer.body

    async def thread_so_far(self, message: InboundMessage) -> Sequence[InboundMessage]:
        to = message.address
        if to.thread in ("", message.platform_id):
            return ()
        channel, said = await self._conversation(to), list[InboundMessage]()
        pages = await self.api.conversations_replies(
            channel=channel, ts=to.thread, latest=message.platform_id or None, limit=1000
        )
        async for page in pages:
            read = (read_message(m | {"channel": channel}, self.bot) for m in page["messages"])
            said += [m for m in read if m and m.platform_id != message.platform_id]
        if skipped := len(said[1:-THREAD_MESSAGES]):  # The first says what the thread is about.
            text = lines(said[0].text, unread(f"the next {skipped} messages"))
            said[:-THREAD_MESSAGES] = [said[0].model_copy(update={"text": text})]
        return await self.names.attach(*said)

    async def diagnose(self) -> Sequence[str]:
        missing = ", ".join(sorted(SCOPES - set(self.scopes.replace(" ", "").split(","))))
        fix = 'add them under "OAuth & Permissions", then reinstall the app'
        return [f"The bot lacks the scopes {missing}: {fix}."] if missing else []

    async def close(self) -> None:
        await self.errands.close()


def _content(part: Part) -> Json:
    text = part.text if part.formatted else inert(part.plain, "mrkdwn")
    if not part.buttons:
        return {"text": text, "parse": "none"}
    buttons = [
        {
            "type": "button",
            "action_id": f"command-{index}",
            "text": {"type": "plain_text", "text": button.label[:75]},
            "value": button.command,
        }
        for index, button in enumerate(part.buttons)
    ]
    # Without `verbatim`, Slack makes a mention of a bare "@channel".
    words = {"type": "mrkdwn", "text": text, "verbatim": True}
    if not part.formatted:
        words = {"type": "plain_text", "text": part.plain, "emoji": False}
    blocks = [{"type": "section", "text": words}, {"type": "actions", "elements": buttons}]
    return {"text": text, "parse": "none", "blocks": blocks}
