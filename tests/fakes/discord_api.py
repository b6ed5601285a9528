"""Discord's REST API, by the rules of its documents and its OpenAPI description."""

import base64
import json
import re
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from aiohttp import web

from tests.fakes.platform import Sent, Upload

BOT, APPLICATION, GUILD, BOT_ROLE = "900000000000000001", "900000000000000002", "7000", "7001"
EPOCH_MS = 1_420_070_400_000
LOCALES = {"en-US", "en-GB", "es-ES", "es-419", "pt-BR", "fr", "de"}
NO_EMBEDS, VOICE = 1 << 2, 1 << 13
_CODE = r"(?s:```.*?```|`[^`]+`)"


def error(status, code, message):
    return web.json_response({"code": code, "message": message}, status=status)


def stamp(seconds=None):
    return datetime.fromtimestamp(seconds or time.time(), UTC).isoformat()


def shown(content):
    """What a reader sees of Discord's markup."""
    pattern = rf"({_CODE})|\\([^\w\s]|_)|<(https?://[^\s>]+)>|\*\*|~~"
    return re.sub(pattern, lambda m: m[1] or m[2] or m[3] or "", content)


@dataclass
class Call:
    path: Any
    query: Any
    body: Any = None
    file: Any = None
    channel: Any = None
    message: Any = None


