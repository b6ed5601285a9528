"""Encrypts what the bot sends.

The keys for writing stay in one process's memory and end with it. So no two processes, and no
restored backup, can ever use one twice.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from uuid import uuid4

from vodozemac import Curve25519PublicKey, GroupSession

from channels.errors import RetryLater
from channels.matrix.api import Api, canonical
from channels.matrix.device import MEGOLM, OLM, SIGNED_KEY, Device, Peer, encode, is_signed
from channels.matrix.keyring import ENCRYPTED, Keyring
from channels.matrix.rooms import Room
from channels.payloads import Json

MESSAGES_A_KEY, SECONDS_A_KEY = 100, 7 * 24 * 3600
DEVICES_A_REQUEST = 100


@dataclass
class _RoomKey:
    session: GroupSession = field(default_factory=GroupSession)
    made_at: float = field(default_factory=time.time)
    holders: set[Peer] = field(default_factory=set)

    def serves(self, rules: Json, recipients: Collection[Peer]) -> bool:
        """A room may ask for new keys more often. Whoever has left must not read on."""
        count, age = (rules.get(f"rotation_period_{unit}") for unit in ("msgs", "ms"))
        messages = min(count, MESSAGES_A_KEY) if isinstance(count, int) else MESSAGES_A_KEY
        seconds = min(age / 1000, SECONDS_A_KEY) if isinstance(age, int) else SECONDS_A_KEY
        is_fresh = self.session.message_index < messages and time.time() < self.made_at + seconds
        return is_fresh and self.holders.issubset(recipients)


class Encryption:
    def __init__(self, api: Api, device: Device, keyring: Keyring) -> None:
        self._api, self._device, self._keyring = api, device, keyring
        self._keys: dict[str, _RoomKey] = {}
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def encrypt(self, room: Room, kind: str, content: Json) -> Json:
        await self._device.publish()
        async with self._locks[room.id]:
            session = await self._shared_session(room)
            clear = {"type": kind, "content": content, "room_id": room.id}
            ciphertext = session.encrypt(canonical(clear)).to_base64()
        # The homeserver must see a relation, to keep threads and edits together.
        return {k: v for k, v in content.items() if k == "m.relates_to"} | {
            "algorithm": MEGOLM,
            "ciphertext": ciphertext,
            "session_id": session.session_id,
            "sender_key": self._own_key("curve25519"),
            "device_id": self._api.device,
        }

    async def start_afresh(self, user: str, identity: str) -> None:
        """Give a device whose message we could not open a new session to use."""
        devices, _ = await self._device.peers([user])
        wanted = {each: keys for each, keys in devices.items() if each[2] == identity}
        await self._tell(wanted, "m.dummy", {})

    async def _shared_session(self, room: Room) -> GroupSession:
        devices, is_whole = await self._device.peers(room.readers)
        key = self._keys.get(room.id)
        if key is None or not key.serves(room.encryption or {}, devices):
            key = _RoomKey()
            await self._keyring.keep_own(key.session.session_key)
            self._keys[room.id] = key
        content = {
            "algorithm": MEGOLM,
            "room_id": room.id,
            "session_id": key.session.session_id,
            "session_key": key.session.session_key.to_base64(),
        }
        lacking = [each for each in devices if each not in key.holders]
        for first in range(0, len(lacking), DEVICES_A_REQUEST):
            some = {each: devices[each] for each in lacking[first : first + DEVICES_A_REQUEST]}
            try:
                key.holders |= await self._tell(some, "m.room_key", content)
            except BaseException:
                del self._keys[room.id]  # Nobody knows who has it now.
                raise
        if not key.holders and (devices or not is_whole):
            raise RetryLater("no device in the encrypted room can be given its key yet")
        return key.session

    async def _tell(self, devices: dict[Peer, Json], kind: str, content: Json) -> set[Peer]:
        """Send over a new Olm session to each. Return those that had a key to begin one with."""
        wanted: Json = defaultdict(dict)
        for user, name, _ in devices:
            wanted[user][name] = SIGNED_KEY
        claimed = await self._api.post("keys", "claim", body={"one_time_keys": wanted})
        account, told = await self._device.account(), set()
        messages: Json = defaultdict(dict)
        for (user, name, identity), device in devices.items():
            offered = claimed["one_time_keys"].get(user, {}).get(name, {}).values()
            key = next((key for key in offered if is_signed(key, device)), None)
            if key is None or not is_signed(device, device):
                continue
            try:
                ends = map(Curve25519PublicKey.from_base64, (identity, key["key"]))
                session = account.create_outbound_session(*ends)
            except (LookupError, TypeError, ValueError):
                continue
            clear = self._letter(device) | {"type": kind, "content": content}
            sort, sealed = session.encrypt(canonical(clear)).to_parts()
            await self._keyring.keep_session(user, identity, session)
            messages[user][name] = {
                "algorithm": OLM,
                "sender_key": self._own_key("curve25519"),
                "ciphertext": {identity: {"type": sort, "body": encode(bytes(sealed))}},
            }
            told.add((user, name, identity))
        if messages:
            await self._api.put("sendToDevice", ENCRYPTED, uuid4().hex, body={"messages": messages})
        return told

    def _letter(self, device: Json) -> Json:
        return {
            "sender": self._api.user,
            "sender_device": self._api.device,
            "sender_device_keys": self._device.keys,
            "keys": {"ed25519": self._own_key("ed25519")},
            "recipient": device["user_id"],
            "recipient_keys": {"ed25519": device["keys"][f"ed25519:{device['device_id']}"]},
        }

    def _own_key(self, algorithm: str) -> str:
        return str(self._device.keys["keys"][f"{algorithm}:{self._api.device}"])
