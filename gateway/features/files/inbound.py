"""Files and voice notes that people send."""

import asyncio
import logging
import mimetypes
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from agent.documents import Attachments, DocumentError
from agent.documents.processors import UNSUPPORTED
from agent.messages import Media, Message
from agent.models.base import ModelError
from agent.outcome import Stop
from agent.run import Run
from agent.sandbox.layout import own_folder
from agent.shares import Places
from agent.tools.base import Tool, made_when_called
from agent.tools.workspace import Workspace, WorkspaceError
from channels.errors import ChannelError, Unreadable
from channels.messages import Attachment, Reply
from gateway.core.feature import Service
from gateway.core.people.library_words import translated
from gateway.core.turns.incoming import TYPED_LINES
from gateway.core.turns.turn import Turn
from gateway.records import Entry

log = logging.getLogger(__name__)

LARGEST_FILE_MB = 25

_IN_MEMORY = Places(32)
"""For the files that are being fetched or read."""
_COPY = re.compile(r"is in your workspace as inbox/([\w.-]+)]")


class FileRefused(Exception):
    """The text is for the sender."""


class InboundFiles(Service):
    _reader: Tool | None = None

    async def equip(self, turn: Turn, run: Run) -> None:
        attachments = Attachments(self.gateway.files.assets(turn.config, turn.tenant.name))
        masking, *others = run.hooks
        run.hooks = [masking, attachments, *others]
        # A chat has the tool before its first file, so that its prompt only grows.
        if turn.session.is_chat or any(message.media for message in await run.journal.load()):
            self._reader = self._reader or attachments.tool()
            run.tools = [*run.tools, made_when_called(self._reader, lambda: [attachments.tool()])]

    async def compose(self, turn: Turn, entry: Entry, message: Message) -> Message:
        if not (entry.message and entry.message.attachments):
            return message
        lines, media, notices = [message.content], list[Media](), list[str]()
        for number, attachment in enumerate(entry.message.attachments, 1):
            name, copy = _file_name(attachment, number), ""
            try:
                if attachment.kind == "audio" and not turn.tenant.transcriber:
                    raise FileRefused(_voice_is_off(turn))
                async with _IN_MEMORY:
                    data = await self.download(turn, attachment)
                    if attachment.kind == "audio":
                        words = await self._transcribe(turn, attachment, data)
                        lines.append(f"[Voice note] {words}")
                        continue
                    if turn.actor.role != "guest":  # A guest has no tools to open it with.
                        lines.append(copy := await _put_in_workspace(turn, entry, name, data))
                    file = Media(mime=attachment.mime, name=name, data=data)
                    kept, caveats = await self._keep(turn, file, copied=bool(_COPY.search(copy)))
            except FileRefused as refusal:
                notices.append(str(refusal))
                continue
            media.append(kept)
            if caveats:
                told = translated(" ".join(caveats), turn.audience.language)
                notices.append(turn.sentence("file_caveats", name=name, caveats=told))
        lines += _told(turn, notices, goes_on=any(lines) or bool(media))
        content = "\n".join(filter(None, lines))
        details = message.details
        if notices or any(each.kind != "audio" for each in entry.message.attachments):
            details = (details or {}) | {TYPED_LINES: len(message.content.splitlines())}
        return message.model_copy(
            update={"content": content, "media": (*media,), "details": details}
        )

    async def download(self, turn: Turn, attachment: Attachment) -> bytes:
        name, limit = attachment.name or attachment.kind, LARGEST_FILE_MB << 20
        if (attachment.size or 0) > limit:
            raise FileRefused(turn.sentence("file_too_large", name=name, megabytes=LARGEST_FILE_MB))
        assert turn.entry.address
        bot = self.gateway.bots.get(turn.tenant.name, turn.entry.address.channel)
        assert bot, "its sender was let in, so its channel is configured"
        try:
            return await (await bot.ready()).download(attachment, limit)
        except ChannelError as error:
            log.warning("a file could not be fetched: %s", error, extra={"bot": bot.id})
            reason = str(error) if isinstance(error, Unreadable) else "the download failed"
            # With nothing to fetch, the name is the channel's own word for what was lost.
            name = name if attachment.ref else translated(name, turn.audience.language)
            raise _unreadable(turn, name, reason) from None

    async def _transcribe(self, turn: Turn, attachment: Attachment, audio: bytes) -> str:
        assert turn.tenant.transcriber
        transcriber = self.gateway.models.transcriber(
            turn.tenant, turn.actor, turn.tenant.transcriber
        )
        try:
            if words := (await transcriber.transcribe(audio, attachment.mime)).strip():
                return words
        except Stop as stop:
            raise FileRefused(stop.text) from None
        except ModelError as error:
            log.error("transcription failed: %s", error, extra={"reference": turn.entry.id})
        raise FileRefused(turn.sentence("voice_failed"))

    async def _keep(self, turn: Turn, media: Media, *, copied: bool) -> tuple[Media, Sequence[str]]:
        """Store the file and read it now, so that the sender hears at once what is missing."""
        assets = self.gateway.files.assets(turn.config, turn.tenant.name)
        kept, owner = media, (turn.tenant.name, turn.session)
        try:
            kept = await assets.keep(*owner, media)
            assert kept.asset
            content = await assets.preview(*owner, await assets.read(*owner, kept.asset))
        except DocumentError as error:
            reason = error.cause
        except OSError as error:
            log.warning("a file could not be kept: %s", error, extra={"reference": turn.entry.id})
            reason = "there is no room left to keep it."
        else:
            return kept, content.caveats
        # No message will refer to it, so nothing else would ever remove it.
        await assets.delete(*owner, filter(None, [kept.asset]))
        if copied and reason.startswith(UNSUPPORTED):  # The agent's tools may yet open it.
            raise FileRefused(turn.sentence("file_in_workspace", name=media.name))
        raise _unreadable(turn, media.name, reason)


