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

from channels.matrix.api import Api
from channels.matrix.device import MEGOLM, PICKLE_KEY, Device, decode
from channels.matrix.memory import recall, revise
from channels.payloads import Json, Malformed, parse_json, reading_event
from channels.protocol import Host

log = logging.getLogger(__name__)
ENCRYPTED = "m.room.encrypted"
OLM_SESSIONS_KEPT, ROOM_KEYS_KEPT, STRANGERS_KEPT = 50, 300, 500


class Keys(BaseModel):
    """One person's, oldest first. They can crowd out only their own."""

    olm: list[tuple[str, str]] = []
    """Each session, after the identity key of the device at its other end."""
    megolm: dict[str, str] = {}

    def add_session(self, identity: str, session: Session) -> None:
        self.olm = [*self.olm, (identity, session.pickle(PICKLE_KEY))][-OLM_SESSIONS_KEPT:]

    def add_room_key(self, key: SessionKey) -> None:
        session = InboundGroupSession(key)
        # Shared again, a key starts at a later message.
        self.megolm.setdefault(session.session_id, session.pickle(PICKLE_KEY))
        self.megolm = dict(list(self.megolm.items())[-ROOM_KEYS_KEPT:])


class Strangers(BaseModel):
    """Whose keys are kept although they are not let in, oldest first."""

    keys: list[str] = []


class Keyring:
    def __init__(self, api: Api, host: Host, device: Device) -> None:
        self._api, self._host, self._device = api, host, device

    async def decrypt(self, room: str, event: Json) -> Json:
        """The event as it was written. Without its key, it stays of the type `ENCRYPTED`."""
        if event.get("type") != ENCRYPTED:
            return event
        with suppress(Malformed), reading_event():
            content = event["content"]
            # Only the sender's own keys are tried, so nobody can pass for another.
            keys = await recall(self._host, _key_of(event["sender"]), Keys)
            session = InboundGroupSession.from_pickle(
                keys.megolm[content["session_id"]], PICKLE_KEY
            )
            message = MegolmMessage.from_base64(content["ciphertext"])
            clear = parse_json(session.decrypt(message).plaintext)
            if clear["room_id"] == room:
                relation = {k: v for k, v in content.items() if k == "m.relates_to"}
                return event | {"type": clear["type"], "content": clear["content"] | relation}
        return event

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
        is_new = False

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
            if clear["type"] == "m.room_key" and clear["content"]["algorithm"] == MEGOLM:
                keys.add_room_key(SessionKey(clear["content"]["session_key"]))

        await revise(self._host, _key_of(sender), Keys, edit)
        if is_new:  # Only now is the one-time key given up.
            await self._device.revise(begin)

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
