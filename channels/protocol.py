"""The contract between a platform's adapter and the program that hosts it."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from aiohttp import ClientSession, web

from channels.errors import Unreadable
from channels.messages import Address, Attachment, File, Inbound, InboundMessage, Part

Markup = Literal["html", "mrkdwn", "whatsapp", "zoom", "discord", "markdown", "plain"]
Webhook = Callable[[web.Request], Awaitable[web.StreamResponse]]


@dataclass(frozen=True, kw_only=True, slots=True)
class Capabilities:
    max_reply_chars: int
    """In UTF-16 units, markup included."""
    splits_at: int | None = None
    """People's apps send a longer text as several messages. None where they never do."""
    markup: Markup = "plain"
    max_buttons: int = 0
    max_file_bytes: int = 0
    voice_mime: str = ""
    """The format of a voice note here: "audio/ogg", with Opus, or "audio/mpeg". "" for none."""
    command_prefix: str = "/"
    """How people spell a command here."""
    preview_interval: float | None = None
    """Seconds between previews of a reply; None where there are none."""
    preview_lifetime: float | None = None
    """Seconds after which a preview fades unless it is shown again; None if it stays."""
    acknowledge_interval: float | None = None
    """Seconds until the sign of work fades and should be shown again."""
    reply_window: float | None = None
    """Seconds after a person's last message in which they may be sent free text."""
    reports_delivery: bool = False
    """A send is provisional until its `DeliveryReport`."""
    follow_ups: bool = False
    """A thread is one exchange: whoever called on the bot there need not mention it again."""
    private_threads: bool = False
    """A thread may be closed to others in its room."""
    has_subjects: bool = False
    """A thread's address holds its subject, which is the sender's words. So the host keeps only
    the chat as their last-used one, and an alert begins a thread of its own."""
    opens_links: bool = False
    """The platform fetches any address that has its scheme, and cannot be told not to."""
    pushes: bool = True
    """False where replies reach a person only while they stay connected."""
    hosted: bool = False
    """The host shows the person their conversation's transcript, so the channel sends nothing."""
    keeps_keys: bool = False
    """Listening binds the credentials to keys in the host's memory, so that memory must last."""


class Host(Protocol):
    """What a channel may ask of the program around it."""

    @property
    def http(self) -> ClientSession:
        """A connection pool that all channels share. Give each request its own deadline."""

    @property
    def webhook_url(self) -> str | None:
        """What the platform calls and signs; None without a public address."""

    @property
    def commands(self) -> Mapping[str, str]:
        """Names and descriptions of the commands that anyone may use, for a menu."""

    @property
    def translated_commands(self) -> Mapping[str, Mapping[str, str]]:
        """The same by language, such as "es", for a platform that picks the menu itself."""

    @property
    def people(self) -> Collection[str]:
        """The ids that the config lets in by name, for a platform that lists no private chats."""

    async def accept(self, *events: Inbound) -> None:
        """Store the events in order, or raise `NotStored`. Confirm to the platform only after.

        With no events, it only makes sure that what was remembered is as safe as they would be.
        """

    def mount(self, webhook: Webhook) -> None:
        """Have requests to `webhook_url` handled."""

    def listen(self, listener: Callable[[], Awaitable[None]]) -> None:
        """Run a poller, a socket or a catch-up in one process only, again whenever it raises."""

    def heard(self) -> None:
        """Note that the listener reached the platform. Health rests on this."""

    async def recall(self, key: str) -> str | None:
        """Read a small value, such as a cursor, that outlives the process."""

    async def remember(self, key: str, value: str) -> None: ...

    async def swap(self, key: str, was: str | None, value: str | None) -> bool:
        """Remember the value, or forget the key, unless another process changed it from `was`."""

    async def welcomes(self, sender: str, *, private: bool) -> bool:
        """Whether what they write would get any answer. In private, a pairing code is one."""

    async def note_chat(self, chat: Address) -> None:
        """Keep a chat that the bot takes part in, until its person is erased."""

    async def chats(self) -> Sequence[Address]:
        """Those that were noted, and any others that the host knows of."""

    async def publish(self, file: File) -> str:
        """Return a public link to the file, or raise `Undeliverable`."""


class Channel(ABC):
    """One bot on one platform. Three methods are required; the rest go with a capability."""

    capabilities: Capabilities
    bot_id: str = ""
    """What `identify` has found."""

    @abstractmethod
    async def setup(self, host: Host) -> None:
        """Check the credentials, then mount a webhook or start to listen.

        Raise `BadCredentials`, or `RetryLater` to be called again.
        """

    @abstractmethod
    async def acknowledge(self, message: InboundMessage) -> None:
        """Show the sender that we are working. Failing here never harms the turn."""

    @abstractmethod
    async def send_reply(self, to: Address, part: Part) -> str:
        """Send one part, once, and return its id. Raise a `ChannelError` on failure."""

    async def identify(self, http: ClientSession) -> str:
        """Where the settings have no `bot_id`, ask the platform for it. `setup` should too."""
        return self.bot_id

    def name_preview(self) -> str:
        """An id for a preview that is yet to be shown, where the platform lets us choose one.

        The host stores it first, so that even a preview of unknown outcome gets replaced.
        """
        return ""

    async def show_preview(self, to: Address, part: Part) -> str:
        """Show an unfinished reply in place of `part.replaces`, and return the preview's id."""
        return ""

    async def drop_preview(self, to: Address, preview: str) -> None:
        """Take back a preview that no reply will replace."""
        return

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        """Fetch an attachment, or raise `Unreadable`. Never read more than `max_bytes`."""
        raise Unreadable("this channel cannot receive files")

    async def thread_so_far(self, message: InboundMessage) -> Sequence[InboundMessage]:
        """Earlier messages of the thread, oldest first, where the platform can list them."""
        return ()

    async def invite(self, to: Address) -> bool:
        """Ask a person whose reply window is closed to write. False if there is no way to."""
        return False

    async def diagnose(self) -> Sequence[str]:
        """After `setup`: what is amiss on the platform's side, each with its fix."""
        return ()

    async def close(self) -> None:
        return
