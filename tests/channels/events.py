"""Well-formed events of each kind that a platform sends, for tests to damage."""

import json
from urllib.parse import urlencode

from tests.fakes.platform import Event, Sent, Upload


def samples(platform, sender):
    photo = Upload("a.jpg", "image/jpeg", b"not a picture") if platform.has_files else None
    room = platform.room(1) if platform.has_rooms else None
    thread = platform.thread(1) if platform.has_threads else None
    asked = Sent("1", sender, buttons={"Help": "/help"})
    press = platform.press_payload(Event(next(platform.numbers), sender, "/help"), asked, "Help")
    plain = platform.write(sender, "Hello").payload
    rich = platform.write(sender, "Look", room, thread, file=photo)
    return [plain, rich.payload, press, *_RARER[platform.name](platform, rich)]


def encode(platform, payload):
    """As the platform would, even if the payload is damaged."""
    if platform.name != "whatsapp":
        return platform.encode(payload)
    fields = {k: v if isinstance(v, str) else json.dumps(v) for k, v in payload.items()}
    return urlencode(fields, errors="surrogatepass").encode()


def _telegram(platform, event):
    message = event.payload["message"]
    link = {"type": "text_link", "offset": 0, "length": 1, "url": "https://example.com"}
    reply = {"reply_to_message": message, "quote": {"text": "Lo"}, "media_group_id": "1"}
    edit = {"edit_date": message["date"], "caption_entities": [link], "dice": {"value": 6}}
    yield {"update_id": 1, "message": message | reply}
    yield {"update_id": 2, "edited_message": message | edit}
    cells = [[{"text": {"type": "date_time", "text": "Noon", "unix_time": 1}, "colspan": 2}]]
    rich = {"rich_message": {"blocks": [{"type": "table", "cells": cells}]}}
    yield {"update_id": 4, "message": message | rich | {"forward_origin": {"date": 1}}}
    yield {"update_id": 5, "stopped_message_generation": {"chat": message["chat"], "draft_id": 1}}
    yield {"update_id": 3, "message": {"chat": message["chat"], "from": message["from"]} | _MOVED}


def _slack(platform, event):
    table = {"type": "table", "rows": [[{"type": "raw_text", "text": "A"}]]}
    shared = {"attachments": [{"is_share": True, "text": "Earlier", "ts": "1"}], "blocks": [table]}
    yield platform.twin(event.payload)
    yield platform.edit_payload(event, "Changed")
    yield platform.envelope(event.payload["event"] | shared)
    yield {"type": "url_verification", "challenge": "abc"}


def _whatsapp(platform, event):
    form = event.payload
    yield form | {"Latitude": "38.7", "Longitude": "-9.1", "Label": "Here", "OptOutType": "HELP"}
    yield form | {"OriginalRepliedMessageSid": form["MessageSid"]}
    yield form | {"To": form["From"], "MessageStatus": "failed", "ErrorCode": "63016"}


def _zoom(platform, event):
    installer = {"accountId": platform.account, "userJid": event.sender}
    yield {"event": "endpoint.url_validation", "payload": {"plainToken": "abc"}}
    yield {"event": "bot_installed", "payload": installer}


def _teams(platform, event):
    quote = {"type": "quotedReply", "quotedReply": {"senderId": platform.bot, "preview": "Lo"}}
    edit = {"type": "messageUpdate", "channelData": {"eventType": "editMessage"}}
    document = platform.write(event.sender, "", file=Upload("a.pdf", "application/pdf", b"%PDF"))
    yield document.payload | edit | {"entities": [quote]}
    consent = {"action": "accept", "context": {"offer": "x"}, "uploadInfo": {"uploadUrl": "x"}}
    yield platform.activity(event, type="invoke", name="fileConsent/invoke", value=consent)


_MOVED = {"migrate_to_chat_id": -1009}
_RARER = {
    "telegram": _telegram,
    "slack": _slack,
    "whatsapp": _whatsapp,
    "zoom": _zoom,
    "teams": _teams,
}
