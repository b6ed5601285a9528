"""All that is stored about a person, as one archive."""

import os
import posixpath
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from pydantic_core import to_json

from agent.documents.rag import own_folder
from agent.memory import Scope, Unsupported
from agent.messages import Message
from agent.notes import is_note
from agent.search.entries import storable
from agent.sessions.erasure import standing
from agent.trees import data_spans, pieces, walk
from gateway.config.schema import Config
from gateway.features.history.compaction import open_session
from gateway.features.history.speakers import Speakers, speaker
from gateway.features.memory.indexes import TenantIndexes
from gateway.features.outside.hosts import allowed_hosts
from gateway.features.privacy.holdings import Holdings
from gateway.features.privacy.person import Subject
from gateway.features.schedules.personal_data import schedules_of
from gateway.features.tools.file_versions import versions_of
from gateway.features.usage.personal_data import usage_of
from gateway.ids import SessionId
from gateway.store import personal_data
from gateway.store.archive import session_dir
from gateway.store.ledger import sessions_named
from gateway.transcript import TranscriptLine

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

VERSION = 1

_DEEPEST = 100
_MOST_HOLES = 16 << 20
"""Holes and second names cost their owner nothing, so spelling them out could take without end."""


async def records_of(gateway: "Gateway", subject: Subject) -> dict[str, Any]:
    tenant, names, people = subject.tenant, subject.names, gateway.people
    routes = await subject.routes(gateway)
    return {
        "version": VERSION,
        "tenant": tenant.label,
        "names": subject.called,
        "conversations": await _conversations(gateway, subject),
        "transcripts": await _transcripts(gateway, subject),
        "memories": await _memories(gateway, subject),
        "schedules": await schedules_of(gateway, tenant, names[0]),
        "usage": [row for name in names for row in await usage_of(gateway, tenant, name)],
        "undelivered": await personal_data.letters(
            gateway.store, tenant.name, routes, subject.receives
        ),
        "traces": await subject.traces(gateway),
        "display_names": await gateway.names.latest.some(tenant.name, subject.ids),
        "allowed_hosts": await allowed_hosts(gateway.store, tenant.name, names[0]),
        "last_used": await people.last_used.get(tenant.name, names[0]),
        "paired": {
            n: found for n in subject.ids if (found := await people.paired.get(tenant.name, n))
        },
    }


def write_archive(
    file: IO[bytes], config: Config, subject: Subject, records: dict[str, Any]
) -> int:
    """Return how many files it holds beside `person.json`."""
    with ZipFile(file, "w", ZIP_DEFLATED) as archive:
        archive.writestr("person.json", to_json(records, indent=2, bytes_mode="base64"))
        return _pack(archive, _files(config, subject, records["conversations"]))


def _pack(archive: ZipFile, files: Iterable[tuple[str, IO[bytes]]]) -> int:
    count, holes_left, first_names = 0, _MOST_HOLES, dict[tuple[object, ...], str]()
    for path, source in files:
        count, name, status = count + 1, storable(path), os.fstat(file := source.fileno())
        twin = (name.partition("/")[0], status.st_ino)
        if status.st_nlink > 1 and (first := first_names.setdefault(twin, name)) != name:
            link = ZipInfo(name)
            link.external_attr = (stat.S_IFLNK | 0o777) << 16
            archive.writestr(link, posixpath.relpath(first, posixpath.dirname(name)))
            continue
        spans = list(data_spans(file, status.st_size))
        # Holes that are no larger than the data around them are free.
        if (holes := max(status.st_size - 2 * sum(map(len, spans)), 0)) <= holes_left:
            holes_left, parts = holes_left - holes, {name: range(status.st_size)}
        else:
            spans.append(range(status.st_size, status.st_size))
            parts = {f"{name}/from byte {span.start}": span for span in spans}
        for part, span in parts.items():
            with archive.open(part, "w", force_zip64=True) as target:
                target.writelines(piece for _, piece in pieces(file, span))
    return count


async def _conversations(gateway: "Gateway", subject: Subject) -> dict[str, list[Message]]:
    """Of a room, only what they wrote themselves. Notes have a user's role, yet are nobody's."""
    store, tenant = gateway.store, subject.tenant.name
    found: dict[str, list[Message]] = {}
    for name in subject.names:
        own = subject.identity(name).session
        for session in [own, *await sessions_named(store, tenant, SessionId(own).children_prefix)]:
            messages = await standing(open_session(store, tenant, session))
            found[session] = [each for each in messages if not is_note(each)]
        for room in await gateway.feature(Speakers).rooms(tenant, name):
            messages = await standing(open_session(store, tenant, room))
            found[room] = [each for each in messages if speaker(each) in subject.names]
    return {session: messages for session, messages in found.items() if messages}


async def _transcripts(gateway: "Gateway", subject: Subject) -> dict[str, list[TranscriptLine]]:
    transcripts, tenant = gateway.store.transcripts, subject.tenant.name
    found: dict[str, list[TranscriptLine]] = {}
    for name in subject.names:
        own = subject.identity(name).session
        found[own] = await transcripts.read(tenant, own)
        for room in await transcripts.rooms(tenant, name):
            lines = await transcripts.read(tenant, room)
            found[room] = [line for line in lines if line.person in subject.names]
    return {
        session: [line.masked(gateway.masker) for line in lines]
        for session, lines in found.items()
        if lines
    }


async def _memories(gateway: "Gateway", subject: Subject) -> object:
    scopes = [Scope(subject.tenant.name, "person", name) for name in subject.names]
    try:
        async with gateway.feature(TenantIndexes).of(subject.tenant) as shelf:
            found = [memory for scope in scopes for memory in await shelf.memory.export(scope)]
        for session, order in subject.orders().items():
            found += await Holdings(gateway, subject.tenant, session, order).team_memories()
        return found
    except Unsupported as error:
        return str(error)


def _files(
    config: Config, subject: Subject, conversations: dict[str, list[Message]]
) -> Iterator[tuple[str, IO[bytes]]]:
    tenant = subject.tenant.name
    for number, name in enumerate(subject.names, 1):
        who, suffix = subject.identity(name), f"-{number}" if number > 1 else ""
        workspace = config.workspace(tenant, who.session)
        yield from _walk(workspace, f"workspace{suffix}")
        yield from _walk(versions_of(workspace), f"versions{suffix}")
        yield from _walk(own_folder(config.tenant_dir(tenant), who), f"documents{suffix}")
    folder = config.tenant_dir(tenant)
    attached = {
        media.asset: session_dir(folder, SessionId(session).conversation) / "assets"
        for session, messages in conversations.items()
        for message in messages
        for media in message.media
        if media.asset
    }
    for asset, folder in attached.items():
        if (folder / asset).is_file():
            with (folder / asset).open("rb") as source:
                yield f"attachments/{asset}", source


def _walk(folder: Path, prefix: str) -> Iterator[tuple[str, IO[bytes]]]:
    """Plain files only. A command could have planted a link to someone else's."""
    for number, node in enumerate(node for node in walk(folder) if node.is_file):
        # No program could unpack a path of any length.
        steps = node.trail if len(node.trail) <= _DEEPEST else ["deeply nested", str(number)]
        with os.fdopen(node.open(), "rb") as source:
            yield "/".join([prefix, *steps, node.name]), source
