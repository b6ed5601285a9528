"""The keys for reading. They are stored, so that any process can take over the listening."""

import hashlib
import logging
from contextlib import suppress

from pydantic import BaseModel
from vodozemac import (
    Account,
    AnyOlmMessage,
    Curve25519PublicKey,
    InboundGroupSession,
    MegolmMessage,
    Session,
    SessionKey,
)

from channels.errors import ChannelError
from channels.matrix.api import Api
from channels.matrix.device import MEGOLM, PICKLE_KEY, Device, decode, is_signed
from channels.matrix.memory import recall, revise
from channels.payloads import Json, Malformed, parse_json, reading_event
from channels.protocol import Host

log = logging.getLogger(__name__)
ENCRYPTED = "m.room.encrypted"
SEAL = "pulsegate.seal"
"""What `decrypt` adds to an event: its session and its index there, or None if it had none."""
OLM_SESSIONS_KEPT, ROOM_KEYS_KEPT, INDEXES_KEPT, STRANGERS_KEPT = 50, 300, 200, 500


class Keys(BaseModel):
    """One person's, oldest first. They can crowd out only their own."""

    olm: list[tuple[str, str]] = []
    """Each session, after the identity key of the device at its other end."""
    megolm: dict[str, str] = {}
    read: dict[str, list[int]] = {}
    """For each of `megolm`, the highest indexes of the messages that the host has been given."""

    def add_session(self, identity: str, session: Session) -> None:
        self.olm = [*self.olm, (identity, session.pickle(PICKLE_KEY))][-OLM_SESSIONS_KEPT:]

    def add_room_key(self, key: SessionKey) -> None:
        session = InboundGroupSession(key)
        # Shared again, a key starts at a later message.
        self.megolm.setdefault(session.session_id, session.pickle(PICKLE_KEY))
        self.megolm = dict(list(self.megolm.items())[-ROOM_KEYS_KEPT:])
        self.read = {name: indexes for name, indexes in self.read.items() if name in self.megolm}

    def has_read(self, session: str, index: int) -> bool:
        indexes = self.read.get(session, [])
        return index in indexes or (len(indexes) == INDEXES_KEPT and index < indexes[0])

    def mark_read(self, session: str, index: int) -> None:
        self.read[session] = sorted({*self.read.get(session, []), index})[-INDEXES_KEPT:]


class Strangers(BaseModel):
    """Whose keys are kept although they are not let in, oldest first."""

    keys: list[str] = []


