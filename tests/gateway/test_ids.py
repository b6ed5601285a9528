"""Ids are stored, so each is compared with its spelling in full."""

import pytest

from gateway.ids import SessionId, tenant_and_name, tenant_and_session
from gateway.records import NOBODY, Entry

THREAD = SessionId.of_room("slack:C1/17.5")


@pytest.mark.parametrize(
    ("session", "spelling"),
    [
        (SessionId.of_person("whatsapp:+15550100"), "person:whatsapp:+15550100"),
        (SessionId.of_person("../a~b"), "person:..%2Fa%7Eb"),
        (THREAD, "room:slack:C1%2F17.5"),
        (THREAD.child("task-1").child("sub-2"), "room:slack:C1%2F17.5~task-1~sub-2"),
        (SessionId.of("heartbeat", "disk@ada"), "heartbeat:disk@ada"),
    ],
)
def test_the_spelling(session, spelling):
    assert session == spelling


def test_a_key_that_is_too_long_for_a_folder_is_shortened_and_stays_distinct():
    one, other = (SessionId.of_person("é" * 100 + end) for end in "ab")
    assert (len(one), one.kind) == (len("person:") + 16, "person")
    assert one != other


@pytest.mark.parametrize(
    ("stored", "is_chat", "person", "room", "conversation"),
    [
        ("person:ada", True, "ada", None, "person:ada"),
        ("person:a%7Eb~aside", False, "a~b", None, "person:a%7Eb"),
        ("room:slack:C1", True, "", "room:slack:C1", "room:slack:C1"),
        ("room:slack:C1%2F17~task-1", False, "", "room:slack:C1", "room:slack:C1%2F17"),
        ("heartbeat:disk@ada", False, "", None, "heartbeat:disk@ada"),
    ],
)
def test_what_an_id_says(stored, is_chat, person, room, conversation):
    session = SessionId(stored)
    said = session.is_chat, session.person, session.room, session.conversation
    assert said == (is_chat, person, room, conversation)


def test_only_itself_and_its_children_belong_to_a_session():
    ada = SessionId.of_person("ada")
    others = [ada, ada.child("task-1").child("sub-2"), SessionId.of_person("adam")]
    assert [each.belongs_to(ada) for each in others] == [True, True, False]


def test_the_tenant_ends_at_the_first_slash():
    assert tenant_and_name("acme/slack:C1/17.5") == ("acme", "slack:C1/17.5")
    assert tenant_and_session("acme/room:slack:C1%2F17.5")[1].key == "slack:C1/17.5"


def test_an_entry_stores_its_session_as_text_and_reads_it_back_typed():
    stored = Entry(kind="note", tenant="acme", session=THREAD, actor=NOBODY).model_dump_json()
    assert '"session":"room:slack:C1%2F17.5"' in stored
    assert Entry.model_validate_json(stored).session.room == "room:slack:C1"
