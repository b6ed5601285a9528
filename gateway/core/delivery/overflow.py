"""A reply that would flood a chat goes out as its start, and the whole as a file."""

import asyncio
import logging
from contextlib import suppress

from agent.answers import CUT_OFF
from channels.markup import split, visible
from channels.messages import File, Part, Reply
from channels.protocol import Capabilities
from gateway.config.schema import Config
from gateway.core.delivery.letters import parts_of
from gateway.core.feature import Service
from gateway.core.people.library_words import translated
from gateway.core.session_files import expire_later, sent_files
from gateway.records import Letter
from gateway.store.change import Change

log = logging.getLogger(__name__)

MOST_MESSAGES, MOST_CHARACTERS = 10, 32_000
"""A reply must pass both, so that a platform of short messages still shows a long report."""
_NO_CONVERSATION = "alerts"
_PREFIX = "answer-"


class Overflow(Service):
    async def parts(self, letter: Letter, capabilities: Capabilities) -> list[Part]:
        """What is to be decided on with a button is always shown in full."""
        reply, parts = letter.reply, await parts_of(letter, self.gateway.masker, capabilities)
        fits = len(parts) <= MOST_MESSAGES or len(reply.text) <= MOST_CHARACTERS
        if fits or reply.buttons or reply.files:
            return parts
        try:
            file, size = await self._keep(letter)
        except OSError as error:
            log.warning("a long reply could not be kept as a file: %s", error)
            return parts
        if size > capabilities.max_file_bytes:
            link = await self._link(letter, file, capabilities)
            await self._note(letter, parts[0], "link" if link else "")
            return [parts[0], *(link or parts[1:])]
        await self._note(letter, parts[0], "file")
        return [parts[0], Part(file=file), *await self._say(letter, capabilities, "answer_in_file")]

    async def do_without(
        self, letter: Letter, parts: list[Part], failed: int, capabilities: Capabilities
    ) -> bool:
        """If the part that failed is the file made here, replace it and all that follows."""
        file = parts[failed].file
        if not file or file.path.name != _PREFIX + letter.id:
            return False
        is_there = await asyncio.to_thread(file.path.exists)
        link = await self._link(letter, file, capabilities) if is_there else []
        parts[failed:] = link or (await parts_of(letter, self.gateway.masker, capabilities))[1:]
        await self._note(letter, parts[0], "link" if link else "")
        return True

    async def _note(self, letter: Letter, start: Part, whole_as: str) -> None:
        news = Change().amend_line(letter, whole_as=whole_as, start_chars=len(start.plain))
        await self.store.commit(news)

    async def _link(self, letter: Letter, file: File, capabilities: Capabilities) -> list[Part]:
        """Nothing without a public address. Many messages are then better than a loss."""
        if self.gateway.config.gateway.public_url is None:
            return []
        link = await self.gateway.media_links.publish(file)
        return await self._say(letter, capabilities, "answer_at_link", link=link)

    async def _keep(self, letter: Letter) -> tuple[File, int]:
        """Among its conversation's files, so that it is erased with them."""
        reply, session = letter.reply, letter.conversation or _NO_CONVERSATION
        path = sent_files(self.gateway.config, letter.tenant, session) / (_PREFIX + letter.id)

        def write() -> int:
            text = self.gateway.masker.mask(reply.text)
            path.parent.mkdir(parents=True, exist_ok=True)
            return path.write_bytes((text if reply.verbatim else visible(text)).encode())

        await self.store.commit(expire_later(Change(), letter.tenant, session, path))
        return File(path=path, name="answer.txt", mime="text/plain"), await asyncio.to_thread(write)

    async def _say(
        self, letter: Letter, capabilities: Capabilities, sentence: str, **values: str
    ) -> list[Part]:
        tenant = self.gateway.config.tenants[letter.tenant]
        person = tenant.key_of(letter.to.recipient)
        reader = await self.gateway.profiles.audience(tenant, letter.conversation, person)
        text, cut_off = reader.say(sentence, **values), translated(CUT_OFF, reader.language)
        # Nobody would find it at the end of the file.
        if letter.reply.text.endswith((CUT_OFF, cut_off)):
            text += f"\n\n{cut_off}"
        return split(Reply(text=text, verbatim=True), capabilities)


def remove_answers(config: Config, tenant: str, session: str, before: float | None) -> None:
    """The files repeat a history, so none outlives an erasure there. Blocks."""
    for path in sent_files(config, tenant, session).glob(f"{_PREFIX}*"):
        with suppress(FileNotFoundError):
            if before is None or path.stat().st_mtime < before:
                path.unlink()
