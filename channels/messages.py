"""What crosses a channel, in either direction. All of it can be stored as JSON."""

import re
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, FiniteFloat


class Value(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Address(Value):
    """Where a reply goes. Only the channel that made it knows what its ids mean."""

    channel: str
    chat: str
    thread: str = ""
    via: str = ""
    """Anything else that the platform needs for a send. It does not tell chats apart."""

    @property
    def key(self) -> str:
        return f"{self.channel}:{self.chat}" + (f"/{self.thread}" if self.thread else "")


class Sender(Value):
    id: str
    """As an operator writes it in `allow`, after `ChannelSettings.clean_id`."""
    name: str = ""
    language: str = ""
    """The platform's hint, as a tag such as "pt-BR"."""
    is_bot: bool = False
    is_self: bool = False
    """Our own bot, which shows up only in `Channel.thread_so_far`."""


class Attachment(Value):
    """A file that has arrived but is not downloaded yet."""

    kind: Literal["image", "audio", "video", "document"]
    ref: str
    """What `Channel.download` needs. It is stored, so it holds no secret."""
    name: str = ""
    mime: str = ""
    size: int | None = None


class InboundMessage(Value):
    id: str
    """The same on every delivery of this message, and unique within its bot."""
    address: Address
    sender: Sender
    text: str = ""
    """Without the bot's own mention. A command starts with "/", however the platform spells it."""
    platform_id: str = ""
    """The platform's id of the message, to react or reply to."""
    private: bool = True
    addressed: bool = True
    """In a group: whether it mentions the bot or replies to it."""
    mentions_others: bool = False
    """Only needed where `Capabilities.follow_ups` is set."""
    attachments: tuple[Attachment, ...] = ()
    quoted: str = ""
    """Words that it brings along and its sender did not write: what it replies to, or shares."""
    forwarded: bool = False
    """Its text and files are someone else's, so it is never a command."""
    edited: bool = False
    album: str = ""
    """Shared by messages that were sent as one and arrive apart."""
    consent: Literal["stop", "start"] | None = None
    """The sender opts out of, or back in to, messages that they did not ask for."""
    sent_at: FiniteFloat | None = None


def with_slash(text: str) -> str:
    """Spell "!new" as "/new", for platforms that keep the slash for themselves."""
    return re.sub(r"^!(?=[A-Za-z]+(\s|$))", "/", text.strip())


class DeliveryReport(Value):
    """The platform's later word on a part that it accepted."""

    message_id: str
    address: Address
    state: Literal["sent", "retry", "window_closed", "failed"]
    reason: str = ""


class ChatMoved(Value):
    old: Address
    new: Address


Inbound = InboundMessage | DeliveryReport | ChatMoved


class Button(Value):
    """Pressing it arrives as an addressed message whose text is `command`."""

    label: str
    command: str
    """64 bytes at most, which is all that Telegram's buttons hold."""


class File(Value):
    path: Path
    name: str
    mime: str
    is_voice: bool = False
    """A voice note, in the channel's `voice_mime`."""


class Reply(Value):
    text: str = ""
    """Markdown, unless `verbatim`."""
    verbatim: bool = False
    buttons: tuple[Button, ...] = ()
    files: tuple[File, ...] = ()
    reply_to: str = ""
    replaces: str = ""
    """The preview that this reply takes the place of."""
    outside: bool = False
    """Outside content may have chosen its words, so no link in it may be opened unasked."""


class Part(Value):
    """One platform message: text within the limit, or one file."""

    id: str = ""
    """24 hex digits that are the same on every try, for a platform that can drop a repeat."""
    text: str = ""
    """In the channel's markup."""
    plain: str = ""
    """The same words with no markup and no escaping, for when the platform refuses `text`."""
    formatted: bool = True
    """False asks the channel to send `plain`, and to keep it inert."""
    buttons: tuple[Button, ...] = ()
    file: File | None = None
    reply_to: str = ""
    replaces: str = ""
