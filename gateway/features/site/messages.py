"""What a visitor sends. Nothing is stored of a message that is refused."""

import asyncio
import mimetypes
from collections.abc import Sequence
from pathlib import Path

from aiohttp import web

from channels.attachments import attachment
from channels.messages import Attachment, InboundMessage
from channels.site import SITE
from channels.transport import TRANSFER_SECONDS
from gateway.core.intake.intake import LONGEST_MESSAGE, length_limit
from gateway.core.session_files import keep_file
from gateway.features.files.inbound import LARGEST_FILE_MB
from gateway.features.site.call import Call, Refusal, chat_of
from gateway.ids import reference
from gateway.records import Actor
from gateway.store.change import Change

MOST_FILES = 5
LARGEST_UPLOAD_MB = LARGEST_FILE_MB
"""For a message's files together."""
DAILY_UPLOAD_MB = 100

_MB = 1 << 20
_DAY = 24 * 3600
_LONGEST_NAME = 200


async def take_message(call: Call) -> web.Response:
    """The page gives each message an id, so that it can send one again when in doubt."""
    actor = await call.visitor()
    own_id, text, uploads = await _form(call, actor)
    message_id = reference(actor.id, own_id)
    known_as = reference(call.tenant.name, SITE, message_id)
    if uploads and await call.store.reports.traces([known_as]):
        await call.store.confirm_writes()
        return web.Response(status=204, headers=call.headers)
    files = await _kept(call, actor, known_as, uploads)
    message = InboundMessage(
        id=message_id,
        address=chat_of(actor),
        sender=call.sender(actor),
        text=text,
        attachments=tuple(files),
    )
    if refusal := await call.gateway.intake.offer(call.tenant, actor, message):
        await _remove(files)
        status = 413 if refusal == "message_too_long" else 429
        raise Refusal(status, refusal, limit=length_limit(text))
    return web.Response(status=204, headers=call.headers)


async def _form(call: Call, actor: Actor) -> tuple[str, str, list[web.FileField]]:
    request, limit = call.request, _MB
    too_much = Refusal(413, "site_too_large", files=MOST_FILES, megabytes=LARGEST_UPLOAD_MB)
    if request.content_type == "multipart/form-data":
        limit += LARGEST_UPLOAD_MB * _MB
        if (size := request.content_length or limit) > limit:
            raise too_much
        await _count_upload(call, actor, size)
    else:
        too_much = Refusal(413, "message_too_long", limit=LONGEST_MESSAGE)
    try:
        async with asyncio.timeout(TRANSFER_SECONDS):
            form = await request.clone(client_max_size=limit).post()
    except web.HTTPRequestEntityTooLarge:
        raise too_much from None
    except (ValueError, LookupError, RuntimeError, OSError, web.RequestPayloadError):
        raise Refusal(400, "site_unsure", "The form did not arrive whole.") from None
    own_id, text = form.get("id"), form.get("text", "")
    uploads = [each for each in form.values() if isinstance(each, web.FileField)]
    if len(uploads) > MOST_FILES:
        raise too_much
    if not (own_id and isinstance(own_id, str) and isinstance(text, str)):
        raise Refusal(400, "site_unsure", "A message needs an `id`.")
    if not (text.strip() or uploads):
        raise Refusal(400, "message_empty")
    return own_id, text.replace("\r\n", "\n").strip(), uploads


async def _count_upload(call: Call, actor: Actor, size: int) -> None:
    """Before it is read. A small one counts for a megabyte, so that their number is bounded too."""
    name = f"uploads/{call.tenant.name}/{reference(actor.counted_as)}"
    most, weight = DAILY_UPLOAD_MB * _MB, max(size, _MB)
    if not await call.store.commit(
        call.store.flags.count(Change(), "full", name, most, _DAY, weight)
    ):
        raise Refusal(429, "site_too_many_files")


async def _kept(
    call: Call, actor: Actor, known_as: str, uploads: Sequence[web.FileField]
) -> list[Attachment]:
    files: list[Attachment] = []
    for number, upload in enumerate(uploads):
        data = await asyncio.to_thread(upload.file.read)
        upload.file.close()
        try:
            with call.gateway.shares.of(call.tenant.name, actor.counted_as):
                path = await keep_file(
                    call.gateway, call.tenant.name, actor.session, f"{known_as}-{number}", data
                )
        except OSError:
            await _remove(files)
            raise Refusal(507, "site_no_room") from None
        name = upload.filename.encode(errors="replace").decode()[-_LONGEST_NAME:]
        mime = mimetypes.guess_type(name)[0] or "application/octet-stream"
        files.append(attachment(mime, str(path), name, len(data)))
    return files


async def _remove(files: Sequence[Attachment]) -> None:
    for file in files:
        await asyncio.to_thread(Path(file.ref).unlink, missing_ok=True)
