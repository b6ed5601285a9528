"""What a command can see and use, shown on files that each test makes."""

import asyncio
import os
import secrets
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from agent.quota import Quota
from agent.sandbox import Grant, Sandbox, SandboxError, SandboxLimits
from agent.tools.bash import Shell
from agent.tools.workspace import Workspace
from tests.waiting import until

MIB = 1024 * 1024
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root steps down to another user")


@pytest.fixture
def sh(tmp_path):
    async def run(command, grant=None, read_only=None, **sandbox):
        shell = Shell(sandbox=Sandbox(**sandbox), read_only=read_only or {})
        return (await shell.run(command, workspace=tmp_path / "work", grant=grant)).content

    return run


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def marked(mark):
    """The live processes that have `mark` in their command line."""
    return [
        p for p in psutil.process_iter(["cmdline"]) if mark in " ".join(p.info["cmdline"] or ())
    ]


def sleepers(mark):
    return [p for p in marked(mark) if p.info["cmdline"][0] == "sleep"]


@pytest.fixture
def mark():
    """A number of seconds that no other test sleeps for."""
    return f"60.{secrets.randbelow(10**12)}"


async def test_the_workspace_is_home_and_shared_is_read_only(sh, tmp_path):
    shared = write(tmp_path / "shared/healthy", "yes\n").parent
    command = "echo ~ $PWD $(whoami); cat shared/healthy; touch mine shared/x /x /usr/x /dev/x"
    said = await sh(command, read_only={"shared": shared})
    assert said.startswith("/workspace /workspace agent\nyes\n")
    assert said.count("Read-only file system") == 4
    assert (tmp_path / "work/mine").exists()


async def test_commands_and_file_tools_can_change_each_others_files(sh, tmp_path):
    await sh("echo a > theirs")
    (tmp_path / "work/theirs").write_text("b\n")
    write(tmp_path / "work/deep/ours", "c\n").chmod(0o600)
    said = await sh(
        "echo d >> deep/ours && chmod +x deep/ours && touch deep/new; cat theirs deep/*"
    )
    assert said == "b\nc\nd\n"


async def test_other_sessions_and_the_config_are_out_of_reach_by_path_and_link(sh, tmp_path):
    config = write(tmp_path / "config.toml", "private")
    write(tmp_path / "other/notes", "private")
    owner = config.stat().st_uid
    said = await sh(f"ln -s {config} link; cat link {config} ../other/notes {tmp_path}/other/notes")
    assert said.count("No such file") == 4
    assert (await sh("cat link")).count("No such file") == 1
    assert config.stat().st_uid == owner


async def test_a_link_in_place_of_a_mount_point_is_not_followed(sh, tmp_path):
    shared = write(tmp_path / "shared/healthy", "yes\n").parent
    (tmp_path / "elsewhere").mkdir()
    await sh(f"ln -s {tmp_path}/elsewhere skills")
    assert await sh("cat skills/pdf/healthy", read_only={"skills/pdf": shared}) == "yes\n"
    assert list((tmp_path / "elsewhere").iterdir()) == []


async def test_one_tenants_shell_inherits_no_key_of_the_daemon(sh, monkeypatch):
    monkeypatch.setenv("OTHER_TENANT_KEY", "private")
    names = (
        await sh("cat /proc/[0-9]*/environ 2>/dev/null | tr '\\0' '\\n' | cut -d= -f1")
    ).split()
    assert set(names) - {"PWD", "OLDPWD", "SHLVL", "_"} == {
        *("HOME", "LANG", "LOGNAME", "PATH", "SHELL", "TERM", "USER")
    }


async def test_little_of_the_host_is_there(sh):
    said = await sh("ls -d /etc/shadow /etc/ssl/private /etc/ssh /opt /root /home /run /var /sys")
    assert said.count("No such file") == 9


async def test_a_hidden_path_in_a_system_folder_is_missing(sh):
    listing = "ls -d /usr/bin/env /usr/share/doc /etc/ssl/certs 2>/dev/null; true"
    assert len((await sh(listing)).split()) == 3
    assert await sh(listing, hide=[Path("/usr/share"), Path("/etc/ssl")]) == "/usr/bin/env\n"


async def test_a_hidden_file_in_a_mount_stays_hidden_when_an_editor_replaces_it(sh, tmp_path):
    opt = write(tmp_path / "opt/tool.txt", "tool\n").parent
    config = write(opt / "app/config.toml", "private")
    write(opt / "data/session", "private")
    (opt / "link").symlink_to(config)
    wait = "touch up; until [ -e go ]; do sleep 0.02; done"
    command = f"{wait}; grep -Rsh . {opt}; true"
    running = asyncio.create_task(sh(command, Grant(mounts=[opt]), hide=[config, opt / "data"]))
    await until((tmp_path / "work/up").exists)
    write(opt / "app/new", "private").replace(config)
    (tmp_path / "work/go").touch()
    assert await running == "tool\n"


