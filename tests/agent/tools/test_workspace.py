import os
import threading
from contextlib import suppress

import pytest

from agent.models.scripted import calls
from agent.tools.bash import Shell
from agent.tools.files import file_tools
from agent.tools.workspace import Workspace, WorkspaceError
from tests.agent.tools.calling import play


@pytest.fixture
def other(tmp_path):
    """Another session's folder."""
    (tmp_path / "other").mkdir()
    (tmp_path / "other/f").write_text("private")
    return tmp_path / "other"


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "team").mkdir()
    (tmp_path / "team/faq").write_text("answers")
    folders = {"shared": tmp_path / "team", "skills/pdf": tmp_path / "team"}
    return Workspace(tmp_path / "mine", folders)


@pytest.mark.parametrize("path", ["a/f", "./a//f", "~/a/f", "/workspace/a/f", "shared/../a/f"])
def test_every_spelling_names_the_same_file(workspace, path):
    workspace.write("a/f", b"mine")
    assert workspace.read(path, 4) == b"mine"


def test_reading_creates_nothing(workspace):
    assert workspace.read("shared/faq", 99) == workspace.read("skills/pdf/faq", 99) == b"answers"
    with pytest.raises(WorkspaceError, match="does not exist"):
        workspace.read("a/f", 99)
    with pytest.raises(WorkspaceError, match="shared/, skills/"):
        workspace.read("~", 99)
    assert not workspace.root.exists()


def test_links_that_stay_inside_work_as_in_the_sandbox(workspace):
    workspace.write("a/f", b"one")
    (workspace.root / "a/absolute").symlink_to("/workspace/a/f")
    (workspace.root / "a/team").symlink_to("../shared")
    workspace.write("a/absolute", b"two")
    assert (workspace.root / "a/f").read_text() == "two"
    assert workspace.read("a/team/faq", 99) == b"answers"


@pytest.mark.parametrize(
    "path", ["../other/f", "~/../other/f", "shared/../../other/f", "{}/f", "far", "near/f", "loop"]
)
def test_no_path_or_link_leads_to_another_sessions_files(workspace, other, path):
    workspace.root.mkdir()
    for name, target in {"far": other / "f", "near": "../other", "loop": "loop"}.items():
        (workspace.root / name).symlink_to(target)
    with pytest.raises(WorkspaceError, match=r"outside /workspace|loop") as refusal:
        workspace.read(path.format(other), 99)
    with pytest.raises(WorkspaceError, match=r"outside /workspace|loop|read-only"):
        workspace.write(path.format(other), b"changed")
    assert str(other.parent) not in str(refusal.value)
    assert (other / "f").read_text() == "private"


@pytest.mark.parametrize("path", ["shared/faq", "shared/new/f", "shared", "skills/pdf/faq", "link"])
def test_read_only_folders_cannot_be_written(workspace, tmp_path, path):
    workspace.root.mkdir()
    (workspace.root / "link").symlink_to("shared/faq")
    with pytest.raises(WorkspaceError, match="read-only"):
        workspace.write(path, b"changed")
    assert [file.read_text() for file in (tmp_path / "team").iterdir()] == ["answers"]


def test_a_hidden_file_stays_hidden_in_a_read_only_folder(workspace, tmp_path):
    with pytest.raises(WorkspaceError, match="off limits"):
        Workspace(workspace.root, workspace.read_only, [tmp_path / "team/faq"]).read(
            "shared/faq", 99
        )


def test_swapping_a_folder_for_a_link_never_leads_outside(workspace, other):
    workspace.write("real/f", b"mine")
    root, done, seen = workspace.root, threading.Event(), []
    (root / "link").symlink_to(other)

    def swap():
        while not done.is_set():
            for name in ("real", "link"):
                (root / name).rename(root / "d")
                (root / "d").rename(root / name)

    swapper = threading.Thread(target=swap)
    swapper.start()
    try:
        while len(seen) < 200 and swapper.is_alive():
            with suppress(WorkspaceError):
                seen.append(workspace.read("d/f", 99))
                with workspace.rewrite("d/f") as (_, new):
                    new.write(b"mine")
    finally:
        done.set()
        swapper.join()
    assert set(seen) == {b"mine"}
    assert (other / "f").read_text() == "private"


def test_a_change_that_a_command_makes_during_an_edit_is_kept(workspace):
    workspace.write("f", b"one")
    with pytest.raises(WorkspaceError, match="changed meanwhile"), workspace.rewrite("f"):
        (workspace.root / "f").write_text("one two")
    assert workspace.read("f", 99) == b"one two"


@pytest.mark.parametrize(
    ("path", "why"),
    [
        ("pipe", "not a regular file"),
        ("pipe/f", "Not a directory"),
        ("a", "is a folder, which holds: b/, big"),
        (".", "which holds: a/, pipe, shared/, skills/"),
        ("a/big", "limit of 3 bytes"),
        ("a\0", "NUL"),
        ("x" * 300, "too long"),
    ],
    ids=range(7),
)
def test_what_is_no_readable_file_is_refused_at_once(workspace, path, why):
    workspace.write("a/big", b"four")
    workspace.write("a/b/f", b"")
    os.mkfifo(workspace.root / "pipe")
    with pytest.raises(WorkspaceError, match=why):
        workspace.read(path, 3)


async def test_bash_and_the_file_tools_see_the_same_files(workspace):
    _, results = await play(
        calls("write", path="a/f", content="one\n"),
        calls("bash", command="cat ~/shared/faq >> /workspace/a/f && ln -s ~/a/f link"),
        calls("read", path="link"),
        tools=[*file_tools(workspace.read_only), Shell(read_only=workspace.read_only).tool()],
        workspace=workspace.root,
    )
    assert results[-1].content == "1\tone\n2\tanswers"
