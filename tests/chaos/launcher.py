"""Runs the real `pulsegate` command, wrapped so that the harness can hurt it at a chosen step.

Everything here is patched in from outside: the product has no hooks for tests.
"""

import functools
import mmap
import os
import signal
import struct
import time
from contextlib import suppress

from aiohttp import ClientRequest

from agent.tools.bash import Shell
from channels.markup import split
from channels.sending import send_part
from channels.whatsapp import catch_up
from gateway.cli import main
from gateway.core.delivery import sender
from gateway.core.intake.intake import Intake
from gateway.core.turns import chat
from gateway.core.turns.turn import Turn
from gateway.store.change import Change
from gateway.store.leases import Leases
from gateway.store.mailboxes import Mailboxes
from gateway.store.store import Store

PROCESS_HEADER = "X-Chaos-Process"
POISON = "poison"


def _has(step):
    return lambda store, change: any(each[0] == step for each in change.steps)


# Each is (owner, function, which of its calls count).
_WAY = {
    "storing": (Intake, "_store", lambda intake, tenant, arrivals: any(e for _, e in arrivals)),
    "claiming": (Mailboxes, "claim", None),
    "saving": (Store, "commit_held", _has("record")),
    "tool": (Shell, "run", None),
    "finishing": (Store, "commit_held", _has("finish")),
    "sending": (sender, "send_part", None),
    "receipt": (Store, "commit_held", _has("next_letter")),
}
STEPS = [f"{side}-{step}" for step in _WAY for side in ("before", "after")]
"""A message's way, in order."""


def launch(command, config, folder, log, mutation, environment, host):
    if host:
        host.enter()
    output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    for stream in (1, 2):
        os.dup2(output, stream)
    os.environ.clear()
    os.environ.update(environment)
    ClientRequest.DEFAULT_HEADERS[PROCESS_HEADER] = str(os.getpid())
    catch_up.WEBHOOK_SECONDS = 4  # The fakes give a webhook 3 s, where Twilio gives it 15.
    _shift_clock(folder / "clock")
    _die_of_poison()
    for step, (owner, name, counts) in _WAY.items():
        setattr(owner, name, _trapped(getattr(owner, name), step, counts, folder / "traps"))
    if mutation:
        MUTATIONS[mutation]()
    main([command, "--config", str(config)], prog_name="pulsegate")


def _trapped(function, step, counts, traps):
    def spring(side):
        """Of all the processes, only the one that renames the file is caught."""
        for blow in (signal.SIGKILL, signal.SIGSTOP):
            with suppress(FileNotFoundError):
                (traps / f"{side}-{step}.{blow.name}").rename(traps / f"caught.{os.getpid()}")
                os.kill(os.getpid(), blow)

    @functools.wraps(function)
    async def wrapped(*arguments, **options):
        if counts and not counts(*arguments):
            return await function(*arguments, **options)
        spring("before")
        result = await function(*arguments, **options)
        spring("after")
        return result

    return wrapped


def _shift_clock(path):
    with path.open("rb") as file:
        shift = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    true_time = time.time
    time.time = lambda: true_time() + struct.unpack_from("d", shift)[0]


def _die_of_poison():
    converse = chat.converse

    async def deadly(turn, run, incoming):
        if any(message.content.endswith(POISON) for message in incoming):
            os.kill(os.getpid(), signal.SIGKILL)
        return await converse(turn, run, incoming)

    chat.converse = deadly


def _drop_guards(*reasons):
    require = Change.require

    def lax(change, reason, *arguments, **test):
        return change if reason in reasons else require(change, reason, *arguments, **test)

    Change.require = lax


def _no_lease_check():
    """Both halves of the fence go: the token, and the ledger's position."""
    _drop_guards("lease", "position")
    renew = Leases._renew_all

    async def never_lost(leases):
        for lease, (_, at) in leases._held.items():
            leases._held[lease] = (_Deaf(), at)
        await renew(leases)

    Leases._renew_all = never_lost


class _Deaf:
    def reschedule(self, when):
        pass


def _no_outbox():
    """A reply is sent once, from memory, when its turn has ended."""

    def reply(turn, reply):
        gateway, address = turn.gateway, turn.entry.address

        async def send():
            channel = await gateway.bots.get(turn.tenant.name, address.channel).ready()
            for part in split(reply, channel.capabilities):
                await send_part(channel, address, part)

        turn.ending.afterwards.append(lambda: gateway.background.spawn(send()))

    Turn.reply = reply


MUTATIONS = {
    "lease": _no_lease_check,
    "dedupe": lambda: _drop_guards("duplicate"),
    "outbox": _no_outbox,
}
