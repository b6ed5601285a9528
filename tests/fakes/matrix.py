"""A homeserver with no encrypted rooms, by the client-server specification.

tests/synapse.py has the real one.
"""

import asyncio
import html
import json
import math
import re
import time
from collections import defaultdict
from contextlib import suppress

from aiohttp import web

from tests.fakes.platform import FakePlatform, Sent, Upload

BOT, TOKEN = "@bot:hs.test", "syt_fake_token"
LARGEST_EVENT = 65_536
TAGS = {"b", "i", "s", "a", "code", "pre", "blockquote", "br"}


def shown(content):
    """What a reader sees of a message's words."""
    if "formatted_body" not in content:
        return content["body"]
    return html.unescape(re.sub("<[^>]+>", "", content["formatted_body"].replace("<br>", "\n")))


def text_content(text, thread=None, mention=None):
    """As Element writes it."""
    content = {"msgtype": "m.text", "body": text, "m.mentions": {}}
    if mention:
        pill = f'<a href="https://matrix.to/#/{mention}">Pulse</a>'
        content |= {"body": f"Pulse: {text}", "m.mentions": {"user_ids": [mention]}}
        content |= {"format": "org.matrix.custom.html"}
        content |= {"formatted_body": f"{pill}: {html.escape(text)}"}
    if thread:
        fallback = {"is_falling_back": True, "m.in_reply_to": {"event_id": thread}}
        content["m.relates_to"] = {"rel_type": "m.thread", "event_id": thread} | fallback
    return content


def matrix_error(status, retry_after=None):
    code = {401: "UNKNOWN_TOKEN", 403: "FORBIDDEN", 404: "NOT_FOUND", 429: "LIMIT_EXCEEDED"}
    body = {"errcode": f"M_{code.get(status, 'UNKNOWN')}", "error": "Refused"}
    wait = {"retry_after_ms": int(retry_after * 1000)} if retry_after else {}
    return web.json_response(body | wait, status=status)


