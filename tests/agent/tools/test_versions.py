import errno
import os
import time

import pytest

from agent.tools import versions
from agent.tools.versions import Versions
from agent.tools.workspace import Workspace, WorkspaceError


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "work", versions=Versions(tmp_path / "versions"))


def kept(workspace):
    return [path.read_bytes() for path in sorted(workspace.versions.folder.glob("*"))]


def write(workspace, path, *contents):
    for content in contents:
        workspace.write(path, content)


def test_a_file_is_kept_without_being_copied(workspace):
    workspace.write("big", b"old")
    before = (workspace.root / "big").stat()

    workspace.write("big", b"new")

    (version,) = workspace.versions.folder.iterdir()
    assert os.path.samestat(before, version.stat())


def test_a_second_link_to_the_file_cannot_change_its_version(workspace):
    workspace.write("notes", b"old")
    (workspace.root / "twin").hardlink_to(workspace.root / "notes")

    workspace.write("notes", b"new")
    (workspace.root / "twin").write_bytes(b"changed")

    assert kept(workspace) == [b"old"]


def test_a_volume_without_hard_links_gets_a_copy(workspace, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    monkeypatch.setattr(os, "link", refuse)

    write(workspace, "é" * 127, b"old", b"new")

    assert kept(workspace) == [b"old"]


def test_a_file_that_cannot_be_kept_is_not_replaced(workspace):
    workspace.write("notes", b"old")
    workspace.versions.folder.touch()

    with pytest.raises(WorkspaceError):
        workspace.write("notes", b"new")

    assert [path.read_bytes() for path in workspace.root.iterdir()] == [b"old"]


def test_many_edits_of_one_file_do_not_push_out_anothers_version(workspace, monkeypatch):
    monkeypatch.setattr(versions, "MAX_OF_A_FILE", 2)
    monkeypatch.setattr(versions, "MAX_COUNT", 3)
    write(workspace, "notes", b"old", b"new")

    write(workspace, "busy", b"1", b"2", b"3", b"4", b"5")
    assert kept(workspace) == [b"old", b"3", b"4"]

    write(workspace, "third", b"a", b"b")
    assert kept(workspace) == [b"3", b"4", b"a"]


def test_versions_stay_within_their_bytes_and_age(workspace, monkeypatch):
    monkeypatch.setattr(versions, "MAX_BYTES", 10)
    write(workspace, "notes", b"old", b"new")

    write(workspace, "large", b"1" * 6, b"2" * 6, b"3" * 11, b"4")
    assert kept(workspace) == [b"old", b"2" * 6]

    before = time.time()
    workspace.write("notes", b"newer")
    workspace.versions.prune(before)
    assert kept(workspace) == [b"new"]
