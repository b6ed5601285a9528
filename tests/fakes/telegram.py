"""A strict Telegram Bot API."""

import asyncio
import contextlib
import html
import json
import re
import time

from aiohttp import web

from tests.fakes.platform import FakePlatform, Sent, Upload, utf16_length
from tests.waiting import until

SENDS = {"sendMessage", "editMessageText", "sendPhoto", "sendDocument", "sendVoice"}
TAGS = {"b", "i", "u", "s", "a", "code", "pre", "blockquote", "tg-spoiler"}
JSON_FIELDS = {"reply_markup", "reply_parameters", "allowed_updates"}


class Refusal(Exception):
    def __init__(self, status, description, **parameters):
        body = {"ok": False, "error_code": status, "description": description}
        body |= {"parameters": parameters} if parameters else {}
        self.response = web.json_response(body, status=status)


class FakeTelegram(FakePlatform):
    name = "telegram"
    signs_time = False
    webhook_options = {"mode": "webhook"}

    def __init__(self, mode="polling", bot_id=4242):
        super().__init__()
        self.mode = mode
        self.token = f"{bot_id}:fake-telegram-token-{bot_id}"
        self.bot = {"id": bot_id, "is_bot": True, "first_name": "Pulse", "username": "Pulse_bot"}
        self.calls = []
        """Each method that was called, with its parameters."""
        self.pending = []
        """Updates that no offset has confirmed."""
        self.hook = {}
        self.hook_error = None
        self.menu, self.menus = {}, {}
        self.files = {}
        self.migrated = {}
        self.refuse = {}
        """For a method, the status and description of its next answer."""
        self.polls = 0
        self.allowed_updates = []
        self._arrival = asyncio.Event()

    @property
    def settings(self):
        return {"token": self.token, "api_base": self.url, "mode": self.mode}

    def user(self, n):
        return str(1000 + n)

    def room(self, n):
        return str(-1001000000000 - n)

    def is_room(self, chat):
        return chat.startswith("-")

    def thread(self, n):
        return str(700 + n)

    def called(self, method):
        return [parameters for name, parameters in self.calls if name == method]

    # Updates

    async def say_with(self, sender, text="", room=None, kind="message", **fields):
        """Say something with these fields of Telegram's Message added."""
        event = self.write(sender, text, room, mention=False)
        event.payload[kind] = event.payload.pop("message") | fields
        return await self.redeliver(event)

    async def stop_draft(self):
        """Press Stop on the latest draft."""
        kind, draft = "stopped_message_generation", self.previews[-1]
        event = self.write(draft.chat, "")
        stopped = {"chat": event.payload["message"]["chat"], "draft_id": int(draft.id)}
        event.payload = {"update_id": event.number, kind: stopped}
        if kind in self.allowed_updates:
            await self.redeliver(event)

    def message_payload(self, event):
        message = self._message(event.number, event.chat, event.thread)
        message["from"] = self._person(event.sender) | {"is_bot": event.from_bot}
        text = event.text
        if event.room and event.mention:
            handle = "@" + self.bot["username"]
            command = re.match(r"/\w+", text)
            text = command[0] + handle + text[command.end() :] if command else f"{handle} {text}"
        entities = [
            {
                "type": "mention" if found[0][0] == "@" else "bot_command",
                "offset": utf16_length(text[: found.start()]),
                "length": utf16_length(found[0]),
            }
            for found in re.finditer(r"(?<!\S)(/\w+(@\w+)?|@\w+)", text)
        ]
        keys = ("caption", "caption_entities") if event.file else ("text", "entities")
        message |= {key: value for key, value in zip(keys, (text, entities), strict=True) if value}
        if event.file:
            message |= self._media(event.file)
        return {"update_id": event.number, "message": message}

    def press_payload(self, event, message, label):
        press = {
            "id": str(event.number),
            "from": self._person(event.sender),
            "chat_instance": "1",
            "message": self._message(message.id, message.chat, message.thread) | {"from": self.bot},
            "data": message.buttons[label],
        }
        return {"update_id": event.number, "callback_query": press}

    def unknown_payload(self):
        return {"update_id": next(self.numbers), "hologram": {"id": 1}}

    def webhook_headers(self, body, *, forged, age, retry):
        secret = "guessed" if forged else self.hook["secret_token"]
        return {"Content-Type": "application/json", "X-Telegram-Bot-Api-Secret-Token": secret}

    async def post(self, body, **how):
        await until(lambda: self.hook)
        self.webhook_url = self.webhook_url or self.hook["url"]
        return await super().post(body, **how)

    async def deliver(self, event):
        if self.mode == "webhook":
            return await super().deliver(event)
        # Ids only grow, so a repeat takes a new one.
        self.pending.append(event.payload | {"update_id": next(self.numbers)})
        self._arrival.set()
        return None

    def _person(self, sender):
        person = {"id": int(sender), "is_bot": False, "first_name": "Person", "last_name": sender}
        return person | (
            {"language_code": self.languages[sender]} if sender in self.languages else {}
        )

    def _message(self, number, chat, thread):
        kind = "supergroup" if self.is_room(chat) else "private"
        message = {"message_id": int(number), "date": int(time.time())}
        message["chat"] = {"id": int(chat), "type": kind}
        if thread:
            message |= {"message_thread_id": int(thread), "is_topic_message": True}
        return message

    def _media(self, upload):
        file_id = f"file{next(self.numbers)}"
        self.files[file_id] = upload.content
        file = {"file_id": file_id, "file_unique_id": file_id, "file_size": len(upload.content)}
        if upload.mime == "image/jpeg":
            thumbnail = {"file_id": "thumb", "file_unique_id": "thumb", "width": 90, "height": 60}
            return {"photo": [thumbnail, file | {"width": 1280, "height": 853}]}
        if upload.mime == "audio/ogg":
            return {"voice": file | {"duration": 1, "mime_type": upload.mime}}
        return {"document": file | {"file_name": upload.name, "mime_type": upload.mime}}

    # The API

    def add_routes(self, router):
        router.add_post("/bot{token}/{method}", self._call)
        router.add_get("/file/bot{token}/files/{id}", self._download)

    def is_send(self, request):
        return request.match_info.get("method") in SENDS

    def refusal(self, status, retry_after):
        if status >= 500:
            return web.Response(status=status, text=f"<h1>No upstream for /bot{self.token}</h1>")
        reasons = {401: "Unauthorized", 403: "Forbidden: bot was blocked by the user"}
        wait = {} if retry_after is None else {"retry_after": retry_after}
        return Refusal(status, reasons.get(status, f"Error {status}"), **wait).response

    async def _download(self, request):
        self.require(request.match_info["token"] == self.token, "a download needs the token")
        return web.Response(body=self.files[request.match_info["id"]])

    async def _call(self, request):
        if self.revoked:
            return self.refusal(401, None)
        self.require(request.match_info["token"] == self.token, "the token is another bot's")
        method = request.match_info["method"]
        if request.content_type == "application/json":
            parameters = await request.json()
        else:
            fields = {**request.query, **await request.post()}
            parameters = {k: json.loads(v) if k in JSON_FIELDS else v for k, v in fields.items()}
        self.calls.append((method, parameters))
        handler = getattr(self, "_" + re.sub("([A-Z])", r"_\1", method).lower(), None)
        self.require(handler, f"there is no method {method}")
        try:
            if method in self.refuse:
                raise Refusal(*self.refuse.pop(method))
            if moved := self.migrated.get(str(parameters.get("chat_id"))):
                reason = "Bad Request: group chat was upgraded to a supergroup chat"
                raise Refusal(400, reason, migrate_to_chat_id=int(moved))
            # A missing or unknown parameter is a TypeError here, and so a violation.
            result = handler(**parameters)
            result = await result if asyncio.iscoroutine(result) else result
        except Refusal as refusal:
            return refusal.response
        return web.json_response({"ok": True, "result": result})

    def _get_me(self):
        return self.bot | {"can_join_groups": True, "can_read_all_group_messages": False}

    async def _get_updates(self, allowed_updates, offset=0, timeout=0):
        if self.hook:
            raise Refusal(409, "Conflict: can't use getUpdates method while webhook is active")
        self.polls += 1
        self.allowed_updates = allowed_updates
        self.pending = [update for update in self.pending if update["update_id"] >= int(offset)]
        if not self.pending:
            self._arrival.clear()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._arrival.wait(), int(timeout))
        return self.pending[:100]

    def _set_webhook(self, url, secret_token, allowed_updates):
        self.require(re.fullmatch(r"[A-Za-z0-9_-]{1,256}", secret_token), "bad secret_token")
        self.hook = {"url": url, "secret_token": secret_token}
        self.allowed_updates = allowed_updates
        return True

    def _delete_webhook(self):
        self.hook = {}
        return True

    def _get_webhook_info(self):
        info = {"url": self.hook.get("url", ""), "has_custom_certificate": False}
        if self.hook_error:
            return info | {"pending_update_count": 3, "last_error_message": self.hook_error}
        return info | {"pending_update_count": 0}

    def _set_my_commands(self, commands, language_code=""):
        self.require(re.fullmatch("([a-z]{2})?", language_code), "bad language code")
        for entry in commands:
            self.require(re.fullmatch("[a-z0-9_]{1,32}", entry["command"]), "bad command name")
            self.require(1 <= len(entry["description"]) <= 256, "bad command description")
        menu = self.menus[language_code] = {
            each["command"]: each["description"] for each in commands
        }
        self.menu = self.menu if language_code else menu
        return True

    def _answer_callback_query(self, callback_query_id):
        return True

    def _send_chat_action(self, chat_id, action, message_thread_id=None):
        self.require(action == "typing", f"unknown action {action}")
        self.acknowledgements.append(str(chat_id))
        return True

    def _get_file(self, file_id):
        if len(self.files[file_id]) > 20 << 20:
            raise Refusal(400, "Bad Request: file is too big")
        return {"file_id": file_id, "file_unique_id": file_id, "file_path": f"files/{file_id}"}

    def _send_message(self, text, parse_mode=None, link_preview_options=None, **place):
        return self._add(**place, text=self._visible(text, parse_mode), raw=text)

    def _send_photo(self, photo, **place):
        return self._add(**place, file=self._upload(photo, 10 << 20))

    def _send_voice(self, voice, **place):
        file = self._upload(voice, 50 << 20)
        self.require(file.content[28:36] == b"OpusHead", "a voice note must be Ogg with Opus")
        return self._add(**place, file=file)

    def _send_document(self, document, **place):
        return self._add(**place, file=self._upload(document, 50 << 20))

    def _send_message_draft(
        self, chat_id, draft_id, text, parse_mode=None, message_thread_id=None, can_stop=False
    ):
        self.require(chat_id > 0 and draft_id, "a draft needs a private chat and an id")
        self.require(can_stop, "a draft without a Stop button locks Android's Send button")
        visible = self._visible(text, parse_mode)
        self.previews.append(Sent(str(draft_id), str(chat_id), visible, text))
        return True

    def _edit_message_text(
        self, chat_id, message_id, text, parse_mode=None, link_preview_options=None, **markup
    ):
        if not (message := self.find(str(chat_id), message_id)):
            raise Refusal(400, "Bad Request: message to edit not found")
        buttons = self._buttons(**markup)
        if (text, buttons) == (message.raw, message.buttons):
            raise Refusal(400, "Bad Request: message is not modified: specified new message…")
        self.edit(message, text=self._visible(text, parse_mode), raw=text, buttons=buttons)
        return self._message(message.id, message.chat, message.thread)

    def _delete_message(self, chat_id, message_id):
        if not (message := self.find(str(chat_id), message_id)):
            raise Refusal(400, "Bad Request: message to delete not found")
        self.sent.remove(message)
        self.previews.append(message)
        return True

    def _add(
        self, chat_id, message_thread_id=None, reply_markup=None, reply_parameters=None, **content
    ):
        message = Sent(
            str(next(self.numbers)),
            str(chat_id),
            thread=message_thread_id and str(message_thread_id),
            buttons=self._buttons(reply_markup),
            reply_to=reply_parameters and str(reply_parameters["message_id"]),
            **content,
        )
        self.sent.append(message)
        return self._message(message.id, message.chat, message.thread) | {"from": self.bot}

    def _upload(self, field, limit):
        with field.file as file:
            content = file.read()
        self.require(len(content) <= limit, "the file is too large")
        if not content:
            raise Refusal(400, "Bad Request: file must be non-empty")
        return Upload(field.filename, field.content_type, content)

    def _buttons(self, reply_markup=None):
        keys = [key for row in (reply_markup or {}).get("inline_keyboard", []) for key in row]
        for key in keys:
            self.require(1 <= len(key["callback_data"].encode()) <= 64, "bad callback_data")
        return {key["text"]: key["callback_data"] for key in keys}

    def _visible(self, text, parse_mode):
        self.require(parse_mode in (None, "HTML"), f"unexpected parse_mode {parse_mode}")
        self.require(len(text.encode()) <= 32768, "the raw text is too long")
        if parse_mode:
            text = self._strip_tags(text)
        self.require(text.strip(), "the text is empty")
        self.require(len(text) <= 4096, "the text is too long")
        return text.strip()

    def _strip_tags(self, markup):
        tag, opened = re.compile(r"<(/?)([\w-]+)( [^<>]*)?>"), []
        for closing, name, attributes in tag.findall(markup):
            self.require(name in TAGS, f"unsupported tag <{name}>")
            self.require("tg://" not in attributes, "a link mentions someone")
            if closing:
                self.require(opened and opened.pop() == name, f"unmatched </{name}>")
            else:
                opened.append(name)
        text = tag.sub("", markup)
        self.require(not opened, f"unclosed tags {opened}")
        stray = re.search(r"<|&(?!(lt|gt|amp|quot|#\d+|#x[0-9a-fA-F]+);)", text)
        self.require(not stray, f"unescaped character in {markup[:80]!r}")
        return html.unescape(text)
