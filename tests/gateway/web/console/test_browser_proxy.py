"""The console behind a real nginx that speaks HTTPS, set up as docs/guides/console.md says."""

import asyncio
import os
import re
import shutil
import socket

import pytest
import trustme

from tests.admin import CONSOLE
from tests.gateway.web.console.browsing import banner, chat_in, reply, say, visit
from tests.gateway.web.console.visitors import bury
from tests.site import CHECKOUT, free_port
from tests.waiting import until

CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
  access_log off;
  client_body_temp_path .; proxy_temp_path .;
  fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {{
    listen 127.0.0.1:{port} ssl http2;
    ssl_certificate own.pem; ssl_certificate_key own.pem;
    {location}
  }}
}}
"""


@pytest.fixture
async def proxied(site, tmp_path):
    """The options of a tab that goes through it."""
    if not (nginx := shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip("there is no nginx")
    (folder := tmp_path / "nginx").mkdir()
    port, manual = free_port(), (CHECKOUT / "docs/guides/console.md").read_text()
    location = re.search(r"```nginx\n(.*?)```", manual, re.S)[1]
    location = location.replace("http://127.0.0.1:8081", site.admin_url)
    (folder / "nginx.conf").write_text(CONFIG.format(port=port, location=location))
    certificate = trustme.CA().issue_cert("127.0.0.1")
    certificate.private_key_and_cert_chain_pem.write_to_path(folder / "own.pem")
    server = await asyncio.create_subprocess_exec(
        nginx, "-e", "stderr", "-p", folder, "-c", folder / "nginx.conf"
    )

    def is_listening():
        assert server.returncode is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        await until(is_listening)
        yield {"base_url": f"https://127.0.0.1:{port}", "ignore_https_errors": True}
    finally:
        server.terminate()
        await server.wait()


async def test_a_login_and_a_form_work_and_the_cookie_is_secure(site, tab, proxied):
    await site.start()
    await bury(site, "Hello")

    page = await visit(tab, "/t/acme/dead-letters", CONSOLE, **proxied)

    (cookie,) = await page.context.cookies()
    assert (cookie["secure"], cookie["httpOnly"]) == (True, True)
    await page.get_by_role("button", name="Resend").click()
    await banner(page, "Being sent again")
    assert page.url == f"{proxied['base_url']}/t/acme/dead-letters"
    await page.get_by_role("button", name="Log out").click()
    await page.get_by_label("Token").wait_for()
    assert await page.context.cookies() == []


async def test_the_chat_streams_and_outlasts_a_restart(site, tab, model, proxied):
    await site.start()
    page = await chat_in(tab, **proxied)
    await say(page, "Hello")
    await reply(page, "echo: Hello")

    await site.stop()
    await page.get_by_text("Connecting again").wait_for()
    await site.start()
    await page.get_by_text("Connecting again").wait_for(state="hidden")
    model.will_say("Lunch " + "is " * 2000 + "at noon.", pause=0.05)
    await say(page, "When is lunch?")

    # The answer has minutes to go, so only a stream that is not held back can show its start.
    await page.locator("#draft", has_text="Lunch is").wait_for()
    await say(page, "/stop")
    await reply(page, "Stopped.")
    assert await page.get_by_text("echo: Hello").count() == 1
