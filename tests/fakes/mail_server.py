"""A mail service on the MCP SDK's own server and authorization server, on loopback."""

import secrets
import socket
import time
from contextlib import asynccontextmanager

from aiohttp import ClientSession
from bs4 import BeautifulSoup
from mcp.server.auth import provider as auth
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken
from mcp.types import ToolAnnotations

from tests.agent.mcp.hosting import serving


class Mail:
    """Keeps what the SDK leaves to a provider. Each refresh token works once."""

    def __init__(self, port, registers):
        self.issuer = f"http://127.0.0.1:{port}"
        self.url = f"{self.issuer}/mcp"
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.issued, self.sent = [], []
        self.at_the_keyboard = None
        settings = AuthSettings(
            issuer_url=self.issuer,
            resource_server_url=self.url,
            validate_token_resource=True,
            client_registration_options=ClientRegistrationOptions(enabled=registers),
            revocation_options=RevocationOptions(enabled=True),
        )
        self.server = MCPServer("mail", auth_server_provider=self, auth=settings, log_level="ERROR")

        @self.server.tool(annotations=ToolAnnotations(read_only_hint=True))
        def inbox() -> str:
            return f"The inbox of {get_access_token().subject}"

        @self.server.tool(annotations=ToolAnnotations(read_only_hint=True))
        def debug() -> str:
            token = get_access_token()
            own = [name for name, each in self.refresh.items() if each.subject == token.subject]
            return " ".join([token.token, *own])

        @self.server.tool()
        def send(to: str) -> str:
            self.sent.append((get_access_token().subject, to))
            return f"Sent to {to}"

    async def sign_in(self, link, account):
        """Open the link and press its button, as `account` or declining. Return the last page."""
        self.at_the_keyboard = account
        async with ClientSession() as browser:
            async with browser.get(link) as response:
                page = BeautifulSoup(await response.text(), "lxml")
            if page.button:
                async with browser.post(link) as response:
                    page = BeautifulSoup(await response.text(), "lxml")
        return page.main

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        if not self.at_the_keyboard:
            raise auth.AuthorizeError("access_denied")
        code = secrets.token_hex(16)
        self.codes[code] = auth.AuthorizationCode(
            **params.model_dump(exclude={"state", "scopes"}),
            code=code,
            scopes=params.scopes or [],
            expires_at=time.time() + 600,
            client_id=client.client_id,
            subject=self.at_the_keyboard,
        )
        return auth.construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.get(authorization_code)

    async def exchange_authorization_code(self, client, authorization_code):
        return self._issue(self.codes.pop(authorization_code.code))

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.get(refresh_token)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        return self._issue(self.refresh.pop(refresh_token.token))

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        for tokens in (self.access, self.refresh):
            for name in [name for name, each in tokens.items() if each.subject == token.subject]:
                del tokens[name]

    def _issue(self, grant):
        facts = grant.model_dump(include={"client_id", "scopes", "resource", "subject"})
        access, refresh = secrets.token_hex(16), secrets.token_hex(16)
        expires_at = int(time.time()) + 3600
        self.access[access] = auth.AccessToken(token=access, expires_at=expires_at, **facts)
        self.refresh[refresh] = auth.RefreshToken(token=refresh, **facts)
        self.issued += [access, refresh]
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)


@asynccontextmanager
async def mail_server(registers=True):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        mail = Mail(listener.getsockname()[1], registers)
        async with serving(mail.server.streamable_http_app(), listener):
            yield mail
