"""Real servers. A run is judged by what their people's own clients show."""

import asyncio
import re
import signal
import time
from contextlib import AsyncExitStack

from aiohttp import ClientSession, web
from yarl import URL

from tests.chaos.platforms import Chaotic
from tests.chaos.record import Send
from tests.fakes.matrix import matrix_error
from tests.fakes.platform import FakePlatform, Sent
from tests.mail_servers import RealEmail
from tests.synapse import Accounts, synapse


class Matrix(Chaotic, FakePlatform):
    """Synapse, which the daemons reach through this platform's bad weather."""

    name = "matrix"
    drops_repeats = True

    async def __aenter__(self):
        async with AsyncExitStack() as stack:
            url = await stack.enter_async_context(synapse())
            self.accounts = await stack.enter_async_context(Accounts(url))
            self._proxy = await stack.enter_async_context(ClientSession())
            await super().__aenter__()
            self._running = stack.pop_all()
        return self

    async def __aexit__(self, *error):
        async with self._running:
            await super().__aexit__(*error)

    async def prepare(self, people, rooms):
        self.people = [await self.accounts.person() for _ in range(people)]
        self._direct, self._threads, bot = {}, {}, self.accounts.bot
        for number, person in enumerate(self.people):
            self._direct[person.id] = await person.start_chat(bot, encrypted=number % 2 == 0)
        for person in self.people[:rooms]:
            room = await person.start_chat(name="Team")
            self._threads[room] = await person.say(room, "A thread")
            await person.client.room_invite(room, bot)

    async def get_ready(self):
        for person in self.people:
            for room in list(person.client.rooms):
                await person.meet_bot(room)
            person.on_change = self._on_change

    @property
    def settings(self):
        return self.accounts.settings | {"api_base": self.url}

    def user(self, n):
        return self.people[n - 1].id

    def room(self, n):
        return list(self._threads)[n - 1]

    def thread(self, n):
        return self._threads[self.room(n)]

    def message_payload(self, event):
        return None

    async def deliver(self, event):
        if not event.deliveries:  # A homeserver has each event once.
            person = next(person for person in self.people if person.id == event.sender)
            room = event.room or self._direct[person.id]
            await person.say(room, event.text, event.thread, mention=bool(event.room))

    def add_routes(self, router):
        router.add_route("*", "/{path:.*}", self._forward)

    def is_send(self, request):
        return "/send/" in request.path or "/sendToDevice/" in request.path

    def refusal(self, status, retry_after):
        return matrix_error(status, retry_after)

    async def _forward(self, request):
        url, body = URL(self.accounts.url + request.raw_path, encoded=True), await request.read()
        headers = {name: request.headers[name] for name in ("Authorization", "Content-Type")}

        async def call():
            async with self._proxy.request(request.method, url, data=body, headers=headers) as got:
                return web.Response(status=got.status, body=await got.read())

        # What was sent arrives, though its sender dies.
        return await (asyncio.shield(self.later(call())) if self.is_send(request) else call())

    def _on_change(self, seen):
        chat = next((who for who, room in self._direct.items() if room == seen.chat), seen.chat)
        if not (sent := self.find(chat, seen.id)):
            self.sent.append(sent := Sent(seen.id, chat, thread=seen.thread))
        sent.text, sent.write = seen.text, Send(time.monotonic(), 0, confirmed=True)
        if not seen.text:  # It was redacted.
            self.sent.remove(sent)


class Email(Chaotic, RealEmail):
    """Postfix, Dovecot and OpenDKIM. People's programs show one mail for each Message-ID."""

    drops_repeats = True

    def fail(self, *how, **options):
        """The stand-in's way would shut only the people's provider, and Postfix would wait."""
        self.record.injected["mail servers frozen"] += 1
        self.signal(signal.SIGSTOP)

    def recover(self):
        self.signal(signal.SIGCONT)

    def take(self, recipients, raw):
        outcome = super().take(recipients, raw)
        *earlier, sent = self.sent
        sent.write = Send(time.monotonic(), 0, confirmed=True)
        # Postfix delivers side by side, and its ids are in the order in which it took the mails.
        sent.queued_as = re.search(r" id (\w+)", self.mails.pop()["Received"])[1]
        if any(each.id == sent.id for each in earlier):
            self.record.injected["mail sent again with its Message-ID"] += 1
            self.sent.pop()
        self.sent.sort(key=lambda each: each.queued_as)
        return outcome


SERVERS = {"email": Email, "matrix": Matrix}
