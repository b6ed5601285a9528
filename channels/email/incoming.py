"""Turns a mail from a proven sender into a message."""

import json
import re

from channels.attachments import attachment
from channels.email.content import Content
from channels.email.headers import Headers, decoded, digest
from channels.email.outgoing import Thread, is_ours
from channels.email.quoting import set_apart
from channels.messages import InboundMessage, Sender
from channels.notes import lines, note, unread

LARGEST_MAIL = 50 << 20

_FORWARD = re.compile(r"(?i)(\[[^]]*] ?)?(fwd?|wg|tr|rv|enc|i|doorst|vb|pd|转发|轉寄|転送) ?[:：]")
_COMMAND = re.compile(r"/\w+(?=\s|$)(?:.{50,}\n)*.*")
"""It ends with its line, unless that is long enough to have been wrapped."""
_LANGUAGE = re.compile(r"[A-Za-z]{2,3}(-\w{2,8})?\b")


def read_mail(raw: bytes, headers: Headers, uid: int, sender: str, us: str) -> InboundMessage:
    """It blocks, for longer the larger the mail."""
    content, subject = Content(raw), decoded(headers["subject"])
    own, history, signature, has_forward = set_apart(content.text)
    forwarded = has_forward or bool(content.enclosed or _FORWARD.match(subject))
    missing = unread(*content.unread, *["what follows 50 MB"] * (len(raw) >= LARGEST_MAIL))
    answers_us = is_ours(headers["in-reply-to"], us)
    if not forwarded and (command := _COMMAND.match(own or subject)):
        text, signature = command[0].strip(), lines(own[command.end() :].strip(), signature)
    else:
        is_news = subject and subject != own and not answers_us
        text = lines(note("Subject", subject) if is_news else "", own, missing)
        # Someone else's mail that is answered with the bot in copy is as good as forwarded.
        forwarded |= bool(history) and not answers_us and us not in history[:300].lower()
    language = _LANGUAGE.match(headers["content-language"] or headers["accept-language"])
    name = decoded(headers["from"].rpartition("<")[0]).strip('"').replace("\\", "")
    place = [uid, headers.mark, "".join(headers.ids("message-id")[:1])]
    return InboundMessage(
        id=digest(sender, headers["message-id"], headers["date"], subject, content.text),
        address=Thread.answering(headers).address(sender),
        sender=Sender(id=sender, name=name[:200], language=language[0] if language else ""),
        text=text or ("" if content.files or history else unread("an empty mail")),
        quoted=lines(history, *content.enclosed, signature and f"Signature:\n{signature}"),
        forwarded=forwarded,
        attachments=tuple(
            attachment(file.mime, json.dumps([*place, index]), file.name, len(file.data))
            for index, file in enumerate(content.files)
        ),
        sent_at=headers.received_at,
    )
