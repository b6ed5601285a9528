"""Which messages, lines and files an erasure takes. Its confirmation reads them here too."""

import asyncio
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from agent.messages import Message
from agent.sessions.erasure import texts_of, with_answers
from agent.sessions.rows import SUMMARY
from gateway.core.feature import Feature
from gateway.core.personal_data import Erasure, Order
from gateway.core.turns.incoming import AUTHOR
from gateway.features.history.speakers import speaker
from gateway.features.privacy.words import FileSearch, attached_with
from gateway.transcript import TranscriptLine, with_letters

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway


async def chosen_messages(
    gateway: "Gateway", erasure: Erasure, messages: list[Message]
) -> list[Message]:
    tenant, found = erasure.tenant.name, set[str]()
    if erasure.has_words:
        assets = gateway.files.assets(gateway.config, tenant)
        found = await attached_with(erasure.has_words, assets, tenant, erasure.session, messages)
    return await asyncio.to_thread(_chosen, gateway.features, messages, erasure.order, found)


def author(message: Message) -> str:
    """Who said it to the bot, or was overheard saying it, or had it passed on."""
    return speaker(message) or str((message.details or {}).get(AUTHOR, ""))


def folders_of(gateway: "Gateway", erasure: Erasure) -> dict[Path, str]:
    """Each, with what the names of its files begin with."""
    found = {gateway.config.workspace(erasure.tenant.name, erasure.session): ""}
    for feature in gateway.features:
        found.update(feature.folders(erasure))
    return found


async def files_with_words(gateway: "Gateway", erasure: Erasure) -> FileSearch:
    search = FileSearch(folders_of(gateway, erasure))
    await search.run(erasure.takes, gateway.files.processors)
    if search.found or erasure.order.files:
        await asyncio.to_thread(search.add, erasure.order.files)
    return search


def chosen_lines(
    lines: list[TranscriptLine], order: Order, erased: list[Message]
) -> list[TranscriptLine]:
    if order.what in ("everything", "expired"):
        return [line for line in lines if order.before is None or line.at < order.before]
    has = order.matcher()

    def is_chosen(line: TranscriptLine) -> bool:
        is_theirs = order.what == "words" or line.person == order.person
        return is_theirs and (not order.words or any(map(has, line.texts)))

    return with_letters(lines, is_chosen, erased)


def _chosen(
    features: Iterable[Feature], messages: list[Message], order: Order, assets: Collection[str]
) -> list[Message]:
    """`assets` are the attachments that have the order's words."""
    if order.what in ("everything", "expired"):
        return [each for each in messages if order.before is None or each.created_at < order.before]
    has = order.matcher()

    def is_chosen(message: Message) -> bool:
        # A summary is among them only after lost rows, and nothing says who spoke in those.
        if order.what != "words" and author(message) != order.person and message.origin != SUMMARY:
            return False
        is_attached = any(media.asset in assets for media in message.media)
        return not order.words or is_attached or any(map(has, texts_of(message)))

    return _with_work(features, messages, is_chosen)


def _with_work(
    features: Iterable[Feature], messages: list[Message], chosen: Callable[[Message], bool]
) -> list[Message]:
    """With the answers, and what later came of the work that those started."""
    found = with_answers(messages, chosen)
    ids, sequels = {message.id for message in found}, [each.sequels(found) for each in features]
    return with_answers(messages, lambda m: m.id in ids or any(follows(m) for follows in sequels))