class FakeMatrix(FakePlatform):
    name = "matrix"
    has_webhook = False

    def __init__(self):
        super().__init__()
        self.log, self.events = [], {}
        """Every event in order, and by id. A token is a place in the log."""
        self.state = defaultdict(dict)
        self._date = self.confirmed = 0
        """The latest token that the bot has synced from."""
        self.device, self.one_time_keys, self.offered = None, 0, []
        self.devices = {}
        """Other people's, by user and then by name."""
        self._direct, self._partners, self._listed = {}, {}, None
        self._media, self._transactions, self._news = {}, {}, asyncio.Event()

    @property
    def settings(self):
        return {"homeserver": "https://hs.test", "access_token": TOKEN, "api_base": self.url}

    def user(self, n):
        return f"@user{n}:hs.test"

    def room(self, n):
        return f"!room{n}:hs.test"

    def is_room(self, chat):
        return chat.startswith("!")

    def thread(self, n):
        return f"$thread{n}"

    # What a test does

    def happen(self, room, sender, content, kind="m.room.message", **more):
        """Add any event, and return its id."""
        event = self._event(room, sender, kind, content) | more
        self._append(event)
        return event["event_id"]

    def set_member(self, room, user, membership, by=None, **content):
        before = self.state[room].get(("m.room.member", user))
        name = "Pulse" if user == BOT else user[1:].partition(":")[0].title()
        content |= {"membership": membership, "displayname": name}
        more = {"state_key": user, "unsigned": {}}
        if before:
            more["unsigned"] = {
                "prev_content": before["content"],
                "replaces_state": before["event_id"],
            }
        self.happen(room, by or user, content, "m.room.member", **more)

    def invite(self, sender, room=None):
        """To a group, or else to a new direct chat. Return the room."""
        chat = room or self._new_direct(sender)
        if room:
            self.happen(room, sender, {"name": "Team"}, "m.room.name", state_key="")
        self.set_member(chat, sender, "join")
        self.set_member(chat, BOT, "invite", by=sender, is_direct=not room)
        return chat

    def membership(self, room, user=BOT):
        member = self.state[room].get(("m.room.member", user))
        return member and member["content"]["membership"]

    def chat_of(self, sender, room=None):
        """The room's id. If it is new, the bot is in it already."""
        chat = room or self._direct.get(sender)
        if not (chat and self.membership(chat)):
            self.set_member(chat := self.invite(sender, room), BOT, "join")
        if not self.membership(chat, sender):
            self.set_member(chat, sender, "join")
        return chat

    def message_payload(self, event):
        room = self.chat_of(event.sender, event.room)
        content = text_content(event.text, event.thread, event.room and event.mention and BOT)
        if event.from_bot:
            content["msgtype"] = "m.notice"
        if file := event.file:
            kind = file.mime.partition("/")[0]
            content |= {
                "msgtype": f"m.{kind}" if kind in ("image", "audio", "video") else "m.file",
                "body": content["body"] or file.name,
                "filename": file.name,
                "url": self._keep(file.mime, file.content),
                "info": {"mimetype": file.mime, "size": len(file.content)},
            }
        return self._event(room, event.sender, "m.room.message", content)

    async def deliver(self, event):
        self._append(event.payload)

    # The homeserver

    def add_routes(self, router):
        room = "client/v3/rooms/{room}"
        for method, path, handler in [
            ("GET", "client/v3/account/whoami", self._whoami),
            ("GET", "client/v3/sync", self._sync),
            ("POST", "client/v3/keys/query", self._query_keys),
            ("POST", "client/v3/keys/upload", self._upload_keys),
            ("POST", "client/v3/keys/{kind:device_signing|signatures}/upload", self._nothing),
            ("POST", "client/v3/createRoom", self._create),
            ("*", f"client/v3/user/{BOT}/account_data/m.direct", self._account_data),
            ("POST", f"{room}/join", self._join),
            ("POST", f"{room}/leave", self._leave),
            ("GET", f"{room}/state", self._state),
            ("GET", f"{room}/state/{{kind}}/", self._one_state),
            ("GET", f"{room}/event/{{event}}", self._one_event),
            ("GET", f"{room}/messages", self._messages),
            ("GET", "client/v1/rooms/{room}/relations/{event}/m.thread", self._thread),
            ("PUT", f"{room}/typing/{BOT}", self._typing),
            ("PUT", f"{room}/send/m.room.message/{{transaction}}", self._send),
            ("PUT", f"{room}/redact/{{event}}/{{transaction}}", self._redact),
            ("POST", "media/v3/upload", self._upload),
            ("GET", "client/v1/media/download/hs.test/{media}", self._download),
        ]:
            router.add_route(method, f"/_matrix/{path}", self._guarded(handler))

    def is_send(self, request):
        return "/send/" in request.path

    def refusal(self, status, retry_after):
        return matrix_error(status, retry_after)

    def _guarded(self, handler):
        async def guarded(request):
            if self.revoked or request.headers.get("Authorization") != f"Bearer {TOKEN}":
                return matrix_error(401)
            room = request.match_info.get("room")
            if room and self.membership(room) != ("invite" if handler == self._join else "join"):
                return matrix_error(403)
            answer = await handler(request, **request.match_info)
            if answer is None:
                return matrix_error(404)
            return answer if isinstance(answer, web.Response) else web.json_response(answer)

        return guarded

    async def _whoami(self, request):
        return {"user_id": BOT, "device_id": "DEVICE"}

    async def _nothing(self, request, **path):
        return {}

    async def _query_keys(self, request):
        return {"device_keys": {BOT: {"DEVICE": self.device} if self.device else {}} | self.devices}

    async def _upload_keys(self, request):
        body = await request.json()
        device = body.get("device_keys", self.device)
        self.require(not self.device or device == self.device, "a device keeps its identity")
        self.device = device
        self.offered += [each["key"] for each in body.get("one_time_keys", {}).values()]
        self.one_time_keys += len(body.get("one_time_keys", ()))
        return {}

    async def _sync(self, request):
        self.confirmed = since = int(request.query.get("since", 0))
        if since == len(self.log) and (hold := int(request.query["timeout"])):
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), hold / 1000)
        limit = json.loads(request.query["filter"])["room"]["timeline"]["limit"]
        rooms = defaultdict(dict)
        for room in dict.fromkeys(event["room_id"] for event in self.log[since:]):
            own = self.state[room].get(("m.room.member", BOT))
            is_new = any(event is own for event in self.log[since:])
            if self.membership(room) == "invite" and is_new:
                rules = [event for event in self.state[room].values() if not event["state_key"]]
                rooms["invite"][room] = {"invite_state": {"events": [*rules, own]}}
            elif self.membership(room) == "join":
                places = self._places(room, 0 if is_new else since, len(self.log))
                gap, latest = (
                    [self.log[at] for at in s] for s in (places[:-limit], places[-limit:])
                )
                timeline = {"events": latest, "limited": bool(gap)}
                rooms["join"][room] = {
                    "timeline": timeline | {"prev_batch": str(places[-limit:][0])},
                    "state": {"events": [event for event in gap if "state_key" in event]},
                }
        counts = {"device_one_time_keys_count": {"signed_curve25519": self.one_time_keys}}
        return {"next_batch": str(len(self.log)), "rooms": rooms} | counts

    async def _messages(self, request, room):
        start, limit = int(request.query["from"]), int(request.query["limit"])
        if is_forward := request.query["dir"] == "f":
            places = self._places(room, start, int(request.query["to"]))[:limit]
        else:
            places = self._places(room, 0, start)[::-1][:limit]
        end = {"end": str(places[-1] + is_forward)} if places else {}
        return {"chunk": [self.log[at] for at in places]} | end

    async def _create(self, request):
        body = await request.json()
        self.require(body["is_direct"] and len(body["invite"]) == 1, "only direct chats are made")
        room = self._new_direct(person := body["invite"][0])
        self.set_member(room, BOT, "join")
        self.set_member(room, person, "invite", by=BOT, is_direct=True)
        return {"room_id": room}

    async def _account_data(self, request):
        if request.method == "PUT":
            self._listed = await request.json()
        return self._listed

    async def _join(self, request, room):
        self.set_member(room, BOT, "join")
        return {"room_id": room}

    async def _leave(self, request, room):
        self.set_member(room, BOT, "leave")
        return {}

    async def _state(self, request, room):
        return list(self.state[room].values())

    async def _one_state(self, request, room, kind):
        return self.state[room].get((kind, ""), {}).get("content")

    async def _one_event(self, request, room, event):
        return self.events.get((room, event))

    async def _thread(self, request, room, event):
        relations = ((e, e["content"].get("m.relates_to", {})) for e in reversed(self.log))
        wanted = ("m.thread", event)
        return {
            "chunk": [e for e, r in relations if (r.get("rel_type"), r.get("event_id")) == wanted]
        }

    async def _typing(self, request, room):
        if (await request.json())["typing"]:
            self.acknowledgements.append(self._partners.get(room, room))
        return {}

    async def _send(self, request, room, transaction):
        if (room, transaction) not in self._transactions:
            self.require(len(await request.read()) < LARGEST_EVENT - 1000, "an event takes 64 KiB")
            content = await request.json()
            self._transactions[room, transaction] = event = self.happen(room, BOT, content)
            self._show(self._partners.get(room, room), event, content)
        return {"event_id": self._transactions[room, transaction]}

    def _show(self, chat, event, content):
        related, words = content.get("m.relates_to", {}), content.get("m.new_content", content)
        raw = words.get("formatted_body", words["body"])
        tags = set(re.findall(r"</?(\w+)", words.get("formatted_body", "")))
        self.require(tags <= TAGS, f"apps would drop some of {tags}")
        self.require(content["m.mentions"] == words["m.mentions"] == {}, "nobody is notified")
        if related.get("rel_type") == "m.replace":
            if original := self.find(chat, related["event_id"]):
                self.edit(original, text=shown(words), raw=raw)
            return
        sent = Sent(event, chat, raw=raw, thread=related.get("event_id"))
        if "url" in content:
            sent.file = Upload(content["filename"], *self._media[content["url"].rpartition("/")[2]])
        else:
            sent.text = shown(content)
        if not related.get("is_falling_back"):
            sent.reply_to = related.get("m.in_reply_to", {}).get("event_id")
        self.sent.append(sent)

    async def _redact(self, request, room, event, transaction):
        self.events[room, event]["content"] = {}
        self.sent[:] = [sent for sent in self.sent if sent.id != event]
        return {"event_id": self.happen(room, BOT, {"redacts": event}, "m.room.redaction")}

    async def _upload(self, request):
        return {"content_uri": self._keep(request.content_type, await request.read())}

    async def _download(self, request, media):
        mime, content = self._media[media]
        return web.Response(body=content, content_type=mime)

    def _keep(self, mime, content):
        self._media[name := f"media{next(self.numbers)}"] = mime, content
        return f"mxc://hs.test/{name}"

    def _new_direct(self, person):
        self._direct[person] = room = f"!direct{next(self.numbers)}:hs.test"
        self._partners[room] = person
        return room

    def _places(self, room, start, end):
        return [at for at in range(start, end) if self.log[at]["room_id"] == room]

    def _event(self, room, sender, kind, content):
        self._date = max(self._date + 1, math.ceil(time.time() * 1000))
        return {
            "event_id": f"$event{next(self.numbers)}",
            "room_id": room,
            "sender": sender,
            "type": kind,
            "content": content,
            "origin_server_ts": self._date,
        }

    def _append(self, event):
        self.log.append(event)
        self.events[event["room_id"], event["event_id"]] = event
        if "state_key" in event:
            self.state[event["room_id"]][event["type"], event["state_key"]] = event
        self._news.set()
        self._news = asyncio.Event()
