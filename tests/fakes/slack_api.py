"""The Web API half of the stand-in Slack."""

import html
import inspect
import json
import mimetypes
import re
import time

from aiohttp import web

from tests.fakes.platform import Sent, Upload, utf16_length

BOT = "U0BOT"
SCOPES = {
    "chat.postMessage": "chat:write",
    "chat.update": "chat:write",
    "chat.delete": "chat:write",
    "conversations.history": "channels:history",
    "conversations.open": "im:write",
    "conversations.replies": "channels:history",
    "files.info": "files:read",
    "files.getUploadURLExternal": "files:write",
    "files.completeUploadExternal": "files:write",
    "reactions.add": "reactions:write",
    "users.info": "users:read",
}
EVENT_SCOPES = {"app_mentions:read", "groups:history", "im:history", "mpim:history"}
LISTING_SCOPES = {
    "im": "im:read",
    "mpim": "mpim:read",
    "public_channel": "channels:read",
    "private_channel": "groups:read",
}
SENDS = ("chat.postMessage", "chat.update", "files.completeUploadExternal")
LINK = re.compile(r"<(?:https?://|mailto:)[^<>|]+\|([^<>]+)>")
STYLED = re.compile(
    r"```\n(.*?)\n```|https?://\S+|(?<![^\W_]|\u2060)([*_~`])(\S(?:[^\n]*?\S)??)\2(?![^\W_])", re.S
)


def escape(text):
    return html.escape(text, quote=False)


def without_markers(text):
    """What a reader sees of Slack's or WhatsApp's styles."""

    def inner(match):
        if not (match[1] or match[2]):
            return match[0]  # An address.
        return match[1] or (match[3] if match[2] == "`" else without_markers(match[3]))

    return STYLED.sub(inner, text).replace("\u2060", "")


class Refused(Exception):
    """Becomes Slack's {"ok": false}."""


