"""Where servers are installed, and where they keep their own files."""

from pathlib import Path

from agent.mcp import Pins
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
