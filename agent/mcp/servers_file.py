"""Reads `mcpServers.json`, as the various MCP clients write it."""

import json
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from agent.faults import faults_of
from agent.mcp.installation import SCRIPTS
from agent.mcp.runners import published
from agent.mcp.settings import McpServer, revealed

SYNONYMS = {"type": "transport", "transportType": "transport", "serverUrl": "url", "httpUrl": "url"}
# Other clients' notes and approval lists. Here, only the tenant's own policy waives an approval.
IGNORED = {"alwaysAllow", "autoApprove", "description", "name", "trust", "disabled", "enabled"}
_VARIABLE = re.compile(r"\$\{(?:env:)?([^{}]+?)(?::-([^{}]*))?\}")


def load_mcp_servers(path: Path, environ: Mapping[str, str] = os.environ) -> dict[str, McpServer]:
    """Return the enabled servers, or raise a `ValueError` that names the file and the fault."""
    import json5

    try:
        document = json5.loads(path.read_text(encoding="utf-8-sig"), allow_duplicate_keys=False)
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8. Save it as UTF-8.") from None
    except OSError as error:
        raise ValueError(f"{path} cannot be read: {error.strerror}.") from None
    except ValueError as error:
        raise ValueError(
            f"{path} is not valid JSON: {error}".replace("<string>:", "line ")
        ) from None
    if isinstance(document, dict):
        document = document.get("mcpServers", document.get("servers", document))
    if not isinstance(document, dict) or not all(isinstance(v, dict) for v in document.values()):
        raise ValueError(f'{path} must look like {{"mcpServers": {{"name": {{"command": "…"}}}}}}.')

    servers = {}
    for name, entry in document.items():
        try:
            if entry.get("disabled") is not True and entry.get("enabled") is not False:
                servers[name] = _server(entry, path.absolute().parent, environ)
        except ValidationError as error:
            raise ValueError(f"{path}, server {name}: {'; '.join(faults_of(error))}") from None
        except ValueError as error:
            raise ValueError(f"{path}, server {name}: {error}") from None
    return servers


def _server(entry: dict[str, Any], folder: Path, environ: Mapping[str, str]) -> McpServer:
    given = {key: value for key, value in entry.items() if key not in IGNORED and value is not None}
    own = _expanded(given.get("env"), environ)  # Its arguments may name its own variables.
    known = {**own, **environ} if isinstance(own, dict) else environ
    fields = {
        SYNONYMS.get(key, key): _expanded(value, known if key == "args" else environ)
        for key, value in given.items()
    }
    if "http" in str(fields.get("transport")).lower():  # streamable-http, streamableHttp and so on
        fields["transport"] = "http"
    if isinstance(fields.get("cwd"), str):
        fields["cwd"] = (folder / Path(fields["cwd"]).expanduser()).resolve()
    return located(McpServer.model_validate(fields), folder)


def located(server: McpServer, folder: Path) -> McpServer:
    """Split a whole command line, and find what it names in `cwd`, or else in `folder`."""
    if server.command is None:
        return server
    folder = server.cwd.expanduser() if server.cwd else folder
    whole_line = (
        not server.args and server.command.strip() and not (folder / server.command).exists()
    )
    words = shlex.split(server.command) if whole_line else [server.command, *server.args]
    if "/" in words[0]:
        words[0] = str(folder / Path(words[0]).expanduser())
    if len(words) > 1 and words[1].endswith(SCRIPTS) and (folder / words[1]).is_file():
        words[1] = str(folder / words[1])
    if package := published(words[0], words[1:]):
        if re.fullmatch(r"mcp-remote(@.*)?", package.packages[0]):
            return _unbridged(server, package.args)
        words = [os.path.normpath(folder / w) if w.startswith(("./", "../")) else w for w in words]
    return server.model_copy(update={"command": words[0], "args": tuple(words[1:])})


def _unbridged(server: McpServer, args: Sequence[str]) -> McpServer:
    """`mcp-remote` leads other clients to a remote server, and would sign in through a browser."""
    env, headers = revealed(server.env), {}
    for option, value in pairwise(args):
        if option == "--header":
            name, _, text = _expanded(value, env).partition(":")
            headers[name.strip()] = text.strip()
    if not (url := next((each for each in args if re.match("https?://", each)), None)):
        raise ValueError("mcp-remote is given no address")
    transport = "sse" if "sse-only" in args else None
    kept = {name: getattr(server, name) for name in ("timeout", "shared", "oauth")}
    return McpServer.model_validate(kept | {"url": url, "headers": headers, "transport": transport})


def _expanded(value: Any, environ: Mapping[str, str]) -> Any:
    """Fill in variables, and make text of a port or flag that was left unquoted."""

    def look_up(found: re.Match[str]) -> str:
        if (text := environ.get(found[1], found[2])) is None:
            raise ValueError(f"the environment variable {found[1]} is not set")
        return text

    if isinstance(value, dict):
        return {key: _expanded(item, environ) for key, item in value.items()}
    if isinstance(value, list):
        return [_expanded(item, environ) for item in value]
    if isinstance(value, int | float):
        return json.dumps(value)
    return _VARIABLE.sub(look_up, value) if isinstance(value, str) else value
