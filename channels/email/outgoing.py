"""Writes the bot's mails, and keeps them in their threads."""

import html
import re
import secrets
import textwrap
from email.encoders import encode_base64
from email.header import Header
from email.message import Message
from email.mime.multipart import MIMEMultipart
from email.mime.nonmultipart import MIMENonMultipart
from email.mime.text import MIMEText
from email.policy import compat32
from email.utils import formatdate
from typing import Self

from channels.email.headers import Headers, decoded, digest
from channels.messages import Address, File, Part, Value

_REFERENCES_KEPT = 10
_LONGEST_SUBJECT = 250
_WIRE = compat32.clone(linesep="\r\n", max_line_length=0)
"""The newer policies take several times as long."""
_BROKEN_LINK = re.compile('(?i)<a href="(?!https?:|mailto:)')


class Thread(Value):
    """What a reply needs, as it is kept in `Address.via`."""

    version: int = 1
    subject: str
    references: tuple[str, ...]
    """From the thread's first mail to the one that is answered."""

    @classmethod
    def answering(cls, headers: Headers) -> Self:
        earlier = headers.ids("references") or headers.ids("in-reply-to")[:1]
        ids = [*earlier, *headers.ids("message-id")[:1]]
        subject = decoded(headers["subject"])[:_LONGEST_SUBJECT]
        return cls(subject=subject, references=(*ids[:1], *ids[1:][-_REFERENCES_KEPT:]))

    def address(self, person: str) -> Address:
        thread = digest(next(iter(self.references), self.subject))
        return Address(channel="email", chat=person, thread=thread, via=self.model_dump_json())


def message_id(part: Part, us: str) -> str:
    return f"<{part.id or secrets.token_hex(12)}.{us}>"


def answers_us(headers: Headers, us: str) -> bool:
    return headers["in-reply-to"].lower().endswith(f".{us}>")


def write_mail(us: str, to: Address, part: Part, mail_id: str, upload: bytes) -> bytes:
    mail = _with_file(part.file, upload) if part.file else _with_text(part)
    mail["From"], mail["To"], mail["Message-ID"] = us, to.chat, mail_id
    mail["Date"] = formatdate(usegmt=True)
    # The first is the standard, and the second is what keeps Exchange from answering.
    mail["Auto-Submitted"] = "auto-replied" if to.via else "auto-generated"
    mail["X-Auto-Response-Suppress"] = "All"
    if to.via:
        thread = Thread.model_validate_json(to.via)
        subject = thread.subject if re.match("(?i)re:", thread.subject) else f"Re: {thread.subject}"
        if thread.references:
            mail["In-Reply-To"] = thread.references[-1]
            mail["References"] = "\n ".join(thread.references)
    else:
        opening = part.file.name if part.file else part.plain.strip().partition("\n")[0]
        subject = "".join(textwrap.wrap(opening[:200], 70)[:1])
    subject = _printable(subject).strip()
    is_plain = subject.isascii() and "=?" not in subject
    mail["Subject"] = (
        subject if is_plain else Header(subject, "utf-8", header_name="Subject").encode()
    )
    return mail.as_bytes(policy=_WIRE)


def _with_text(part: Part) -> Message:
    # A link that has lost its scheme, so that no scanner opens it, would lead nowhere.
    has_markup = part.formatted and not _BROKEN_LINK.search(part.text)
    body = (part.text if has_markup else html.escape(part.plain)).replace("\n", "<br>")
    page = f'<div dir="auto" style="white-space:pre-wrap">{body}</div>'
    plain = part.plain.replace("\n", "\r\n")
    return _multipart(
        "alternative", MIMEText(plain, "plain", "utf-8"), MIMEText(page, "html", "utf-8")
    )


def _with_file(file: File, upload: bytes) -> Message:
    name, kind = _printable(file.name)[-100:], re.match(r"([\w.+-]+)/([\w.+-]+)", file.mime)
    # Base64 is not allowed for a mail within a mail.
    is_plain_file = kind and kind[1] not in ("message", "multipart")
    enclosure = MIMENonMultipart(
        *(kind.groups() if kind and is_plain_file else ("application", "octet-stream"))
    )
    enclosure.add_header("Content-Disposition", "attachment", filename=name)
    enclosure.set_payload(upload)
    encode_base64(enclosure)
    return _multipart("mixed", _with_text(Part(plain=name, formatted=False)), enclosure)


def _multipart(kind: str, *parts: Message) -> Message:
    """With no boundary given, the library would compile a pattern for each mail to find one."""
    return MIMEMultipart(kind, f"=_{kind}", parts)


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text)
