from collections.abc import Sequence
from contextlib import suppress

from aiohttp import ClientSession

from channels import transport
from channels.catch_up import KnownChats
from channels.discord import events, outgoing
from channels.discord.api import Api, Refused
from channels.discord.gateway import Gateway, reads_content
from channels.discord.places import Places, channel_in
from channels.discord.receiver import Receiver
from channels.discord.settings import Settings
from channels.errands import Errands
from channels.errors import ChannelError, Unreadable
from channels.messages import Address, Attachment, InboundMessage, Part
from channels.notes import lines, unread
from channels.protocol import Capabilities, Channel, Host

THREAD_MESSAGES = 50
NO_HISTORY, NO_VOICE = 160002, 50173


class Discord(Channel):
    capabilities = Capabilities(
        max_reply_chars=2000,
        markup="discord",
        max_buttons=25,
        max_file_bytes=10 << 20,
        voice_mime="audio/ogg",
        preview_interval=2,
        acknowledge_interval=8,
        follow_ups=True,
        private_threads=True,
    )

    def __init__(self, settings: Settings) -> None:
        self.settings, self.errands = settings, Errands()

    async def setup(self, host: Host) -> None:
        self.host, bot = host, await self.identify(host.http)
        self.places, self.chats = Places(self.api, host, bot), KnownChats(host, self.errands)
        receiver = Receiver(host, self.api, bot, self.places, self.chats, self.errands)
        host.listen(Gateway(host, self.api, bot, receiver.take, receiver.catch_up.read).run)

    async def identify(self, http: ClientSession) -> str:
        self.api = Api(self.settings, http)
        self.bot_id = str((await self.api.get("/users/@me"))["id"])
        return self.bot_id

    async def _path(self, to: Address) -> str:
        return f"/channels/{channel_in(await self.places.resolve(to))}"

    async def acknowledge(self, message: InboundMessage) -> None:
        await self.api.call("POST", f"{await self._path(message.address)}/typing")

    async def send_reply(self, to: Address, part: Part) -> str:
        if part.replaces and not part.file:
            with suppress(Refused):  # It was deleted.
                return await self.show_preview(to, part)
        sent = await self._post(to, part)
        if part.replaces:
            with suppress(ChannelError):
                await self.drop_preview(to, part.replaces)
        return sent

    async def show_preview(self, to: Address, part: Part) -> str:
        if not part.replaces:
            return await self._post(to, part)
        path = f"{await self._path(to)}/messages/{part.replaces}"
        await self.api.call("PATCH", path, json=outgoing.content(part))
        return part.replaces

    async def drop_preview(self, to: Address, preview: str) -> None:
        with suppress(Refused):
            await self.api.call("DELETE", f"{await self._path(to)}/messages/{preview}")

    async def _post(self, to: Address, part: Part) -> str:
        to = await self.places.resolve(to)
        options = await outgoing.request(part)
        try:
            sent = await self.api.call("POST", f"{await self._path(to)}/messages", **options)
        except Refused as refusal:  # Each of these takes a permission that the message does not.
            if refusal.code == NO_HISTORY and part.reply_to:
                return await self._post(to, part.model_copy(update={"reply_to": ""}))
            if refusal.code == NO_VOICE and part.file and part.file.is_voice:
                file = part.file.model_copy(update={"is_voice": False})
                return await self._post(to, part.model_copy(update={"file": file}))
            raise
        self.chats.know(to)
        return str(sent["id"])

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        if (attachment.size or 0) > max_bytes:
            raise transport.too_large(max_bytes)
        channel, message, file, url = attachment.ref.split(" ", 3)
        if events.has_expired(url):
            try:
                fresh = await self.api.get(f"/channels/{channel}/messages/{message}")
            except ChannelError as error:
                raise Unreadable("Discord did not hand it over") from error
            url = events.link_to(file, fresh) or url
        return (await transport.download(self.host.http, self.settings.locate(url), max_bytes)).body

    async def thread_so_far(self, message: InboundMessage) -> Sequence[InboundMessage]:
        to = message.address
        if to.thread in ("", message.platform_id):
            return ()
        path = f"/channels/{to.thread}/messages"
        before = {"before": message.platform_id} if message.platform_id else {}
        listed = await self.api.get(path, limit=THREAD_MESSAGES, **before)
        if is_long := len(listed) == THREAD_MESSAGES:  # The first says what the thread is about.
            first = await self.api.get(path, limit=1, after=0)
            is_long = first[0]["id"] != listed[-1]["id"]
            listed += first * is_long
        read = (events.read_in_thread(each, to, self.bot_id) for each in reversed(listed))
        said = list(filter(None, read))
        if is_long and said:
            text = lines(said[0].text, unread("the messages between this and the next"))
            said[0] = said[0].model_copy(update={"text": text})
        return said

    async def diagnose(self) -> Sequence[str]:
        application, faults = await self.api.application(), []
        if not reads_content(application):
            faults.append(
                "In servers the bot can read only messages that mention it: "
                'turn on "Message Content Intent" on the app\'s Bot page.'
            )
        if application.get("interactions_endpoint_url"):
            faults.append(
                "Slash commands and buttons go to another server: "
                'clear "Interactions Endpoint URL" on the app\'s General Information page.'
            )
        return faults

    async def close(self) -> None:
        await self.errands.close()
