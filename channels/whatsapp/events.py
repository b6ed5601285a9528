"""Reads Twilio's webhooks."""

import re
from collections.abc import Mapping
from mimetypes import guess_extension

from channels.attachments import attachment
from channels.messages import Address, Attachment, DeliveryReport, InboundMessage, Sender
from channels.notes import lines, note, origin, unread, with_unread
from channels.whatsapp.api import FAILURES, explained

PREFIX = "whatsapp:"
STOP, START = ("STOP", "STOPALL", "UNSUBSCRIBE"), ("START", "UNSTOP")
KNOWN = re.compile(
    r"(From|To|Media|Num|Sms|Button|List|Referral|Original)\w*|\w*(Forwarded|Status|Name|name)"
    r"|Body|Latitude|Longitude|Address|Label|InteractiveData|FlowData|OptOutType|MessageType"
    r"|ApiVersion|ChannelMetadata|ChannelPrefix|ChannelToAddress|AddOns"
)
"""The fields that are read, and those that only say how the message came."""
PLAIN = {"text", "image", "audio", "video", "document", "location", "button", "interactive"}


def read_message(form: Mapping[str, str]) -> InboundMessage:
    """`From` is a number, or a business-scoped id if the person hides theirs. Both work as `To`."""
    person, sid = form["From"].removeprefix(PREFIX), form["MessageSid"]
    forwarded = "true" in (form.get("Forwarded"), form.get("FrequentlyForwarded"))
    text = lines(origin("Forwarded", "", None) if forwarded else "", _words(form))
    word = "" if forwarded else (form.get("OptOutType") or text).strip(" \n.!").upper()
    return InboundMessage(
        id=sid,
        platform_id=sid,
        address=Address(channel="whatsapp", chat=person),
        sender=Sender(id=person, name=form.get("ProfileName", "")),
        text=with_unread(text, form, set(filter(KNOWN.fullmatch, form))),
        quoted=_occasion(form),
        forwarded=forwarded,
        attachments=tuple(
            read_media(form[f"MediaUrl{n}"], form[f"MediaContentType{n}"])
            for n in range(int(form.get("NumMedia") or 0))
        ),
        consent="stop" if word in STOP else "start" if word in START else None,
    )


def _words(form: Mapping[str, str]) -> str:
    told = [form.get("ButtonPayload") or form.get("Body", "")]
    if form.get("Latitude"):
        place = [form.get("Label"), form.get("Address"), f"{form['Latitude']}, {form['Longitude']}"]
        told.append(note("Location", "; ".join(filter(None, place))))
    told += [note("Form", form[key]) for key in ("InteractiveData", "FlowData") if form.get(key)]
    kind, has_content = form.get("MessageType", "text"), any(told) or "MediaUrl0" in form
    if kind not in PLAIN or (kind != "text" and not has_content):
        told.insert(0, note(kind.capitalize()) if has_content else unread(f"{kind} message"))
    return lines(*told)


def _occasion(form: Mapping[str, str]) -> str:
    """What the person tapped: an advert, or a choice whose id alone may say nothing."""
    advert = [form.get(f"Referral{field}") for field in ("Headline", "Body", "SourceUrl")]
    label = form.get("ButtonText") or form.get("ListTitle")
    return lines(note("Advert", *advert) * any(advert), note("Chosen", label) if label else "")


def read_media(url: str, mime: str) -> Attachment:
    extension = guess_extension(mime.partition(";")[0]) or ""
    return attachment(mime, url, f"whatsapp-{url[-8:]}{extension}")


def read_report(form: Mapping[str, str]) -> DeliveryReport | None:
    """A failure may still follow a report that the part was sent."""
    status, code = form["MessageStatus"], form.get("ErrorCode", "")
    failed = status in ("failed", "undelivered")
    if not failed and status not in ("sent", "delivered", "read"):
        return None
    return DeliveryReport(
        message_id=form["MessageSid"],
        address=Address(channel="whatsapp", chat=form["To"].removeprefix(PREFIX)),
        state=FAILURES.get(code, "failed") if failed else "sent",
        reason=f"Twilio reported {status} {explained(code)}".strip() if failed else "",
    )