class SlackApi:
    def __init__(self):
        super().__init__()
        self.scopes = {*SCOPES.values(), *EVENT_SCOPES, *LISTING_SCOPES.values()}
        self.history, self.files, self.uploads, self.names = [], {}, {}, {}
        self.tickets, self.reactions = set(), set()
        self.calls = []
        """Each method that was called, with its arguments."""
        self.left = set()
        """Channels that the bot is no longer in."""
        self.refuse_markup = False
        self.signed_out = False
        """Downloads get a sign-in page with a 200, as they do with a bad token."""

    def add_routes(self, router):
        router.add_route("*", "/api/{method}", self.serve_method)
        router.add_post("/upload/v1/{id}", self.serve_upload)
        router.add_get("/files-pri/{id}/download", self.serve_file)

    def is_send(self, request):
        return request.path.removeprefix("/api/") in SENDS

    def refusal(self, status, retry_after):
        errors = {401: "invalid_auth", 403: "is_archived", 429: "ratelimited"}
        if status not in errors:
            return web.Response(status=status, text="<html>Server error</html>")
        headers = {} if retry_after is None else {"Retry-After": f"{retry_after:g}"}
        body = {"ok": False, "error": errors[status]}
        return web.json_response(body, status=429 if status == 429 else 200, headers=headers)

    def new_ts(self):
        return f"{int(time.time())}.{next(self.numbers):06}"

    def conversation(self, user):
        return "D" + user[1:]

    def chat_of(self, channel):
        self.require(re.fullmatch(r"[CD]\w+", channel), f"{channel} is no conversation's id")
        return "U" + channel[1:] if channel.startswith("D") else channel

    def store(self, upload):
        file = {"id": f"F{next(self.numbers)}", "name": upload.name, "mimetype": upload.mime}
        url = f"https://files.slack.com/files-pri/{file['id']}/download"
        file |= {"size": len(upload.content), "url_private_download": url}
        self.files[file["id"]], self.uploads[file["id"]] = file, upload
        return file

    async def serve_method(self, request):
        method, is_json = request.match_info["method"], request.content_type == "application/json"
        arguments = dict(request.query) | dict(
            await (request.json() if is_json else request.post())
        )
        self.calls.append((method, arguments))
        token = self.app_token if method == "apps.connections.open" else self.token
        if self.revoked or request.headers.get("Authorization") != f"Bearer {token}":
            return self.refusal(401, None)
        if method in SCOPES and SCOPES[method] not in self.scopes:
            body = {"ok": False, "error": "missing_scope", "needed": SCOPES[method]}
            return web.json_response(body)
        try:
            # An unknown method or argument, or a missing one, raises and so fails the test.
            result = getattr(self, method.replace(".", "_").lower())(**arguments)
            body = {"ok": True} | (await result if inspect.isawaitable(result) else result)
        except Refused as refusal:
            body = {"ok": False, "error": str(refusal)}
        return web.json_response(body, headers={"x-oauth-scopes": ",".join(self.scopes)})

    async def serve_upload(self, request):
        file = self.files[request.match_info["id"]]
        content = await request.read()
        self.require(len(content) == file["size"], "an upload has the length that was announced")
        self.uploads[file["id"]] = Upload(file["name"], file["mimetype"], content)
        return web.Response(text="OK")

    async def serve_file(self, request):
        if self.signed_out or request.headers.get("Authorization") != f"Bearer {self.token}":
            return web.Response(text="<html>Sign in</html>", content_type="text/html")
        upload = self.uploads[request.match_info["id"]]
        return web.Response(body=upload.content, content_type=upload.mime)

    def shown(self, text, blocks, mrkdwn=True):
        """Check a message, and return it as a reader sees it."""
        self.require(text.strip() and utf16_length(text) <= 4000, "text is 1 to 4,000 long")
        self.require("<" not in LINK.sub("", text), f"a mention or a raw < in {text!r}")
        self.require(not re.search("&(?!amp;|lt;|gt;)", text), f"a raw & in {text!r}")
        if mrkdwn and self.refuse_markup:
            raise Refused("invalid_blocks")
        buttons = {}
        if blocks:
            section, elements = blocks[0]["text"], blocks[1]["elements"]
            self.require(utf16_length(section["text"]) <= 3000, "a section holds 3,000")
            self.require(section["type"] == "plain_text" or section["verbatim"], "@here would ring")
            self.require(len({e["action_id"] for e in elements}) == len(elements) <= 25, "actions")
            buttons = {element["text"]["text"]: element["value"] for element in elements}
            self.require(all(len(k) <= 75 and len(v) <= 2000 for k, v in buttons.items()), "button")
        seen = without_markers(LINK.sub(r"\1", text)) if mrkdwn else text.replace("\u2060", "")
        return {"text": html.unescape(seen), "raw": text, "buttons": buttons}

    def posted(self, channel, ts):
        if not (message := self.find(self.chat_of(channel), ts)):
            raise Refused("message_not_found")
        return message

    # The methods

    def auth_test(self):
        return {"user_id": BOT, "bot_id": "B0BOT", "team_id": "T1", "user": "pulsegate"}

    def apps_connections_open(self):
        self.tickets.add(ticket := str(next(self.numbers)))
        return {"url": f"wss://wss-primary.slack.com/link/?ticket={ticket}"}

    def chat_postmessage(
        self, channel, text, mrkdwn, parse, unfurl_links, unfurl_media, thread_ts=None, blocks=None
    ):
        self.require((parse, unfurl_links, unfurl_media) == ("none", False, False), "text is inert")
        channel = self.conversation(channel) if channel.startswith("U") else channel
        ts, shown = self.new_ts(), self.shown(text, blocks, mrkdwn)
        self.sent.append(Sent(ts, self.chat_of(channel), thread=thread_ts, **shown))
        echo = {"type": "message", "channel": channel, "user": BOT, "bot_id": "B0BOT", "ts": ts}
        self.history.append(echo | {"text": text} | ({"thread_ts": thread_ts} if thread_ts else {}))
        return {"channel": channel, "ts": ts}

    def chat_update(self, channel, ts, text, parse, blocks=None):
        if len(text.encode()) > 4000:
            raise Refused("msg_too_long")
        self.edit(self.posted(channel, ts), **self.shown(text, blocks))
        return {"channel": channel, "ts": ts}

    def chat_delete(self, channel, ts):
        self.sent.remove(self.posted(channel, ts))
        return {"channel": channel, "ts": ts}

    def reactions_add(self, channel, timestamp, name):
        if (channel, timestamp, name) in self.reactions:
            raise Refused("already_reacted")
        self.reactions.add((channel, timestamp, name))
        self.acknowledgements.append(self.chat_of(channel))
        return {}

    def conversations_open(self, users):
        return {"channel": {"id": self.conversation(users)}}

    def conversations_history(self, channel, limit, oldest, cursor=0):
        if channel in self.left:
            raise Refused("not_in_channel")
        said = [m for m in self.history if m["channel"] == channel]
        replies = {m["thread_ts"]: {"latest_reply": m["ts"]} for m in said if "thread_ts" in m}
        posts = [m | replies.get(m["ts"], {}) for m in said if "thread_ts" not in m]
        return self.page([m for m in posts[::-1] if float(m["ts"]) > float(oldest)], limit, cursor)

    def conversations_replies(self, channel, ts, limit, latest="9", oldest=0, cursor=0):
        said = [m for m in self.history if m["channel"] == channel and m["ts"] < latest]
        later = [m for m in said if m.get("thread_ts") == ts and float(m["ts"]) > float(oldest)]
        return self.page([m for m in said if m["ts"] == ts] + later, limit, cursor)

    def users_conversations(self, types, exclude_archived, limit, cursor=0):
        if not {LISTING_SCOPES[kind] for kind in types.split(",")} <= self.scopes:
            raise Refused("missing_scope")
        kinds = {"D": "im", "C": "public_channel", "G": "private_channel"}
        joined = sorted({m["channel"] for m in self.history} - self.left)
        listed = [{"id": each} for each in joined if kinds[each[0]] in types.split(",")]
        page = self.page(listed, limit, cursor)
        return {"channels": page["messages"], "response_metadata": page["response_metadata"]}

    def page(self, messages, limit, cursor):
        end = int(cursor) + min(int(limit), 15)
        page = [{k: m[k] for k in m.keys() - {"channel"}} for m in messages[int(cursor) : end]]
        more = {"next_cursor": str(end) if end < len(messages) else ""}
        return {"messages": page, "has_more": end < len(messages), "response_metadata": more}

    def users_info(self, user, include_locale="0"):
        profile = {"display_name": "", "real_name": self.names.get(user, f"Person {user[-2:]}")}
        locale = {"locale": self.languages.get(user, "en-US")} if include_locale == "1" else {}
        return {"user": {"id": user, "profile": profile} | locale}

    def files_info(self, file):
        return {"file": self.files[file]}

    def files_getuploadurlexternal(self, filename, length):
        if not int(length):
            raise Refused("invalid_arguments")
        mime = mimetypes.guess_type(filename)[0] or "application/octet-stream"
        file = self.store(Upload(filename, mime, bytes(int(length))))
        del self.uploads[file["id"]]
        url = f"https://files.slack.com/upload/v1/{file['id']}"
        return {"file_id": file["id"], "upload_url": url}

    def files_completeuploadexternal(self, files, channel_id, thread_ts=None):
        [file] = json.loads(files)
        chat, upload = self.chat_of(channel_id), self.uploads[file["id"]]
        self.sent.append(Sent(file["id"], chat, thread=thread_ts, file=upload))
        return {"files": [file]}
