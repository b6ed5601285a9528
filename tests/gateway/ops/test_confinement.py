"""A real daemon and its sandbox, under the shipped unit's system-call filters."""

import os
import shlex
import shutil
import subprocess
import sys

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from agent.sandbox import Sandbox
from tests.gateway.features.tools.obedient import bash, obey
from tests.site import ADA, CHECKOUT

UNIT = (CHECKOUT / "deploy/pulsegate.service").read_text()
# The unit's user is never root. In this namespace root is not, and still reads its own files.
NOT_ROOT = ["unshare", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []


@pytest.fixture(autouse=True)
def needs():
    if problem := Sandbox().problem() or (not shutil.which("systemd-analyze") and "no systemd"):
        pytest.skip(problem)


async def serve(site, unit=UNIT, before=()):
    (path := site.folder / "unit").write_text(unit)
    words = [*NOT_ROOT, *before, sys.executable, CHECKOUT / "tests/confined.py", path]
    command = shlex.join(map(str, [*words, sys.executable, "-m", "gateway"]))
    (program := site.folder / "program").write_text(f'#!/bin/sh\nexec {command} "$@"')
    program.chmod(0o700)
    site.use_private_redis()
    await site.spawn(program=program, env={"PYTHONPATH": str(CHECKOUT)})


async def test_commands_run_with_and_without_the_network(site, model):
    async def greet(request):
        return web.Response(text="from the host")

    async with RawTestServer(greet) as server:
        host = f"127.0.0.1:{server.port}"
        site.tenant["grants"] = {"web": {"hosts": [host], "auto": ["curl"]}}
        model.answer_with(obey)
        await serve(site)

        assert "42" in await site.ask(ADA, bash("echo $((6 * 7)) > a && cat a"))
        assert "from the host" in await site.ask(ADA, bash(f"curl http://{host}", grant="web"))
    assert "ok      sandbox of the daemon on" in (await site.run("doctor")).out


@pytest.mark.parametrize("setting", ["RestrictSUIDSGID", "ProtectHostname"])
async def test_the_doctor_reports_what_a_unit_forbids_the_daemon(site, setting):
    version = subprocess.check_output(["bwrap", "--version"], text=True).split()[1]
    if setting == "RestrictSUIDSGID" and tuple(map(int, version.split("."))) < (0, 12):
        pytest.skip("this bubblewrap does without openat2")
    await serve(site, f"{UNIT}\n{setting}=yes")

    report = (await site.run("doctor")).out

    assert "warning sandbox of the daemon on" in report
    assert "the shell is off" in report


async def test_the_doctor_tries_one_sandbox_within_another(site):
    """The limit holds only within the test's namespace. The daemon takes one, and a sandbox two."""
    limit = 'echo 3 > /proc/sys/user/max_user_namespaces && exec "$@"'
    inner = ["unshare", "--map-user=1000", "--map-group=1000"]
    await serve(site, before=["unshare", "-r", "sh", "-c", limit, "sh", *inner])

    assert "works, but not one within another" in (await site.run("doctor")).out
