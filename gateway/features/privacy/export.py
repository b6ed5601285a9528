"""All that is stored about a person, as one archive."""

import json
import os
import posixpath
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from pydantic_core import to_json

from agent.messages import Message
from agent.notes import is_note
from agent.search.entries import storable
from agent.sessions.erasure import standing
from agent.trees import data_spans, pieces, walk
from gateway.core.personal_data import Subject
from gateway.features.history.compaction import open_session
from gateway.features.history.speakers import Speakers
from gateway.features.privacy.person import receives, routes_of, traces_of
from gateway.features.privacy.selection import author
from gateway.ids import SessionId
from gateway.store import personal_data
from gateway.store.archive import session_dir
from gateway.store.ledger import sessions_named
from gateway.store.reports import Trace
from gateway.transcript import TranscriptLine

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway

VERSION = 1

_DEEPEST = 100
_MOST_HOLES = 16 << 20
"""Holes and second names cost their owner nothing, so spelling them out could take without end."""


@dataclass(frozen=True)
class Export:
    records: dict[str, Any]
    folders: dict[str, Path]
    """By their names in the archive."""


async def export_of(gateway: "Gateway", subject: Subject) -> Export:
    found = await _kept_by_the_core(gateway, subject)
    for feature in gateway.features:
        found.update(await feature.export(subject))
    folders = {name: value for name, value in found.items() if isinstance(value, Path)}
    return Export({name: found[name] for name in found if name not in folders}, folders)


def write_archive(file: IO[bytes], tenant_dir: Path, export: Export) -> int:
    """Return how many files it holds beside `person.json`."""
    with ZipFile(file, "w", ZIP_DEFLATED) as archive:
        archive.writestr("person.json", to_json(export.records, indent=2, bytes_mode="base64"))
        return _pack(archive, _files(tenant_dir, export))


async def _kept_by_the_core(gateway: "Gateway", subject: Subject) -> dict[str, object]:
    tenant, people = subject.tenant, gateway.people
    routes, is_theirs = await routes_of(gateway, subject), partial(receives, subject)
    letters = await personal_data.letters(gateway.store, tenant.name, routes, is_theirs)
    return {
        "version": VERSION,
        "tenant": tenant.label,
        "names": subject.called,
        "conversations": await _conversations(gateway, subject),
        "transcripts": await _transcripts(gateway, subject),
        "undelivered": [letter.without_secret() for letter in letters],
        "traces": list(map(_path_alone, await traces_of(gateway, subject))),
        "display_names": await gateway.names.latest.some(tenant.name, subject.ids),
        "last_used": await people.last_used.get(tenant.name, subject.names[0]),
        "roles": {
            i: r for i, r in (await gateway.clients.roles(tenant)).items() if i in subject.ids
        },
        "blocked": sorted(tenant.overlay.blocked.intersection(subject.ids)),
        "paired": {
            n: found for n in subject.ids if (found := await people.paired.get(tenant.name, n))
        },
        **subject.folders(
            "workspace", lambda who: gateway.config.workspace(who.tenant, who.session)
        ),
    }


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
        visited = await Speakers(gateway).rooms(tenant, name)
        for room in sorted({*visited, *await store.transcripts.rooms(tenant, name)}):
            messages = await standing(open_session(store, tenant, room))
            found[room] = [each for each in messages if author(each) in subject.names]
    return {session: list(map(_words_alone, said)) for session, said in found.items() if said}


def _words_alone(message: Message) -> Message:
    """Which model answered, and at what cost, is the operator's business."""
    return message.model_copy(update={"model": "", "usage": None, "provider_data": None})


def _path_alone(trace: Trace) -> Trace:
    """Likewise. Why a turn failed is mostly in the words of the model's provider."""
    steps = [step for step in json.loads(trace.steps) if "model" not in step]
    detail = "" if "failed" in trace.times else trace.detail
    return trace.model_copy(update={"steps": json.dumps(steps), "detail": detail})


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


def _files(tenant_dir: Path, export: Export) -> Iterator[tuple[str, IO[bytes]]]:
    for name, folder in export.folders.items():
        yield from _walk(folder, name)
    attached = {
        media.asset: session_dir(tenant_dir, SessionId(session).conversation) / "assets"
        for session, messages in export.records["conversations"].items()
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
