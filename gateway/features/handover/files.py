"""Files that pass in a hand-over. Whoever sent one, it is kept in the asker's conversation."""

import mimetypes
from collections.abc import Sequence
from typing import TYPE_CHECKING

from channels.errors import Undeliverable
from channels.messages import File, Reply
from channels.notes import note
from gateway.core.session_files import keep_file, present_path, sent_files
from gateway.core.turns.turn import Turn
from gateway.features.files.inbound import FileRefused, InboundFiles
from gateway.records import Entry, Target

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway


async def files_of(turn: Turn, entry: Entry, session: str) -> list[File]:
    """Those that came with the message. Its sender is told of any that cannot be passed on."""
    assert entry.message
    files, tenant = [], turn.tenant.name
    for number, attachment in enumerate(entry.message.attachments):
        mime = attachment.mime.partition(";")[0] or "application/octet-stream"
        name = attachment.name or attachment.kind + (mimetypes.guess_extension(mime) or "")
        path = sent_files(turn.config, tenant, session) / f"{entry.id}-{number}"
        try:
            if attachment.ref != str(path):  # An upload from a website is there already.
                data = await InboundFiles(turn.gateway).download(turn, attachment)
                await keep_file(turn.gateway, tenant, session, path.name, data)
        except FileRefused as refusal:
            turn.reply(Reply(text=str(refusal), verbatim=True))
        except OSError:
            turn.say("handover_no_room", name=name)
        else:
            files.append(File(path=path, name=name, mime=mime))
    return files


async def enclosed(gateway: "Gateway", tenant: str, to: Target, files: Sequence[File]) -> Reply:
    """Each file by name, and itself where the chat takes files. Elsewhere it goes as a link."""
    takes_files = gateway.bots.capabilities(tenant, to.address.channel).max_file_bytes > 0
    moved = [f.model_copy(update={"path": present_path(gateway.config, tenant, f)}) for f in files]
    lines = []
    for file in moved:
        try:
            link = "" if takes_files else await gateway.media_links.publish(file)
        except Undeliverable:
            link = "not passed on"
        lines.append(f"{note('File', file.name)} {link}".strip())
    return Reply(text="\n".join(lines), files=tuple(moved) if takes_files else ())
