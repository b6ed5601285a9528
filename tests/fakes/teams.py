"""A strict Bot Connector for Teams, with Entra's token endpoint, signing keys and a OneDrive."""

import html
import json
import mimetypes
import re
import time
from datetime import UTC, datetime
from functools import cache

import jwt
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.fakes.platform import Event, FakePlatform, Sent, Upload, utf16_length

ONEDRIVE = "https://contoso-my.sharepoint.com"
ADAPTIVE = "application/vnd.microsoft.card.adaptive"
OFFER = "application/vnd.microsoft.teams.card.file.consent"
FILE = "application/vnd.microsoft.teams.card.file.info"
TAGS = {"b", "i", "s", "a", "br", "pre", "code", "blockquote"}


@cache
def private_key(name):
    return rsa.generate_private_key(65537, 2048)


def error(status, code, headers=None):
    return web.json_response({"error": {"code": code}}, status=status, headers=headers)


class FakeTeams(FakePlatform):
    name = "teams"
    client_id = "0b5e7a10-1111-4222-8333-444455556666"
    tenant_id = "7e4a4700-aaaa-4bbb-8ccc-ddddeeeeffff"
    bot = f"28:{client_id}"

    def __init__(self):
        super().__init__()
        self.service = "https://smba.trafficmanager.net/emea/"
        self.keys = {"first": ["msteams", "skype"]}
        """The published keys, with the channels that each is endorsed for."""
        self.signing_key = "first"
        self.key_fetches = 0
        self.tokens = []
        """Every access token that was issued. `expired` ones are refused."""
        self.expired = set()
        self.regions = []
        """Of each call to the connector."""
        self.supports_files = True
        self.allows_files = True
        """Whether people accept each file at once."""
        self.offers = {}
        self._files, self._uploaded, self._signed = {}, {}, {}

    @property
    def settings(self):
        return {
            "client_id": self.client_id,
            "client_secret": "fake-teams-client-secret",
            "tenant_id": self.tenant_id,
            "api_base": self.url,
        }

    def user(self, n):
        return f"{n:08}-abcd-4000-8000-000000000000"

    def room(self, n):
        return f"19:Room{n}@thread.tacv2"

    def group(self, n):
        return f"19:Group{n}@thread.v2"

    def is_room(self, chat):
        return chat.startswith("19:")

    def thread(self, n):
        return str(1700000000000 + n)

    # Activities

    def message_payload(self, event):
        text, rich = event.text, html.escape(event.text).replace("\n", "<br>")
        entities = [{"type": "clientInfo", "locale": "en-US", "platform": "Web"}]
        if event.room and event.mention:
            text = f"<at>Pulse</at> {text}"
            span = '<span itemtype="http://schema.skype.com/Mention" itemscope="" itemid="0">'
            rich = f"{span}Pulse</span>&nbsp;{rich}"
            mentioned = {"id": self.bot, "name": "Pulse"}
            entities.append({"type": "mention", "text": "<at>Pulse</at>", "mentioned": mentioned})
        attachments = [self._attachment(event)] if event.file else []
        attachments.append({"contentType": "text/html", "content": f"<p>{rich}</p>"})
        return self.activity(
            event, text=text, textFormat="plain", attachments=attachments, entities=entities
        )

    def press_payload(self, event, message, label):
        value = {"command": message.buttons[label]}
        return self.activity(event, id=f"f:{event.number}", replyToId=message.id, value=value)

    def unknown_payload(self):
        return self.activity(Event(next(self.numbers), self.user(1)), type="hologram")

    def activity(self, event, **fields):
        own_id = str(1800000000000 + event.number)
        if not event.room:
            conversation = {"conversationType": "personal", "id": f"a:{event.sender}"}
        elif event.room.endswith(".v2"):
            conversation = {"conversationType": "groupChat", "id": event.room, "isGroup": True}
        else:
            post = f"{event.room};messageid={event.thread or own_id}"
            conversation = {"conversationType": "channel", "id": post, "isGroup": True}
        person = {"id": f"29:{event.sender[:8]}", "aadObjectId": event.sender}
        sender = {"id": "28:other", "role": "bot"} if event.from_bot else person
        return {
            "type": "message",
            "id": own_id,
            "timestamp": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%f}0Z",
            "channelId": "msteams",
            "serviceUrl": self.service,
            "from": sender | {"name": f"Person {event.sender[:8].lstrip('0')}"},
            "recipient": {"id": self.bot, "name": "Pulse"},
            "conversation": conversation | {"tenantId": self.tenant_id},
            "channelData": {"tenant": {"id": self.tenant_id}},
            "locale": self.languages.get(event.sender, "en-US"),
        } | fields

    def _attachment(self, event):
        file, key = event.file, str(event.number)
        self._files[key] = file
        if file.mime.startswith(("image/", "audio/")):
            url = f"{self.service}v3/attachments/{key}/views/original"
            return {"contentType": file.mime, "contentUrl": url}
        content = {
            "downloadUrl": f"{ONEDRIVE}/download/{key}?tempauth=fake-download-secret",
            "uniqueId": key,
            "fileType": (mimetypes.guess_extension(file.mime) or "").lstrip("."),
        }
        return {
            "contentType": "application/vnd.microsoft.teams.file.download.info",
            "contentUrl": f"{ONEDRIVE}/personal/{file.name}",
            "name": file.name,
            "content": content,
        }

    def consent_payload(self, sender, offer):
        """What Allow on the card with this id sends."""
        card = self.offers[offer]
        place = {
            "uploadUrl": f"{ONEDRIVE}/upload/{offer}",
            "contentUrl": f"{ONEDRIVE}/personal/{card['name']}",
            "name": card["name"],
            "uniqueId": offer,
            "fileType": card["name"].rpartition(".")[2],
        }
        value = {"type": "fileUpload", "action": "accept", "uploadInfo": place}
        value["context"] = card["content"]["acceptContext"]
        event = Event(next(self.numbers), sender)
        return self.activity(
            event, type="invoke", name="fileConsent/invoke", value=value, replyToId=offer
        )

    def token(self, key=None, kid=None, **changes):
        """As the connector signs it, with these claims changed, or left out if None."""
        now, key = int(time.time()), key or self.signing_key
        claims = {"iss": "https://api.botframework.com", "aud": self.client_id, "nbf": now}
        claims |= {"exp": now + 3600, "serviceurl": self.service} | changes
        claims = {name: value for name, value in claims.items() if value is not None}
        if (same := json.dumps([key, kid, claims])) not in self._signed:  # Signing is slow.
            self._signed[same] = jwt.encode(claims, private_key(key), "RS256", {"kid": kid or key})
        return self._signed[same]

    def webhook_headers(self, body, *, forged, age, retry):
        now = int(time.time())
        times = {"exp": now - age} if age > 0 else {"nbf": now - age}
        token = self.token("guessed" if forged else None, self.signing_key, **times)
        return {"Content-Type": "application/json", "Authorization": f"Bearer {token}"}

    # The services

    def add_routes(self, router):
        router.add_post(f"/{self.tenant_id}/oauth2/v2.0/token", self._issue_token)
        router.add_get("/v1/.well-known/keys", self._list_keys)
        router.add_get("/download/{key}", self._download)
        router.add_put("/upload/{offer}", self._upload)
        self.add_connector(router)

    def add_connector(self, router):
        activities = "/{region}/v3/conversations/{conversation}/activities"
        router.add_get("/{region}/v3/attachments/{key}/views/original", self._view)
        router.add_post("/{region}/v3/conversations", self._open_chat)
        router.add_post(activities, self._send)
        router.add_put(activities + "/{id}", self._change)
        router.add_delete(activities + "/{id}", self._change)

    def is_send(self, request):
        return "/activities" in request.path and request.method != "DELETE"

    def refusal(self, status, retry_after):
        codes = {401: "BotNotRegistered", 403: "ConversationBlockedByUser", 429: "Throttled"}
        headers = None if retry_after is None else {"Retry-After": str(retry_after)}
        return error(status, codes.get(status, "ServiceError"), headers)

    async def _issue_token(self, request):
        if self.revoked:
            refusal = {"error": "invalid_client", "error_codes": [7000222]}
            return web.json_response(refusal, status=401)
        expected = {name: self.settings[name] for name in ("client_id", "client_secret")}
        expected["grant_type"] = "client_credentials"
        expected["scope"] = "https://api.botframework.com/.default"
        self.require(dict(await request.post()) == expected, "wrong request for a token")
        self.tokens.append(f"access-{len(self.tokens)}")
        return web.json_response({"access_token": self.tokens[-1], "expires_in": 3599})

    async def _list_keys(self, request):
        self._require_no_token(request)
        self.key_fetches += 1
        keys = [
            jwt.algorithms.RSAAlgorithm.to_jwk(private_key(name).public_key(), as_dict=True)
            | {"kid": name, "use": "sig", "endorsements": channels}
            for name, channels in self.keys.items()
        ]
        return web.json_response({"keys": keys})

    def _require_no_token(self, request):
        self.require("Authorization" not in request.headers, f"a token went to {request.path}")

    def authorize(self, request):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        self.require(token in self.tokens, "the access token was never issued")
        if self.revoked or token in self.expired:
            raise web.HTTPUnauthorized
        self.regions.append(request.match_info["region"])

    async def _download(self, request):
        self._require_no_token(request)
        self.require(request.query.get("tempauth") == "fake-download-secret", "no tempauth")
        return web.Response(body=self._files[request.match_info["key"]].content)

    async def _view(self, request):
        self.authorize(request)
        return web.Response(body=self._files[request.match_info["key"]].content)

    async def _upload(self, request):
        self._require_no_token(request)
        offer, content = request.match_info["offer"], await request.read()
        size = self.offers[offer]["content"]["sizeInBytes"]
        self.require(len(content) == size, "the file is not of the size that was offered")
        whole = f"bytes 0-{size - 1}/{size}"
        self.require(size and request.headers.get("Content-Range") == whole, "wrong Content-Range")
        self._uploaded[offer] = content
        return web.json_response({"id": offer}, status=201)

    async def _open_chat(self, request):
        self.authorize(request)
        body = await request.json()
        [member] = body["members"]
        self.require(body["bot"]["id"] == self.bot, "wrong bot")
        self.require(body["channelData"]["tenant"]["id"] == self.tenant_id, "wrong tenant")
        return web.json_response({"id": f"a:{member['id']}"}, status=201)

    def _place(self, request):
        self.authorize(request)
        chat, _, thread = request.match_info["conversation"].partition(";messageid=")
        self.require(chat.startswith(("a:", "19:")), f"{chat} is no conversation's id")
        self.require(not thread or chat.endswith(".tacv2"), "only a channel has threads")
        return chat.removeprefix("a:"), thread or None

    async def _send(self, request):
        (chat, thread), activity = self._place(request), await request.json()
        if activity["type"] == "typing":
            self.acknowledgements.append(chat)
            return web.Response(status=202)
        own_id, [card] = str(next(self.numbers)), activity.get("attachments", [{}])
        if card.get("contentType") == OFFER:
            self.require(not self.is_room(chat), "files go only to personal chats")
            if not self.supports_files:
                return error(400, "BadArgument")
            self.offers[own_id] = card
            if self.allows_files:
                await self.post(self.encode(self.consent_payload(chat, own_id)))
        elif card.get("contentType") == FILE:
            content = self._uploaded[card["content"]["uniqueId"]]
            file = Upload(card["name"], mimetypes.guess_type(card["name"])[0], content)
            self.sent.append(Sent(own_id, chat, file=file))
        else:
            self.sent.append(Sent(own_id, chat, thread=thread, **self._content(activity, card)))
        return web.json_response({"id": own_id}, status=201)

    async def _change(self, request):
        (chat, _), own_id = self._place(request), request.match_info["id"]
        if request.method == "DELETE" and self.offers.pop(own_id, None):
            return web.Response()
        if not (message := self.find(chat, own_id)):
            return error(404, "ActivityNotFoundInConversation")
        if request.method == "DELETE":
            self.sent.remove(message)
            self.previews.append(message)
            return web.Response()
        activity = await request.json()
        self.require("attachments" not in activity, "an edit cannot result in two messages")
        self.edit(message, **self._content(activity, {}))
        return web.json_response({"id": own_id})

    def _content(self, activity, card):
        raw = activity["text"]
        self.require(activity["type"] == "message", "unknown type of activity")
        self.require(0 < utf16_length(raw) <= self.longest_message, "the text is empty or too long")
        self.require(activity["textFormat"] == "xml", "only HTML is modelled")
        self.require(set(re.findall(r"</?([^\s>]*)", raw)) <= TAGS, "a tag that is not for text")
        pieces = re.split(r"(<pre>.*?</pre>)", raw, flags=re.DOTALL)
        pieces[::2] = (re.sub("[ \n]+", " ", each).replace("<br>", "\n") for each in pieces[::2])
        text = html.unescape(re.sub("<[^>]*>", "", "".join(pieces))).replace("\xa0", " ")
        actions = card["content"]["actions"] if card else []
        self.require(not card or card["contentType"] == ADAPTIVE, "unknown kind of card")
        self.require(len(actions) <= 6, "too many buttons")
        self.require(all(each["type"] == "Action.Submit" for each in actions), "unknown action")
        buttons = {action["title"]: action["data"]["command"] for action in actions}
        return {"text": text, "raw": raw, "buttons": buttons}
