"""Turns a mail from a proven sender into a message."""

import json
import re

from channels.attachments import attachment
from channels.email.content import Content
from channels.email.headers import Headers, decoded, digest
from channels.email.identity import has_signed_subject
from channels.email.outgoing import Thread, answers_us
from channels.email.quoting import set_apart
from channels.email.settings import ADDRESS
from channels.messages import InboundMessage, Sender
from channels.notes import lines, note, unread

LARGEST_MAIL = 50 << 20

_FORWARD = re.compile(
    r"(?i)(\[[^]]*] ?)*\[?(fwd?|wg|tr|rv|enc|i|doorst|vb|pd|转发|轉寄|転送) ?[:：]"
)
_REPLY = re.compile(r"(?i)(re|aw|sv|antw|res|r|odp|回复|答复|回覆) ?[:：]")
_COMMAND = re.compile(r"/\w+(?=\s|$)(?:.{50,}\n)*.*")
"""It ends with its line, unless that is long enough to have been wrapped."""
_LANGUAGE = re.compile(r"[A-Za-z]{2,3}(-\w{2,8})?\b")


def read_mail(raw: bytes, headers: Headers, uid: int, sender: str, us: str) -> InboundMessage:
    """It blocks, for longer the larger the mail."""
    content, subject = Content(raw), decoded(headers["subject"])
    own, history, signature, has_forward = set_apart(content.text)
    forwarded = has_forward or bool(content.enclosed or _FORWARD.match(subject))
    apart = [history, *content.enclosed, signature and f"Signature:\n{signature}"]
    if subject and not has_signed_subject(headers):
        apart.append(f"Subject, which the sender's domain did not sign: {subject}")
        subject = ""
    if not forwarded and (command := _COMMAND.match(own or subject)):
        text = command[0].strip()
        apart.append(own[command.end() :].strip())
    else:
        is_known = subject in ("", own) or (_REPLY.match(subject) and answers_us(headers, us))
        cut = ["what follows 50 MB"] if len(raw) >= LARGEST_MAIL else []
        text = lines(
            "" if is_known else note("Subject", subject), own, unread(*content.unread, *cut)
        )
        forwarded |= bool(history) and not _quotes_us(history, headers, us)
    quoted = lines(*apart)
    language = _LANGUAGE.match(headers["content-language"] or headers["accept-language"])
    name = decoded(headers["from"].rpartition("<")[0]).strip('"').replace("\\", "")
    place = [uid, headers.mark, "".join(headers.ids("message-id")[:1])]
    return InboundMessage(
        id=digest(sender, headers["message-id"], headers["date"], subject, content.text),
        address=Thread.answering(headers).address(sender),
        sender=Sender(id=sender, name=name[:200], language=language[0] if language else ""),
        text=text or ("" if content.files or quoted else unread("an empty mail")),
        quoted=quoted,
        forwarded=forwarded,
        attachments=tuple(
            attachment(file.mime, json.dumps([*place, index]), file.name, len(file.data))
            for index, file in enumerate(content.files)
        ),
        sent_at=headers.received_at,
    )


def _quotes_us(history: str, headers: Headers, us: str) -> bool:
    """Someone else's mail that is answered with the bot in copy is as good as forwarded."""
    if (headers.recipients("to") | headers.recipients("cc")) - {us, ""}:
        return False
    # The author's own choice of a name comes before their address.
    opening = (re.findall(ADDRESS, line) for line in history[:400].lower().split("\n")[:3])
    named = next(filter(None, opening), None)
    return named[-1] == us if named else answers_us(headers, us)
