"""What the bot believes of encrypted events, which a homeserver could forge or repeat."""

import pytest
from vodozemac import Account, Curve25519PublicKey, GroupSession

from channels.matrix.api import canonical
from channels.matrix.device import MEGOLM, encode
from channels.matrix.keyring import ENCRYPTED, INDEXES_KEPT, SEAL, Keys
from tests.channels.matrix.test_matrix import ADA, BOB, caught_up, texts
from tests.fakes.host import hosted
from tests.fakes.matrix import BOT, text_content
from tests.waiting import until


class Phone:
    """A device of Ada's."""

    def __init__(self, matrix):
        self.matrix, self.account, self.session = matrix, Account(), GroupSession()
        self.identity = self.account.curve25519_key.to_base64()
        self.signer = self.account.ed25519_key.to_base64()
        keys = {"curve25519:PHONE": self.identity, "ed25519:PHONE": self.signer}
        device = {"user_id": ADA, "device_id": "PHONE", "keys": keys}
        signature = self.account.sign(canonical(device)).to_base64()
        self.keys = device | {"signatures": {ADA: {"ed25519:PHONE": signature}}}
        matrix.devices[ADA] = {"PHONE": self.keys}

    async def share(self, host, **changes):
        """Whether the bot takes the room key."""
        bot = self.matrix.device["keys"]
        ends = bot["curve25519:DEVICE"], self.matrix.offered.pop()
        olm = self.account.create_outbound_session(*map(Curve25519PublicKey.from_base64, ends))
        letter = {
            "type": "m.room_key",
            "content": {"algorithm": MEGOLM, "session_key": self.session.session_key.to_base64()},
            "sender": ADA,
            "keys": {"ed25519": self.signer},
            "recipient": BOT,
            "recipient_keys": {"ed25519": bot["ed25519:DEVICE"]},
        }
        sort, body = olm.encrypt(canonical(letter | changes)).to_parts()
        sealed = {ends[0]: {"type": sort, "body": encode(bytes(body))}}
        content = {"sender_key": self.identity, "ciphertext": sealed}
        return await host.channel._reader._keyring.take({"sender": ADA, "content": content})

    def seal(self, room, text):
        clear = {"type": "m.room.message", "content": text_content(text), "room_id": room}
        ciphertext = self.session.encrypt(canonical(clear)).to_base64()
        return {"session_id": self.session.session_id, "ciphertext": ciphertext}


@pytest.fixture
def chat(matrix):
    chat = matrix.chat_of(ADA)
    matrix.happen(chat, ADA, {"algorithm": MEGOLM}, "m.room.encryption", state_key="")
    return chat


async def test_a_key_counts_only_from_a_device_of_its_sender_and_for_ours(matrix, host):
    gone, phone = Phone(matrix), Phone(matrix)
    other = {"ed25519": gone.signer}
    for forged in (
        {"sender": BOB},
        {"recipient": BOB},
        {"recipient_keys": other},
        {"keys": other},
        {"sender_device_keys": gone.keys},
        {"sender_device_keys": phone.keys | {"signatures": gone.keys["signatures"]}},
    ):
        assert not await phone.share(host, **forged), forged
    assert not await gone.share(host)

    assert await phone.share(host)
    assert await gone.share(host, sender_device_keys=gone.keys)


async def test_a_message_is_read_once_in_any_order_also_after_a_restart(matrix, chat):
    async with hosted(matrix, memory := {}) as host:
        await until(lambda: host.last_heard)
        await (phone := Phone(matrix)).share(host)
        one, two, three = (phone.seal(chat, text) for text in ("One", "Two", "Three"))
        for sealed in (two, one, two):
            matrix.happen(chat, ADA, sealed, ENCRYPTED)
        await caught_up(matrix)
    assert texts(host) == ["Two", "One"]

    async with hosted(matrix, memory) as host:
        for sealed in (one, three):
            matrix.happen(chat, ADA, sealed, ENCRYPTED)
        await caught_up(matrix)
    assert texts(host) == ["Three"]


async def test_a_message_that_could_not_be_stored_is_no_replay(matrix, host, chat):
    await (phone := Phone(matrix)).share(host)
    host.storing = False
    matrix.happen(chat, ADA, phone.seal(chat, "Keep this"), ENCRYPTED)
    await until(lambda: host.refused)

    host.storing = True

    assert (await host.message()).text == "Keep this"


def test_indexes_too_old_to_be_listed_still_count_as_read():
    keys = Keys()
    for index in range(INDEXES_KEPT + 5):
        keys.mark_read("session", index)

    assert len(keys.read["session"]) == INDEXES_KEPT
    assert keys.has_read("session", 0)
    assert not keys.has_read("session", INDEXES_KEPT + 5)


async def test_a_message_opens_only_in_its_room_and_as_its_senders(matrix, host, chat, monkeypatch):
    monkeypatch.setattr("channels.matrix.inbox.PATIENCE_SECONDS", 0)
    await (phone := Phone(matrix)).share(host)
    matrix.happen(chat, ADA, phone.seal("!other:hs.test", "Moved"), ENCRYPTED)
    matrix.happen(matrix.chat_of(BOB, chat), BOB, phone.seal(chat, "Borrowed"), ENCRYPTED)

    await host.message(2)

    assert [(m.text, m.attachments[0].name) for m in host.messages] == [
        ("", "an encrypted message")
    ] * 2


async def test_plain_words_in_an_encrypted_room_are_not_their_senders_own(matrix, host, chat):
    await (phone := Phone(matrix)).share(host)
    matrix.happen(chat, ADA, text_content("!approve 7"), **{SEAL: ["session", 0]})
    matrix.happen(chat, ADA, phone.seal(chat, "!approve 7"), ENCRYPTED)

    plain, sealed = await host.message(), await host.message(2)

    assert plain.forwarded
    assert plain.text.startswith("[Sender unconfirmed")
    assert (sealed.text, sealed.forwarded) == ("/approve 7", False)