def _told(turn: Turn, notices: Sequence[str], *, goes_on: bool) -> list[str]:
    """Tell the sender what was not read, and return what the model is told, if the turn goes on."""
    if turn.ending.is_passed_on:
        return [f"[This was for a person, and its sender was not told: {n}]" for n in notices]
    if notices:
        turn.reply(Reply(text="\n".join(notices), verbatim=True))
    return [f"[The sender has been told, so do not repeat it: {n}]" for n in notices if goes_on]


def _unreadable(turn: Turn, name: str, reason: str) -> FileRefused:
    reason = translated(reason, turn.audience.language)
    return FileRefused(turn.sentence("file_unreadable", name=name, reason=reason))


def remove_copies(workspace: Path, messages: Iterable[Message]) -> None:
    """Of the files that came with these messages. It blocks."""
    for message in messages:
        for name in _COPY.findall(message.content):
            if name.startswith(f"{message.id[:6]}-"):  # A sender may type anyone's file's name.
                with suppress(OSError), own_folder(workspace, "inbox") as inbox:
                    os.unlink(name, dir_fd=inbox)


def _voice_is_off(turn: Turn) -> str:
    names = ["voice_off", "voice_setting"] if turn.actor.role == "owner" else ["voice_off"]
    return " ".join(map(turn.sentence, names))


def _file_name(attachment: Attachment, number: int) -> str:
    """The sender's name for it, made safe to use in a path and a command."""
    name = re.sub(r"[^\w.-]+", "_", attachment.name)[-60:].lstrip(".-")
    suffix = mimetypes.guess_extension(attachment.mime.partition(";")[0]) or ""
    return name or f"{attachment.kind}-{number}{suffix}"


async def _put_in_workspace(turn: Turn, entry: Entry, name: str, data: bytes) -> str:
    """Return what the model is told of it."""
    path = f"inbox/{entry.id[:6]}-{name}"
    try:
        await asyncio.to_thread(Workspace(turn.workspace).write, path, data)
    except WorkspaceError as error:
        log.warning("a file was not put in its workspace: %s", error)
        return f"[{name} is not in your workspace. {error}]"
    return f"[{name} is in your workspace as {path}]"
