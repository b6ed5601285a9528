"""Where a sign-in may lead. The rest is in tests/gateway/features/connections."""

import socket

import httpx2
import pytest
from mcp.client.oauth import OAuthError

from agent.mcp import McpError, McpServer, oauth
from tests.fakes.mail_server import mail_server

ADDRESSES = {"mcp.test": "93.184.216.34", "login.test": "93.184.216.35", "inside.test": "10.0.0.5"}


@pytest.mark.parametrize(
    ("configured", "host", "is_refused"),
    [
        (["mcp.test"], "login.test", False),
        (["mcp.test"], "inside.test", True),
        (["mcp.test", "inside.test"], "inside.test", False),
    ],
)
async def test_a_public_server_cannot_lead_to_a_private_host(
    monkeypatch, configured, host, is_refused
):
    """Nothing is sent: only the guard is called, with a resolver of the test's own."""
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda name, port: [(0, 0, 0, "", (ADDRESSES[name],))]
    )
    urls, refusal = [f"https://{name}/" for name in configured], ""
    try:
        await oauth._stay_public(urls, httpx2.Request("POST", f"https://{host}/token"))
    except OAuthError as error:
        refusal = str(error)
    assert ("has a private address" in refusal) == is_refused


async def test_a_sign_in_does_not_come_back_over_plain_http():
    async with mail_server() as mail:
        with pytest.raises(McpError, match="public_url must be HTTPS"):
            await oauth.begin(McpServer(url=mail.url), "http://bots.test/{issuer_hash}")