class DiscordApi:
    def __init__(self):
        super().__init__()
        self.channels = {}
        self.history = {}
        """Each channel's messages, oldest first."""
        self.files, self.nonces, self.commands = {}, {}, []
        self.bodies = []
        """Of each message that was posted."""
        self.notified = []
        """The mentions that would have notified someone."""
        self.interactions = {}
        """By id and token: the interaction, and the bot's response."""
        self.application = {"id": APPLICATION, "flags": 1 << 19}
        self.denied = {}
        """The error code for "reply" or "voice", or for a channel's id, without that permission."""
        self.starts_left = 1000
        self.listings = []

    def snowflake(self, seconds=None):
        milliseconds = int((seconds or time.time()) * 1000) - EPOCH_MS
        return str(milliseconds << 22 | next(self.numbers))

    def add_channel(self, key, kind, **fields):
        self.history.setdefault(key, [])
        return self.channels.setdefault(key, {"id": key, "type": kind, **fields})

    def direct_channel(self, person):
        return self.add_channel(f"5{person[1:]}", 1, recipients=[{"id": person}])

    def place_of(self, channel):
        """Its chat and its thread, as tests name them."""
        if channel["type"] == 1:
            return channel["recipients"][0]["id"], None
        is_thread = channel["type"] == 11
        return (channel["parent_id"], channel["id"]) if is_thread else (channel["id"], None)

    def add_message(self, channel, author, content, at=None, **fields):
        message = {"id": self.snowflake(at), "channel_id": channel["id"], "author": author}
        message |= {"content": content, "timestamp": stamp(at), "edited_timestamp": None, "type": 0}
        message |= {"mentions": [], "mention_roles": [], "attachments": [], "embeds": []}
        message |= {"tts": False, "pinned": False, "mention_everyone": False, **fields}
        self.history[channel["id"]].append(message)
        channel["last_message_id"] = message["id"]
        return message

    def store(self, file, lasts=24 * 3600):
        self.files[key := self.snowflake()] = file
        return {"id": key, "filename": file.name, "content_type": file.mime} | {
            "size": len(file.content),
            "url": self.link(key, lasts),
        }

    def link(self, key, lasts):
        return f"https://cdn.discordapp.com/attachments/1/{key}/f?ex={int(time.time() + lasts):x}&"

    def add_routes(self, router):
        messages = "/channels/{channel}/messages"
        for method, path, handler in [
            ("GET", "/users/@me", lambda _: {"id": BOT, "username": "Pulse", "bot": True}),
            ("GET", "/oauth2/applications/@me", lambda _: self.application),
            ("GET", "/gateway/bot", self._gateway),
            ("POST", "/users/@me/channels", self._open_direct),
            ("PUT", f"/applications/{APPLICATION}/commands", self._set_commands),
            ("POST", "/interactions/{id}/{token}/callback", self._respond),
            ("GET", f"/guilds/{GUILD}/channels", lambda _: self.of_type(0, 15)),
            ("GET", f"/guilds/{GUILD}/threads/active", lambda _: {"threads": self.of_type(11)}),
            (
                "GET",
                f"/guilds/{GUILD}/roles",
                lambda _: [{"id": BOT_ROLE, "tags": {"bot_id": BOT}}],
            ),
            ("GET", "/channels/{channel}", lambda call: call.channel),
            ("POST", "/channels/{channel}/typing", self._type),
            ("GET", messages, self._list),
            ("POST", messages, self._create),
            ("GET", messages + "/{message}", self._get),
            ("PATCH", messages + "/{message}", self._edit),
            ("DELETE", messages + "/{message}", self._delete),
        ]:
            router.add_route(method, f"/api/v10{path}", self._endpoint(handler))
        router.add_get("/attachments/1/{id}/f", self._serve_file)

    def of_type(self, *types):
        return [channel for channel in self.channels.values() if channel["type"] in types]

    def is_send(self, request):
        return request.method in ("POST", "PATCH") and "/messages" in request.path

    def refusal(self, status, retry_after):
        if status == 429:
            body = {"message": "You are being rate limited.", "retry_after": retry_after or 1}
            return web.json_response(body | {"global": False}, status=429)
        if status == 403:
            return error(403, 50007, "Cannot send messages to this user")
        return error(status, 0, f"{status}: Error")

    def _endpoint(self, handler):
        async def handle(request):
            agent = request.headers.get("User-Agent", "")
            self.require(re.match(r"DiscordBot \(.+, .+\)", agent), "a bot's User-Agent")
            if self.revoked or request.headers.get("Authorization") != f"Bot {self.token}":
                return error(401, 0, "401: Unauthorized")
            call = Call(request.match_info, request.query)
            if request.content_type == "multipart/form-data":
                form = await request.post()
                call.body, call.file = json.loads(form["payload_json"]), form["files[0]"]
            elif request.can_read_body:
                self.require(request.content_type == "application/json", "a body is JSON or a form")
                call.body = await request.json()
            answer = refusal if (refusal := self._locate(call)) is not None else handler(call)
            if isinstance(answer, web.Response):
                return answer
            return web.Response(status=204) if answer is None else web.json_response(answer)

        return handle

    def _locate(self, call):
        """Find the channel and the message that the path names, or return the refusal."""
        channel, message = call.path.get("channel"), call.path.get("message")
        if channel in self.denied:
            return error(403, self.denied[channel], "Missing Access")
        call.channel = self.channels.get(channel)
        if channel and not call.channel:
            return error(404, 10003, "Unknown Channel")
        if message:
            call.message = next((m for m in self.history[channel] if m["id"] == message), None)
        return error(404, 10008, "Unknown Message") if message and not call.message else None

    def _gateway(self, call):
        limit = {"total": 1000, "remaining": self.starts_left, "reset_after": 3_600_000}
        return {"url": "wss://gateway.discord.gg", "shards": 1, "session_start_limit": limit}

    def _open_direct(self, call):
        person = call.body["recipient_id"]
        if not person.startswith("1"):
            return error(400, 50033, "Invalid Recipient(s)")
        return self.direct_channel(person)

    def _set_commands(self, call):
        for command in call.body:
            translated = command.get("description_localizations", {})
            self.require(translated.keys() <= LOCALES, "a locale is one of Discord's")
            for each in (command, *command["options"]):
                self.require(re.fullmatch(r"[-_a-z\d]{1,32}", each["name"]), "a command's name")
                for text in (each["description"], *translated.values()):
                    self.require(1 <= len(text) <= 100, "a description has 1 to 100 characters")
        self.commands = call.body
        return self.commands

    def _respond(self, call):
        entry = self.interactions.get((call.path["id"], call.path["token"]))
        if entry is None:
            return error(404, 10062, "Unknown interaction")
        if entry["response"]:
            return error(400, 40060, "Interaction has already been acknowledged.")
        allowed = (4, 5) if entry["type"] == 2 else (4, 5, 6, 7)
        self.require(call.body["type"] in allowed, "only a component's message is updated")
        entry["response"] = call.body
        return None

    def _type(self, call):
        self.acknowledgements.append(self.place_of(call.channel)[0])

    def _list(self, call):
        query, listed = call.query, self.history[call.channel["id"]]
        self.require(len(query.keys() & {"before", "after", "around"}) <= 1, "one of before, after")
        self.require(1 <= (limit := int(query.get("limit", 50))) <= 100, "a page has 1 to 100")
        self.listings.append(call.channel["id"])
        if "after" in query:
            page = [m for m in listed if int(m["id"]) > int(query["after"])][:limit]
        else:
            page = [m for m in listed if int(m["id"]) < int(query.get("before", 1 << 64))][-limit:]
        return [self.as_seen(message) for message in reversed(page)]

    def as_seen(self, message, reads_content=None):
        """Without the intent, only direct messages and mentions have their content."""
        if reads_content is None:
            reads_content = self.application["flags"]
        is_open = self.channels[message["channel_id"]]["type"] == 1 or BOT in repr(
            [message["mentions"], message["author"]]
        )
        hidden = {"content": "", "attachments": [], "embeds": []}
        return message if reads_content or is_open else message | hidden

    def _get(self, call):
        message = call.message
        fresh = [file | {"url": self.link(file["id"], 3600)} for file in message["attachments"]]
        return message | {"attachments": fresh}

    def _read_content(self, body):
        content, rows = body.get("content", ""), body.get("components", [])
        self.require(len(content) <= 2000, "content has up to 2,000 characters")
        self.require(len(rows) <= 5, "a message has up to five rows")
        self.require(all(1 <= len(row["components"]) <= 5 for row in rows), "five buttons a row")
        buttons = [button for row in rows for button in row["components"]]
        self.require(len({b["custom_id"] for b in buttons}) == len(buttons), "custom ids differ")
        for button in buttons:
            self.require(len(button["label"]) <= 80, "a label has up to 80 characters")
            self.require(1 <= len(button["custom_id"]) <= 100, "a custom id has up to 100")
        if body.get("allowed_mentions", {"parse": ["everyone"]}).get("parse"):
            self.notified += re.findall(r"@everyone|@here|<@[!&]?\d+>", content)
        labels = {button["label"]: button["custom_id"] for button in buttons}
        return {"text": shown(content), "raw": content, "buttons": labels}

    def _read_file(self, body, field):
        [stated] = body["attachments"]
        file = Upload(stated["filename"], field.content_type, field.file.read())
        self.require(stated["id"] == 0, "an attachment's id is its place among the files")
        self.require(len(file.content) <= 10 << 20, "a file has up to 10 MiB")
        if body.get("flags", 0) & VOICE:
            self.require(file.mime.startswith("audio/") and not body.get("content"), "only audio")
            self.require(stated.get("duration_secs"), "a voice message states its length")
            self.require(0 < len(base64.b64decode(stated["waveform"])) <= 256, "and its waveform")
        return file

    def _create(self, call):
        body, channel = call.body, call.channel
        flags, nonce = body.get("flags", 0), body.get("nonce")
        self.require(len(nonce or "") <= 25, "a nonce has up to 25 characters")
        self.require(
            not flags & ~(NO_EMBEDS | 1 << 12 | VOICE | 1 << 15), "only some flags are set"
        )
        self.require(body.get("content", "").strip() or call.file, "a message is not empty")
        for need, is_used in (("reply", "message_reference" in body), ("voice", flags & VOICE)):
            if is_used and need in self.denied:
                return error(400, self.denied[need], "Missing permission")
        if body.get("enforce_nonce") and nonce in self.nonces:
            return self.nonces[nonce]
        fields = self._read_content(body)
        file = self._read_file(body, call.file) if call.file else None
        author = {"id": BOT, "username": "Pulse", "bot": True}
        message = self.nonces[nonce] = self.add_message(channel, author, fields["raw"])
        chat, thread = self.place_of(channel)
        reply_to = body.get("message_reference", {}).get("message_id")
        self.bodies.append(body)
        self.sent.append(
            Sent(message["id"], chat, thread=thread, file=file, reply_to=reply_to, **fields)
        )
        self.announce("MESSAGE_CREATE", message)
        return message

    def _sent(self, call):
        return self.find(self.place_of(call.channel)[0], call.message["id"])

    def _edit(self, call):
        self.edit(self._sent(call), **self._read_content(call.body))
        call.message.update(content=call.body["content"], edited_timestamp=stamp())
        self.announce("MESSAGE_UPDATE", call.message)
        return call.message

    def _delete(self, call):
        self.sent.remove(self._sent(call))
        self.history[call.channel["id"]].remove(call.message)

    async def _serve_file(self, request):
        self.require("Authorization" not in request.headers, "the token goes only to the API")
        if int(request.query["ex"], 16) < time.time():
            raise web.HTTPNotFound
        file = self.files[request.match_info["id"]]
        return web.Response(body=file.content, headers={"Content-Type": file.mime})
