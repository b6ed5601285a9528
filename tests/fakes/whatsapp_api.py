"""The REST half of the stand-in Twilio."""

import asyncio
import base64
import json
import re
import time
from datetime import datetime
from email.utils import formatdate, parsedate_to_datetime

from aiohttp import web

from tests.fakes.platform import Sent, Upload, utf16_length
from tests.fakes.slack_api import without_markers

ACCOUNT = "/2010-04-01/Accounts/{account}"
FIELDS = {"From", "To", "Body", "MediaUrl", "StatusCallback", "ContentSid", "ContentVariables"}
ADDRESS = re.compile(r"whatsapp:(\+[1-9]\d{6,14}|[A-Z]{2}\.[\w.]+)")
INVITATION = "HX" + "1" * 32
"""An approved template, which is the only thing that passes a closed window."""


def error(status, code, headers=None):
    body = {"code": code, "message": f"Error {code}", "more_info": "", "status": status}
    return web.json_response(body, status=status, headers=headers)


class TwilioApi:
    def __init__(self):
        super().__init__()
        self.entries, self.media = {}, {}
        self.templates = {INVITATION: {"body": "We have news. Reply to see it.", "actions": []}}
        self.last_wrote = {}
        """When each person last wrote. Someone who is not listed has an open window."""
        self.window_error = "callback"
        """Or "sync": how a send outside the window fails."""
        self.callbacks = "after"
        """Or "before" the 201, or "never"."""
        self.fail_later = []
        """Error codes with which the next sends fail, by callback."""
        self.newlines_in_variables = True
        self.listed = set()
        """The messages for which Twilio has tried the webhook."""
        self.listings = 0
        self.account_type = "Full"
        self.calls = []
        self.callback_tasks = set()

    async def __aexit__(self, *raised):
        for task in self.callback_tasks:
            task.cancel()
        await asyncio.gather(*self.callback_tasks, return_exceptions=True)
        await super().__aexit__(*raised)

    def close_window(self, person):
        self.last_wrote[person] = 0

    def add_routes(self, router):
        for method, path, handler in [
            ("GET", ACCOUNT + ".json", self.fetch_account),
            ("POST", ACCOUNT + "/Messages.json", self.create_message),
            ("GET", ACCOUNT + "/Messages.json", self.list_messages),
            ("GET", ACCOUNT + "/Messages/{sid}.json", self.fetch_message),
            ("GET", ACCOUNT + "/Messages/{sid}/Media.json", self.list_media),
            ("GET", ACCOUNT + "/Messages/{sid}/Media/{media}", self.redirect_to_media),
            ("POST", "/v2/Indicators/Typing.json", self.show_typing),
            ("POST", "/v1/Content", self.create_template),
        ]:
            router.add_route(method, path, self.authenticated(handler))
        router.add_get("/cdn/{sid}", self.serve_media)

    def authenticated(self, handler):
        async def serve(request):
            basic = base64.b64encode(f"{self.account_sid}:{self.auth_token}".encode()).decode()
            if self.revoked or request.headers.get("Authorization") != f"Basic {basic}":
                return self.refusal(401, None)
            is_json = request.content_type == "application/json"
            sent = dict(request.query) | dict(await (request.json() if is_json else request.post()))
            self.calls.append((request.method, request.path, sent))
            return await handler(request, sent)

        return serve

    def is_send(self, request):
        return request.method == "POST" and request.path.endswith("/Messages.json")

    def refusal(self, status, retry_after):
        headers = None if retry_after is None else {"Retry-After": f"{retry_after:g}"}
        if status == 403:
            return error(400, 21610)
        return error(status, {401: 20003, 429: 20429}.get(status, 20500), headers)

    def new_sid(self, prefix):
        return f"{prefix}{next(self.numbers):032x}"

    def media_path(self, sid):
        return f"{ACCOUNT.format(account=self.account_sid)}/Messages/{sid}/Media/ME{sid[2:]}"

    def log(self, sid, direction, sender, to, body):
        date = formatdate(time.time())[:-5] + "+0000"
        entry = {"sid": sid, "account_sid": self.account_sid, "direction": direction}
        entry |= {"from": sender, "to": to, "body": body, "date_created": date, "date_sent": date}
        entry["status"] = "received" if direction == "inbound" else "queued"
        self.entries[sid] = entry | {"num_media": str(int(sid in self.media))}

    async def fetch_account(self, request, sent):
        return web.json_response(
            {"sid": self.account_sid, "status": "active", "type": self.account_type}
        )

    async def fetch_message(self, request, sent):
        entry = self.entries.get(request.match_info["sid"])
        return web.json_response(entry) if entry else error(404, 20404)

    async def list_messages(self, request, sent):
        self.require({"To", "DateSent>"} <= sent.keys(), "a listing names a number and a date")
        self.listings += 1
        # The specification promises no more than whole days.
        day = datetime.fromisoformat(sent["DateSent>"]).date()
        found = [
            entry
            for entry in reversed(self.entries.values())
            if entry["sid"] in self.listed and entry["to"] == sent["To"]
            if parsedate_to_datetime(entry["date_sent"]).date() >= day
        ]
        page, size = int(sent.get("Page", 0)), min(int(sent["PageSize"]), 50)
        more = len(found) > (page + 1) * size
        following = str(request.rel_url.update_query(Page=page + 1)) if more else None
        messages = found[page * size :][:size]
        return web.json_response({"messages": messages, "next_page_uri": following, "page": page})

    async def list_media(self, request, sent):
        sid = request.match_info["sid"]
        media = {"uri": self.media_path(sid) + ".json", "content_type": self.media[sid].mime}
        return web.json_response({"media_list": [media], "next_page_uri": None})

    async def redirect_to_media(self, request, sent):
        raise web.HTTPTemporaryRedirect(f"/cdn/{request.match_info['sid']}")

    async def serve_media(self, request):
        upload = self.media[request.match_info["sid"]]
        return web.Response(body=upload.content, content_type=upload.mime)

    async def show_typing(self, request, sent):
        entry = self.entries.get(sent["messageId"], {})
        self.require(request.content_type.endswith("urlencoded"), "typing takes a form")
        self.require(sent["channel"] == "whatsapp", "typing names its channel")
        self.require(entry.get("direction") == "inbound", "typing names an inbound message")
        self.acknowledgements.append(entry["from"].removeprefix("whatsapp:"))
        return web.json_response({"success": True})

    async def create_template(self, request, sent):
        template = sent["types"]["twilio/quick-reply"]
        self.require(sent["language"] and 1 <= len(template["actions"]) <= 3, "1 to 3 buttons")
        self.templates[sid := self.new_sid("HX")] = template
        return web.json_response({"sid": sid}, status=201)

    async def create_message(self, request, sent):
        self.require(sent.keys() <= FIELDS, f"unknown fields in {list(sent)}")
        self.require(sent["From"] == f"whatsapp:{self.number}", "From is our WhatsApp sender")
        self.require(ADDRESS.fullmatch(sent["To"]), f"{sent['To']} is no WhatsApp address")
        if callback := sent.get("StatusCallback", "").partition("#")[0]:
            self.require(callback == (self.signed_url or self.webhook_url), "a foreign callback")
        if self.account_type == "Trial" and "ContentSid" not in sent:
            return error(400, 21654)
        message = Sent(self.new_sid("SM"), sent["To"].removeprefix("whatsapp:"))
        if refusal := await self.fill(message, sent):
            return refusal

        code = self.fail_later.pop(0) if self.fail_later else None
        silence = time.time() - self.last_wrote.get(message.chat, time.time())
        if silence > 24 * 3600 and sent.get("ContentSid") != INVITATION:
            if self.window_error == "sync":
                return error(400, 63016)
            code = 63016
        self.log(message.id, "outbound-api", sent["From"], sent["To"], message.raw)
        if not code:
            self.sent.append(message)
        if callback and self.callbacks != "never":
            self.callback_tasks.add(task := asyncio.create_task(self.call_back(message.id, code)))
            task.add_done_callback(self.callback_tasks.discard)
            if self.callbacks == "before":
                await task
        return web.json_response(self.entries[message.id], status=201)

    async def fill(self, message, sent):
        """Give the message its content, or return Twilio's refusal."""
        message.raw = sent.get("Body", "")
        if "ContentSid" in sent:
            self.require(not sent.keys() & {"Body", "MediaUrl"}, "a template comes alone")
            values = json.loads(sent.get("ContentVariables", "{}"))
            if not (template := self.templates.get(sent["ContentSid"])):
                return error(400, 21655)
            if not self.newlines_in_variables and "\n" in "".join(values.values()):
                return error(400, 21656)

            def filled(text, limit):
                text = re.sub(r"{{(\w+)}}", lambda slot: values[slot[1]], text)
                self.require(0 < utf16_length(text) <= limit, f"{text!r} is over {limit}")
                return text

            message.raw, actions = filled(template["body"], 1024), template["actions"]
            message.buttons = {filled(a["title"], 20): filled(a["id"], 200) for a in actions}
        elif "MediaUrl" in sent:
            async with self.http.get(sent["MediaUrl"]) as media:
                self.require(media.status == 200, "media can be fetched")
                name = media.content_disposition and media.content_disposition.filename
                message.file = Upload(name or "", media.content_type, await media.read())
            limit = 5e6 if message.file.mime.startswith("image/") else 16e6
            self.require(len(message.file.content) <= limit, "media is within its limit")
        self.require(message.raw.strip() or message.file, "a message has a body or media")
        self.require(utf16_length(message.raw) <= 1600, "a body holds 1,600")
        message.text = without_markers(message.raw)
        return None

    async def call_back(self, sid, code):
        for status in ("queued", "undelivered") if code else ("queued", "sent", "delivered"):
            await self.report(sid, status, code if status == "undelivered" else None)