async def test_a_workspace_that_holds_a_hidden_path_is_refused(sh, tmp_path):
    with pytest.raises(SandboxError, match="must stay hidden"):
        await sh("true", hide=[tmp_path / "work/config.toml"])


async def test_a_mounted_program_is_on_the_path(sh, tmp_path):
    write(tmp_path / "gh/bin/our-gh", "#!/bin/sh\necho hello").chmod(0o755)
    assert await sh("our-gh", Grant(mounts=[tmp_path / "gh"])) == "hello\n"
    with pytest.raises(SandboxError, match="does not exist"):
        await sh("our-gh", Grant(mounts=[tmp_path / "missing"]))


@as_root
@pytest.mark.parametrize("owner", [0, 1234])
async def test_root_changes_the_owner_of_nothing_that_it_did_not_make(sh, tmp_path, owner):
    work = write(tmp_path / "work/src/notes", "mine\n").parents[1]
    (tool := write(work / "tool", "")).chmod(0o4755)
    for path in (work, *work.rglob("*")):
        os.chown(path, owner, owner)
        path.chmod(0o4700 if path == tool else 0o700)

    said = await sh("echo more >>src/notes; cat src/notes; cp /bin/true new; chmod 6755 new")
    Workspace(work).write("src/written", b"")

    assert said == "mine\nmore\n"
    found = {path.name: path.stat() for path in (work, *work.rglob("*"))}
    assert {(each.st_uid, each.st_gid) for each in found.values()} == {(owner, owner)}
    modes = {name: found[name].st_mode & 0o7777 for name in ("work", "notes", "tool", "new")}
    assert modes == {"work": 0o700, "notes": 0o700, "tool": 0o4700, "new": 0o755}


@as_root
async def test_a_file_put_in_our_workspace_keeps_its_owner_even_when_replaced(sh, tmp_path):
    with Quota(areas=[tmp_path]).applied():
        await sh("true")
    mine = write(tmp_path / "work/mine", "mine")
    assert await sh("cat mine") == "mine"
    Workspace(mine.parent).write("mine", b"edited")
    assert (mine.parent.stat().st_uid, mine.stat().st_uid) == (65533, 0)


@pytest.fixture
def unlendable(tmp_path):
    """A volume with no id-mapped mounts, as NFS is."""
    if subprocess.run(["mount", "-t", "ramfs", "ramfs", tmp_path], capture_output=True).returncode:
        pytest.skip("mounting a ramfs needs root")
    yield
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


@as_root
async def test_where_nothing_can_be_lent_only_the_daemons_own_folder_is_taken(
    unlendable, sh, tmp_path
):
    notes = write(tmp_path / "work/inbox/notes", "earlier\n")
    (notes.parent / "twin").hardlink_to(outside := write(tmp_path / "outside", ""))

    assert "chown -R 65533:65533" in await sh("cat inbox/notes")
    assert notes.stat().st_uid == 0
    with Quota(areas=[tmp_path]).applied():
        assert await sh("echo later >>inbox/notes; cat inbox/notes") == "earlier\nlater\n"
    assert outside.stat().st_uid == 0


@as_root
async def test_roots_home_is_no_workspace(sh, tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "work/home"))
    with pytest.raises(SandboxError, match="a folder of its own"):
        await sh("true")


@as_root
async def test_a_mount_that_only_root_can_read_is_told_the_fix(sh, tmp_path):
    (key := write(tmp_path / "kubeconfig", "yes\n")).chmod(0o600)
    with pytest.raises(SandboxError, match="chown -R 65533"):
        await sh(f"cat {key}", Grant(mounts=[key]))
    os.chown(key, 65533, -1)
    assert await sh(f"cat {key}", Grant(mounts=[key])) == "yes\n"


async def test_a_secret_is_in_no_command_line(sh, tmp_path, mark):
    secret = secrets.token_hex()
    grant = Grant(env={"TOKEN": secret}, hosts=["localhost:1"])
    running = asyncio.create_task(sh(f"sleep {mark}", grant))
    (sleeper,) = await until(lambda: sleepers(mark))
    assert sleeper.environ()["TOKEN"] == secret
    assert marked(secret) == []
    running.cancel()
    await asyncio.wait([running])


async def test_the_number_of_processes_is_limited_even_under_root(sh):
    command = "sh -c 'for i in $(seq 30); do sleep 9 & echo started; done' 2>&1"
    assert (await sh(command)).count("started") == 30
    assert 0 < (await sh(command, limits=SandboxLimits(processes=10))).count("started") < 10


