"""Where servers are installed, and which folders they may write."""

from collections import Counter
from contextlib import suppress
from pathlib import Path

from agent.mcp import McpError, McpServer, Pins
from agent.mcp.reach import HOME, reach_of
from agent.sandbox import Sandbox
from gateway.config.schema import Config
from gateway.store.archive import session_dir

FOLDER = "mcp"


def pins_of(config: Config) -> Pins:
    """A backup has the pins, and leaves out what can be installed from them."""
    data_dir = config.gateway.data_dir
    return Pins(data_dir / "mcp-pins", data_dir / "cache" / "mcp-packages")


def homes_of(config: Config, tenant: str, session: str | None) -> Path:
    """Holds a folder for each of a conversation's servers, or with none for each shared one."""
    folder = config.tenant_dir(tenant)
    return (session_dir(folder, session) if session else folder) / FOLDER


def kept_apart(config: Config) -> dict[str, dict[str, McpServer]]:
    """Each tenant's servers, with a folder that two tenants name made read-only. It blocks.

    Only `writable` lets one tenant leave files where another finds them.
    """
    sandbox = Sandbox(hide=[config.gateway.data_dir])
    written = {
        key: {name: _written_by(server, sandbox) for name, server in tenant.mcp.items()}
        for key, tenant in config.tenants.items()
    }
    writers = Counter(
        folder
        for own in written.values()
        for folder in {path.resolve() for paths in own.values() for path in paths}
    )

    def apart(server: McpServer, paths: list[Path]) -> McpServer:
        common = (p for p in paths if writers[p.resolve()] > 1 and p not in server.writable)
        return server.model_copy(update={"mounts": (*server.mounts, *common)})

    return {
        key: {name: apart(server, written[key][name]) for name, server in tenant.mcp.items()}
        for key, tenant in config.tenants.items()
    }


def _written_by(server: McpServer, sandbox: Sandbox) -> list[Path]:
    if package := server.package:
        with suppress(McpError):  # It will not start.
            return reach_of(server, package, sandbox, HOME).writable
    return list(server.writable)