class Keyring:
    def __init__(self, api: Api, host: Host, device: Device) -> None:
        self._api, self._host, self._device = api, host, device

    async def decrypt(self, room: str, event: Json) -> Json:
        """The event as it was written. Without its key, it stays of the type `ENCRYPTED`."""
        event = event | {SEAL: None}
        if event.get("type") != ENCRYPTED:
            return event
        with suppress(Malformed), reading_event():
            content = event["content"]
            # Only the sender's own keys are tried, so nobody can pass for another.
            keys = await recall(self._host, _key_of(event["sender"]), Keys)
            session = InboundGroupSession.from_pickle(
                keys.megolm[content["session_id"]], PICKLE_KEY
            )
            opened = session.decrypt(MegolmMessage.from_base64(content["ciphertext"]))
            clear, seal = parse_json(opened.plaintext), (session.session_id, opened.message_index)
            if clear["room_id"] == room:
                relation = {k: v for k, v in content.items() if k == "m.relates_to"}
                written = {"type": clear["type"], "content": clear["content"] | relation}
                return event | written | {SEAL: seal}
        return event

    async def is_replay(self, event: Json) -> bool:
        """A server can post the same ciphertext again, as a new event."""
        if not (seal := event[SEAL]):
            return False
        return (await recall(self._host, _key_of(event["sender"]), Keys)).has_read(*seal)

    async def mark_read(self, event: Json) -> None:
        if seal := event[SEAL]:
            await revise(self._host, _key_of(event["sender"]), Keys, lambda k: k.mark_read(*seal))

    async def take(self, event: Json) -> bool:
        """Store the room key in a message to our device. False if it could not be opened."""
        account = await self._device.account()
        try:
            with reading_event():
                sender, identity = event["sender"], event["content"]["sender_key"]
                sealed = event["content"]["ciphertext"][account.curve25519_key.to_base64()]
                message = AnyOlmMessage.from_parts(sealed["type"], decode(sealed["body"]))
                await self._make_room_for(sender)
                await self._open(sender, identity, message, account)
        except Malformed as fault:
            log.warning("A Matrix key could not be opened: %r", fault.__cause__ or fault)
            return False
        return True

    async def keep_session(self, user: str, identity: str, session: Session) -> None:
        """One that we began. The other device may answer over it."""
        await self._make_room_for(user)
        await revise(self._host, _key_of(user), Keys, lambda k: k.add_session(identity, session))

    async def keep_own(self, key: SessionKey) -> None:
        """To read what a reply to the bot quotes."""
        await revise(self._host, _key_of(self._api.user), Keys, lambda k: k.add_room_key(key))

    async def _open(self, sender: str, identity: str, message: AnyOlmMessage, own: Account) -> None:
        """The session moves on in the write that stores the key, since it opens a message once."""
        is_new, listed = False, await self._listed_devices(sender)

        def begin(account: Account) -> tuple[Session, bytes]:
            if (first := message.to_pre_key()) is None:
                raise Malformed("No session opens it.")
            return account.create_inbound_session(Curve25519PublicKey.from_base64(identity), first)

        def edit(keys: Keys) -> None:
            nonlocal is_new
            is_new = (opened := _with_known_session(keys, identity, message)) is None
            session, text = opened or begin(Account.from_pickle(own.pickle(PICKLE_KEY), PICKLE_KEY))
            keys.add_session(identity, session)
            clear = parse_json(text)
            ends = clear["sender"], clear["recipient"], clear["recipient_keys"]["ed25519"]
            if ends != (sender, self._api.user, own.ed25519_key.to_base64()):
                raise Malformed("It is from or for someone else.")
            # A device that has logged out since is listed no more, so newer apps send it along.
            devices = [clear["sender_device_keys"]] if "sender_device_keys" in clear else listed
            if devices is not None and not any(_wrote(each, identity, clear) for each in devices):
                raise Malformed("It is from no device of its sender's.")
            if clear["type"] == "m.room_key" and clear["content"]["algorithm"] == MEGOLM:
                keys.add_room_key(SessionKey(clear["content"]["session_key"]))

        await revise(self._host, _key_of(sender), Keys, edit)
        if is_new:  # Only now is the one-time key given up.
            await self._device.revise(begin)

    async def _listed_devices(self, user: str) -> list[Json] | None:
        """None if their server is down. A stranger's is not asked: it could be slow at will."""
        if await self._host.welcomes(user, private=False):
            with suppress(ChannelError):
                devices, is_whole = await self._device.peers([user])
                return list(devices.values()) if is_whole else None
        return None

    async def _make_room_for(self, user: str) -> None:
        """Anyone on any server can send us keys, so strangers push each other's out."""
        host, key, list_key = self._host, _key_of(user), "strangers:v1"
        is_stranger = not await host.welcomes(user, private=False)
        if is_stranger == (key in (await recall(host, list_key, Strangers)).keys):
            return
        dropped: list[str] = []

        def edit(strangers: Strangers) -> None:
            keys = [each for each in strangers.keys if each != key] + [key] * is_stranger
            dropped[:], strangers.keys = keys[:-STRANGERS_KEPT], keys[-STRANGERS_KEPT:]

        await revise(host, list_key, Strangers, edit)
        for each in dropped:
            await host.swap(each, await host.recall(each), None)


def _wrote(device: Json, identity: str, letter: Json) -> bool:
    name, keys = device["device_id"], device["keys"]
    own = device["user_id"], keys.get(f"curve25519:{name}"), keys.get(f"ed25519:{name}")
    claimed = letter["sender"], identity, letter["keys"]["ed25519"]
    return own == claimed and is_signed(device, device)


def _with_known_session(
    keys: Keys, identity: str, message: AnyOlmMessage
) -> tuple[Session, bytes] | None:
    """Take out the session that opens the message."""
    for entry in reversed(keys.olm):
        if entry[0] == identity:
            with suppress(ValueError):
                text = (session := Session.from_pickle(entry[1], PICKLE_KEY)).decrypt(message)
                keys.olm.remove(entry)
                return session, text
    return None


def alias(user: str) -> str:
    """Keys outlast an erasure, as the person's app goes on using them. So they name nobody."""
    return hashlib.sha256(user.encode()).hexdigest()[:32]


def _key_of(user: str) -> str:
    return f"keys:v1:{alias(user)}"
