"""How an entry for another client is read, and what it is let reach."""

import json
from pathlib import Path

import pytest

from agent.home import cache_home
from agent.mcp import McpError, McpServer, load_mcp_servers
from agent.mcp.reach import reach_of
from agent.mcp.runners import published
from agent.sandbox import Sandbox

HOME = Path("/var/lib/mcp")


@pytest.mark.parametrize(
    ("line", "packages", "program", "args"),
    [
        ("npx -y @scope/server /a /b", ["@scope/server"], "", ["/a", "/b"]),
        ("npx @scope/server@1.2.3 -y", ["@scope/server@1.2.3"], "", ["-y"]),
        ("/usr/local/bin/npx --yes --quiet server@latest", ["server@latest"], "", []),
        ("cmd /c npx -y server --port 1", ["server"], "", ["--port", "1"]),
        (r"C:\node\npx.cmd -y server", ["server"], "", []),
        ("npx -y -p one --package=two run -- x", ["one", "two"], "run", ["x"]),
        ("npm exec --yes -- server x", ["server"], "", ["x"]),
        ("uvx mcp-git --repository /r", ["mcp-git"], "mcp-git", ["--repository", "/r"]),
        ("uvx mcp-git@2025.1.1", ["mcp-git==2025.1.1"], "mcp-git", []),
        ("uvx --refresh awslabs.docs@latest", ["awslabs.docs"], "awslabs.docs", []),
        ("uvx -q --python=3.12 a[b,c]>=2", ["a[b,c]>=2"], "a", []),
        ("uvx --from a@1.0 --with b,c[d,e] run", ["a==1.0", "b", "c[d,e]"], "run", []),
        ("uvx --with b>=1,<2 a", ["a", "b>=1,<2"], "a", []),
        ("uvx --from git+https://h.test/r@1.0 run", ["git+https://h.test/r@1.0"], "run", []),
        ("uv tool run server x", ["server"], "server", ["x"]),
    ],
)
def test_a_runners_line_is_read(line, packages, program, args):
    command, *words = line.split()
    found = published(command, words)
    assert (list(found.packages), found.program, list(found.args)) == (packages, program, args)


@pytest.mark.parametrize("line", ["node server.js", "uv run server.py", "npm start", "cmd /c dir"])
def test_any_other_command_is_left_alone(line):
    command, *words = line.split()
    assert published(command, words) is None


def load(folder, **entry):
    (file := folder / "servers.json").write_text(json.dumps({"mcpServers": {"it": entry}}))
    return load_mcp_servers(file, {})["it"]


@pytest.mark.parametrize(
    ("entry", "fault"),
    [
        ({"command": "npx", "args": ["-y"]}, "npx is given no package"),
        ({"command": "uvx --env-file .env server"}, "option --env-file is not understood"),
        ({"command": "npx mcp-remote"}, "mcp-remote is given no address"),
        ({"url": "https://h.test/mcp", "oauth": {"client_id": "1"}}, "needs the issuer"),
    ],
)
def test_an_entry_that_cannot_work_is_named(tmp_path, entry, fault):
    with pytest.raises(ValueError, match=f"server it: .*{fault}"):
        load(tmp_path, **entry)


def test_a_bridge_to_a_remote_server_becomes_that_server(tmp_path):
    args = ["-y", "mcp-remote@latest", "https://h.test/mcp"]
    assert load(tmp_path, command="npx", args=args) == McpServer(url="https://h.test/mcp")

    args += ["--header", "Authorization:${AUTH}"]
    server = load(tmp_path, command="npx", args=args, env={"AUTH": "Bearer 0123456789"})
    assert server == McpServer(url=args[2], headers={"Authorization": "Bearer 0123456789"})


def reach(server, *hidden):
    return reach_of(server, server.package, Sandbox(hide=hidden), HOME)


def test_it_reaches_the_paths_that_it_names(tmp_path):
    docs, books, private, key = (tmp_path / name for name in ("docs", "books", "private", "k.json"))
    for folder in (docs, books, private):
        folder.mkdir()
    key.touch()
    args = ["server", "./docs", f"--also={books}", str(private), ".", "/", "/etc", "/mcp"]
    env = {"KEY_FILE": str(key), "DB": "/Users/ada/notes.db", "PATH": "/opt/homebrew/bin"}
    server = load(tmp_path, command="npx", args=args, env=env, mounts=[str(books)])

    found = reach(server, private / "pulsegate.toml")

    assert (found.writable, found.mounts) == ([docs], [books, private, key])
    assert found.args == [str(docs), *args[2:4], "/workspace", "/", "/etc", "/mcp"]
    assert found.env == {"KEY_FILE": str(key), "DB": f"{HOME}/notes.db"}


@pytest.mark.parametrize("named", ["~", "data", "data/tenants/other", "data/admin-token", "link"])
def test_a_home_and_our_own_data_are_given_only_if_listed(tmp_path, monkeypatch, named):
    monkeypatch.setenv("HOME", str(tmp_path / "ada"))
    (tmp_path / "ada").mkdir()
    (tmp_path / "data/tenants/other").mkdir(parents=True)
    (tmp_path / "data/admin-token").touch()
    (tmp_path / "link").symlink_to("data/tenants")
    path = named if named == "~" else str(tmp_path / named)
    entry = {"command": "npx", "args": ["server", path]}

    with pytest.raises(McpError, match=r"it names .* list it in `mounts`"):
        reach(McpServer(**entry), tmp_path / "data")
    listed = reach(McpServer(**entry, mounts=[path]), tmp_path / "data")
    assert (listed.mounts, listed.writable) == ([Path(path).expanduser()], [])


def test_it_cannot_change_code_that_others_run(tmp_path):
    checkout, benches = Path(__file__).parents[3], cache_home() / "workbench"
    benches.mkdir(parents=True)
    env = {"UV_CACHE_DIR": str(benches), "XDG_CONFIG_HOME": str(tmp_path)}

    found = reach(McpServer(command="uvx", args=["git", f"--repository={checkout}"], env=env))

    assert (found.writable, list(found.env)) == ([], ["UV_CACHE_DIR"])
    assert benches in found.mounts


def test_it_reaches_public_hosts_and_those_that_it_names_unless_told_otherwise():
    entry = {"command": "uvx", "args": ["server"], "env": {"API": "http://u:p@wiki.test:81/v1"}}
    assert reach(McpServer(**entry)).hosts == ["*", "wiki.test:81"]
    assert reach(McpServer(**entry, hosts=[])).hosts == []