async def test_one_sandboxs_processes_do_not_count_against_another(sh, mark):
    busy = asyncio.create_task(sh(f"for i in $(seq 12); do sleep {mark} & done; wait"))
    await until(lambda: len(sleepers(mark)) == 12)
    assert await sh("echo fine | cat", limits=SandboxLimits(processes=10)) == "fine\n"
    busy.cancel()
    await asyncio.wait([busy])


async def test_memory_is_limited_for_each_process_and_for_all_together(sh):
    limits = SandboxLimits(memory_bytes=48 * MIB)
    assert "memory exhausted" in await sh(
        "dd if=/dev/zero of=/dev/null bs=64M count=1", limits=limits
    )
    hold = "dd if=/dev/zero bs=30M count=1 | sleep 30"
    assert "more than 48 MiB" in await sh(f"{hold} & {hold} & wait", limits=limits)


async def test_files_and_scratch_space_are_limited(sh, tmp_path):
    limits = SandboxLimits(file_bytes=2 * MIB, tmp_bytes=MIB)
    said = await sh(
        "for f in big /tmp/x /dev/shm/x; do head -c 3M /dev/zero >$f; done", limits=limits
    )
    assert (tmp_path / "work/big").stat().st_size == 2 * MIB
    assert said.count("No space left") == 2


async def test_background_children_end_with_their_command(sh, mark):
    assert await sh(f"setsid sleep {mark} & echo left") == "left\n"
    await until(lambda: not marked(mark))


@pytest.mark.parametrize(("mode", "detach"), [("bubblewrap", "setsid"), ("none", "")])
async def test_stopping_ends_a_command_and_its_children(sh, mark, mode, detach):
    command = f"trap '' TERM; {detach} sleep {mark} & sleep {mark}"
    running = asyncio.create_task(sh(command, mode=mode))
    await until(lambda: len(sleepers(mark)) == 2)
    running.cancel()
    await until(lambda: not marked(mark))


async def test_stopping_at_any_moment_of_the_start_leaves_nothing(sh, mark):
    for delay in range(30):
        running = asyncio.create_task(sh(f"sleep {mark}"))
        await asyncio.sleep(delay / 1000)
        running.cancel()
        await asyncio.wait([running])
    await until(lambda: not marked(mark))


DAEMON = """
import asyncio, os, subprocess, sys
from agent.sandbox import Sandbox
from agent.tools.bash import Shell

async def main(kind, command=os.environ["COMMAND"]):
    if kind != "server":
        await Shell(sandbox=Sandbox(mode=kind)).run(command)
    async with Sandbox().launch(["bash", "-c", command]) as launch:
        subprocess.run([launch.command, *launch.args], env=launch.env)

asyncio.run(main(sys.argv[1]))
"""


@pytest.mark.parametrize("kind", ["bubblewrap", "none", "server"])
async def test_no_process_outlives_a_killed_daemon(mark, kind):
    env = os.environ | {"COMMAND": f"sleep {mark} & sleep {mark}"}
    daemon = await asyncio.create_subprocess_exec(sys.executable, "-c", DAEMON, kind, env=env)
    await until(lambda: len(sleepers(mark)) == 2, 60)
    daemon.kill()
    await daemon.wait()
    await until(lambda: not marked(mark))


async def test_a_server_without_a_workspace_talks_over_its_standard_streams():
    async with Sandbox().launch(
        ["sh", "-c", 'ls; read line; echo "$line $A"'], env={"A": "a"}
    ) as it:
        pipe = asyncio.subprocess.PIPE
        server = await asyncio.create_subprocess_exec(
            it.command, *it.args, env=it.env, stdin=pipe, stdout=pipe
        )
        assert (await server.communicate(b"ping\n"))[0] == b"ping a\n"


@pytest.mark.parametrize(
    ("which", "says"),
    [("None", "install the bubblewrap"), ("'/bin/false'", "user namespaces")],
)
async def test_a_host_without_a_sandbox_has_no_shell_and_is_told_the_fix(which, says):
    script = f"""
import asyncio, shutil
from agent.tools.bash import Shell
shutil.which = lambda *_, **__: {which}
asyncio.run(Shell().run("echo ran"))
"""
    child = await asyncio.create_subprocess_exec(
        sys.executable, "-c", script, stderr=asyncio.subprocess.PIPE
    )
    error = (await child.communicate())[1].decode().splitlines()[-1]
    assert "the shell is off" in error
    assert says in error
    assert Sandbox().problem() is None


async def test_with_no_sandbox_a_command_finds_the_hosts_programs(sh, tmp_path, monkeypatch):
    write(tmp_path / "brew/greet", "#!/bin/sh\necho hello").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "brew"), prepend=":")
    assert await sh("greet", mode="none") == "hello\n"
