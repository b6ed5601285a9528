import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from agent.trees import remove_tree, walk
from tests.hostile import DEPTH, litter


@contextmanager
def not_root():
    """Modes mean nothing to root."""
    was = os.geteuid()
    os.seteuid(was or 65_533)
    try:
        yield
    finally:
        os.seteuid(was)


@pytest.fixture
def littered():
    with not_root(), tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "outside").mkdir()
        (folder / "outside" / "mine").write_text("mine")
        litter(folder / "tree", folder / "outside")
        yield folder / "tree"
        remove_tree(folder / "tree")


def test_a_walk_reads_all_that_is_there_and_leaves_it_as_it_was(littered):
    texts = {}
    for node in walk(littered):
        if node.name in ("bottom", "secret", "mine"):
            with os.fdopen(node.open()) as file:
                texts[len(node.trail)] = file.read()
    assert texts == {DEPTH: "deep down", 300: "deep down", 2: "kept"}
    shut = [node.name for node in walk(littered) if not node.status.st_mode & 0o777]
    assert shut == ["shut", "inner", "secret"]


def test_removal_takes_all_of_it_and_nothing_that_a_link_leads_to(littered):
    littered.chmod(0)
    remove_tree(littered)
    assert [path.name for path in littered.parent.rglob("*")] == ["outside", "mine"]


def test_a_folder_that_is_moved_during_a_walk_does_not_lead_it_outside(tmp_path):
    for path in ("tree/a/b/c/file", "tree/a/z", "tree/last", "z"):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(path)
    seen = []
    for node in walk(tmp_path / "tree"):
        if node.name == "file":
            (tmp_path / "tree/a/b/c").rename(tmp_path / "tree/c")
        if node.is_file:
            with os.fdopen(node.open()) as file:
                seen.append(file.read())
    assert seen == ["tree/a/b/c/file", "tree/a/z", "tree/last"]
