import hmac
import logging
import math
import random
from contextlib import suppress
from typing import Any

from aiohttp import web
from telegram import InlineKeyboardButton, InlineKeyboardMarkup, ReplyParameters, error

from channels.errands import Errands
from channels.errors import BadCredentials, NotStored, Undeliverable, Unreadable
from channels.messages import Address, Attachment, ChatMoved, File, InboundMessage, Part
from channels.payloads import Json, Malformed, parse_json, reading_event
from channels.protocol import Capabilities, Channel, Host
from channels.telegram.api import Api, explained
from channels.telegram.settings import Settings
from channels.telegram.updates import KINDS, read_update
from channels.transport import read_file, too_large
from channels.webhooks import check_secret, webhook

log = logging.getLogger(__name__)
MAX_DOWNLOAD_BYTES, MAX_PHOTO_BYTES = 20 << 20, 10 << 20
DRAFT = "draft:"


class Telegram(Channel):
    capabilities = Capabilities(
        max_reply_chars=4096,
        splits_at=4096,
        markup="html",
        max_buttons=8,
        max_file_bytes=50 << 20,
        voice_mime="audio/ogg",
        preview_interval=3,  # A group takes 20 messages a minute, edits included.
        preview_lifetime=30,
        acknowledge_interval=4.5,
    )

    def __init__(self, settings: Settings) -> None:
        self._settings, self._errands = settings, Errands()
        self._offset, self._has_menu = 0, False

    async def setup(self, host: Host) -> None:
        self._host, self._api = host, Api(host.http, self._settings)
        self._bot, self._commands = self._api.bot, frozenset(host.commands)
        with explained():
            self._me = await self._bot.get_me()
        if self._settings.mode == "polling":
            host.listen(self._poll)
            return
        if not host.webhook_url:
            raise BadCredentials('mode = "webhook" needs `public_url`')
        # Derived, so that every process agrees on it and nobody has to keep it.
        token = self._settings.token.get_secret_value()
        self._secret = hmac.digest(token.encode(), b"webhook", "sha256").hex()
        host.mount(webhook(self._on_webhook))
        host.listen(self._register)

    async def _poll(self) -> None:
        self._errands.start(self._set_menu)
        hold = 0  # The first poll returns at once, to show that we are connected.
        while True:
            with explained():
                updates = await self._fetch(hold)
            await self._take(updates)
            self._host.heard()
            # An offset is kept only until it is confirmed: ids start afresh after an idle week.
            self._offset = updates[-1]["update_id"] + 1 if updates else 0
            hold = math.ceil(self._settings.timeout)

    async def _fetch(self, hold: int) -> Any:
        query = {"offset": self._offset, "timeout": hold, "allowed_updates": KINDS}
        try:
            return await self._api.call("getUpdates", query, hold + self._settings.timeout)
        except error.Conflict as conflict:
            if "webhook is active" not in conflict.message:
                raise
        log.warning("Removing the webhook of @%s, which is set to poll", self._me.username)
        await self._bot.delete_webhook()
        return []

    async def _register(self) -> None:
        url = self._host.webhook_url or ""
        with explained():
            await self._bot.set_webhook(url, allowed_updates=KINDS, secret_token=self._secret)
        self._host.heard()
        self._errands.start(self._set_menu)

    async def _set_menu(self) -> None:
        if self._has_menu or not self._host.commands:
            return
        menus = [(None, self._host.commands), *self._host.translated_commands.items()]
        for language, commands in menus:
            listed = [(name, commands[name][:256]) for name in commands]
            await self._bot.set_my_commands(listed, language_code=language)
        self._has_menu = True

    async def _on_webhook(self, request: web.Request, body: bytes) -> None:
        check_secret(request.headers.get("X-Telegram-Bot-Api-Secret-Token", ""), self._secret)
        if "update_id" not in (update := parse_json(body)):
            raise Malformed("The body is not an update.")
        await self._take([update])

    async def _take(self, updates: list[Json]) -> None:
        events, presses = [], []
        for update in updates:
            try:
                with reading_event():
                    events.append(read_update(update, self._me, self._commands))
                    presses += [press["id"]] if (press := update.get("callback_query")) else []
            except Malformed as fault:  # Refused, it would hold up its chat for a day.
                log.warning("Skipping update %.20r: %s", update["update_id"], fault)
        if any(events):
            await self._host.accept(*filter(None, events))
        for press in presses:
            self._errands.start(self._bot.answer_callback_query, press)

    async def acknowledge(self, message: InboundMessage) -> None:
        with explained():
            await self._bot.send_chat_action(action="typing", **_place(message.address))

    async def send_reply(self, to: Address, part: Part) -> str:
        with explained():
            try:
                return await self._send(to, part)
            except error.ChatMigrated as migrated:
                new = Address(channel=to.channel, chat=str(migrated.new_chat_id))
            with suppress(NotStored):  # The next send meets the same error and tells it again.
                await self._host.accept(ChatMoved(old=to, new=new))
            return await self._send(new, part.model_copy(update={"reply_to": "", "replaces": ""}))

    async def _send(self, to: Address, part: Part) -> str:
        options: Json = _place(to) | {"reply_markup": _keyboard(part)}
        if part.reply_to.isdigit():
            options["reply_parameters"] = ReplyParameters(
                int(part.reply_to), allow_sending_without_reply=True
            )
        if part.file:
            sent = await self._send_file(part.file, options)
            await self.drop_preview(to, part.replaces)
            return sent
        # Telegram fetches a link to preview it, which would carry off whatever the model put in it.
        words: Json = _words(part) | {"link_preview_options": {"is_disabled": True}}
        if part.replaces.isdigit():
            message: Json = {"chat_id": to.chat, "message_id": int(part.replaces)}
            message["reply_markup"] = options["reply_markup"]
            try:
                await self._api.call("editMessageText", message | words)
                return part.replaces
            except error.BadRequest as refusal:
                if "not modified" in refusal.message:
                    return part.replaces
                if not refusal.message.endswith(("to edit not found", "can't be edited")):
                    raise
        return str((await self._api.call("sendMessage", options | words))["message_id"])

    async def _send_file(self, file: File, options: Json) -> str:
        content = await read_file(file)
        options["filename"] = "".join(filter(str.isprintable, file.name))
        if file.is_voice:
            with suppress(error.BadRequest):  # People can refuse voice notes, but not documents.
                return str((await self._bot.send_voice(voice=content, **options)).message_id)
        if file.mime in ("image/jpeg", "image/png") and len(content) <= MAX_PHOTO_BYTES:
            with suppress(error.BadRequest):  # A very tall or wide image still goes as a document.
                return str((await self._bot.send_photo(photo=content, **options)).message_id)
        return str((await self._bot.send_document(document=content, **options)).message_id)

    async def show_preview(self, to: Address, part: Part) -> str:
        if to.chat.startswith("-") or part.replaces.isdigit():  # Groups have no drafts.
            return await self.send_reply(to, part)
        draft = int(part.replaces.removeprefix(DRAFT) or random.randrange(1, 2**31))
        place: Json = _place(to) | {"chat_id": int(to.chat)}
        # While a draft is live, Android lets nobody send /stop.
        place["api_kwargs"] = {"can_stop": True}
        with explained():
            await self._bot.send_message_draft(draft_id=draft, **place, **_words(part))
        return f"{DRAFT}{draft}"

    async def drop_preview(self, to: Address, preview: str) -> None:
        if preview.isdigit():  # A draft fades by itself.
            with explained(), suppress(error.BadRequest):
                await self._bot.delete_message(to.chat, int(preview))

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        if not attachment.ref:
            raise Unreadable("this kind of message cannot be read")
        if (attachment.size or 0) > (limit := min(max_bytes, MAX_DOWNLOAD_BYTES)):
            raise too_large(limit)
        try:
            file = await self._bot.get_file(attachment.ref)
        except error.TelegramError as fault:
            refused = Unreadable("Telegram did not hand the file over")
            raise too_large(limit) if "too big" in fault.message else refused from None
        return await self._api.download(file.file_path or "", limit)

    async def diagnose(self) -> list[str]:
        with explained():
            hook = await self._bot.get_webhook_info()
        wanted = self._host.webhook_url if self._settings.mode == "webhook" else ""
        findings = []
        if hook.url and hook.url != wanted:
            findings.append("The bot's webhook leads elsewhere. Starting the gateway replaces it.")
        elif wanted and not hook.url:
            findings.append("No webhook is registered. Starting the gateway registers it.")
        elif hook.last_error_message and hook.pending_update_count:
            findings.append(f"Telegram cannot deliver: {hook.last_error_message}. Check {wanted}.")
        if self._settings.rooms and not self._me.can_read_all_group_messages:
            findings.append("Privacy mode hides mentions. Turn it off: /setprivacy in @BotFather.")
        return findings

    async def close(self) -> None:
        await self._errands.close()


def _place(to: Address) -> Json:
    return {"chat_id": to.chat, "message_thread_id": int(to.thread) if to.thread else None}


def _words(part: Part) -> Json:
    return {"text": part.text, "parse_mode": "HTML"} if part.formatted else {"text": part.plain}


def _keyboard(part: Part) -> InlineKeyboardMarkup | None:
    if any(len(button.command.encode()) > 64 for button in part.buttons):
        raise Undeliverable("a Telegram button's command takes 64 bytes at most")
    keys = [InlineKeyboardButton(b.label, callback_data=b.command) for b in part.buttons]
    rows = [keys[start : start + 2] for start in range(0, len(keys), 2)]
    return InlineKeyboardMarkup(rows) if rows else None
