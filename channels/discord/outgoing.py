"""The bodies of what the bot sends: messages, files and its menu of commands."""

import asyncio
import base64
import json
import re
import secrets
from io import BytesIO

from aiohttp import FormData

from channels.markup import inert
from channels.messages import Part
from channels.payloads import Json
from channels.protocol import Host
from channels.transport import TRANSFER_SECONDS, read_file

NO_EMBEDS, EPHEMERAL, VOICE = 1 << 2, 1 << 6, 1 << 13
NOBODY: Json = {"parse": [], "replied_user": False}
LOCALES = {"en": ("en-US", "en-GB"), "es": ("es-ES", "es-419"), "pt": ("pt-BR",)}
LOCALES |= {"fr": ("fr",), "de": ("de",)}
ROW = 5


def content(part: Part) -> Json:
    """For an edit too, which would otherwise bring its mentions to life."""
    buttons = [
        {"type": 2, "style": 2, "label": button.label[:80], "custom_id": button.command}
        for button in part.buttons
    ]
    rows = [{"type": 1, "components": buttons[n : n + ROW]} for n in range(0, len(buttons), ROW)]
    text = part.text if part.formatted else inert(part.plain, "discord")
    return {"content": text, "components": rows, "allowed_mentions": NOBODY, "flags": NO_EMBEDS}


async def request(part: Part) -> Json:
    """aiohttp's options for posting it. Discord drops a repeat of a nonce for a few minutes."""
    body: Json = {"nonce": part.id or secrets.token_hex(12), "enforce_nonce": True}
    if part.reply_to:
        body["message_reference"] = {"message_id": part.reply_to, "fail_if_not_exists": False}
    if not (file := part.file):
        return {"json": body | content(part)}
    data = await read_file(file)
    voice = await asyncio.to_thread(_voice_fields, data) if file.is_voice else {}
    body["attachments"] = [{"id": 0, "filename": file.name, **voice}]
    body |= {"flags": VOICE if voice else 0, "allowed_mentions": NOBODY}
    form, name = FormData(quote_fields=False), re.sub(r"[^\w.-]", "_", file.name)
    form.add_field("payload_json", json.dumps(body), content_type="application/json")
    form.add_field("files[0]", BytesIO(data), filename=name, content_type=file.mime)
    return {"data": form, "timeout": TRANSFER_SECONDS}


def _voice_fields(sound: bytes) -> Json:
    """The length and the outline that a voice message must state. Empty if it cannot be decoded."""
    import soundfile

    try:
        with soundfile.SoundFile(BytesIO(sound)) as recording:
            seconds = recording.frames / recording.samplerate
            step = max(recording.samplerate // 10, -(-recording.frames // 256))
            peaks = [min(255, int(abs(block).max() * 255)) for block in recording.blocks(step)]
    except soundfile.SoundFileError:
        return {}
    return {"duration_secs": seconds, "waveform": base64.b64encode(bytes(peaks)).decode()}


def menu(host: Host) -> list[Json]:
    """Slash commands for servers and direct chats, each with room for words after it."""
    words = {"type": 3, "name": "text", "description": "…", "required": False}
    return [
        {
            "type": 1,
            "name": name,
            "description": description[:100],
            "description_localizations": {
                locale: commands[name][:100]
                for language, commands in host.translated_commands.items()
                for locale in LOCALES.get(language, ())
            },
            "options": [words],
            "contexts": [0, 1],
            "integration_types": [0],
        }
        for name, description in host.commands.items()
    ]
