"""Runs an operator's `check` command, and pings their monitor."""

import asyncio
import logging
import re

from aiohttp import ClientError, ClientTimeout, request

from agent.heartbeat.records import Reading
from agent.sandbox import Grant
from agent.tools.base import ToolError
from gateway.core.people.profiles import Audience
from gateway.features.heartbeats.heartbeat import TenantHeartbeat
from gateway.features.tools.feature import Tools
from gateway.ids import SessionId

log = logging.getLogger(__name__)

# As `timeout` and `env` have them.
TIMED_OUT, NOT_RUN = 124, 125

_PING_SECONDS = 10
_FAILURES = {"check_failed": "status", "check_timed_out": "seconds", "check_not_run": "reason"}
"""The sentences for a check that has no words of its own, and the value that each takes."""


async def run_check(beat: TenantHeartbeat) -> Reading:
    settings = beat.settings
    shell = await asyncio.to_thread(
        Tools.shell, beat.config, beat.tenant, on_host=settings.check_on_host
    )
    # Not the model's workspace, where a planted file could steer a command that asks nobody.
    workspace = beat.config.workspace(beat.tenant.name, SessionId(beat.session).child("check"))
    try:
        done = await shell.run(
            settings.check, workspace=workspace, grant=_grant(beat), timeout=settings.check_timeout
        )
    except (ToolError, OSError) as error:
        return Reading.of(NOT_RUN, beat.say("check_not_run", reason=error), is_blind=True)
    details = done.details or {}
    if not isinstance(status := details["exit_code"], int):
        words = beat.say("check_timed_out", seconds=f"{settings.check_timeout:g}")
        return Reading.of(TIMED_OUT, words, is_blind=True)
    output = done.content.removesuffix(f"[Exit code {status}]" if status else "(no output)")
    if details["full_output_path"]:
        # That note names a new file each time, which would pass for a change.
        output = output.rpartition("[Showing ")[0]
    return Reading.of(status, output)


def in_words_of(reader: Audience, beat: TenantHeartbeat, text: str) -> str:
    """A failure is stored once for all who are alerted, in the tenant's language."""
    for sentence, name in _FAILURES.items():
        around = beat.say(sentence, **{name: "\0"}).split("\0")
        found = re.fullmatch("(.*)".join(map(re.escape, around)), text, re.DOTALL)
        # A tenant's replacement may be the bare value, which any text would match.
        if found and any(around):
            return beat.say_to(reader, sentence, **{name: next(iter(found.groups()), "")})
    return text


def _grant(beat: TenantHeartbeat) -> Grant | None:
    """All that the heartbeat lists, as one."""
    if not (grants := [beat.tenant.grants[name] for name in beat.settings.grants]):
        return None
    return Grant(
        hosts=tuple(host for grant in grants for host in grant.hosts),
        env={name: value for grant in grants for name, value in grant.env.items()},
        mounts=tuple(dict.fromkeys(mount for grant in grants for mount in grant.mounts)),
    )


async def ping(beat_id: str, url: str) -> None:
    try:
        async with request("GET", url, timeout=ClientTimeout(_PING_SECONDS)) as response:
            fault = "" if response.ok else f"status {response.status}"
    except (ClientError, TimeoutError) as error:
        fault = type(error).__name__  # Its text may quote the address, which is a secret.
    if fault:
        log.warning("a heartbeat's ping failed: %s", fault, extra={"heartbeat": beat_id})
