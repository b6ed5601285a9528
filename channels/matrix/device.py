"""The bot's device: its identity, and the keys by which others start a session with it."""

import hashlib
import secrets
from base64 import b64decode, b64encode
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from vodozemac import Account, Curve25519PublicKey, Ed25519PublicKey, Ed25519Signature

from channels.errors import BadCredentials, Undeliverable
from channels.matrix.api import Api, canonical
from channels.payloads import Json
from channels.protocol import Host

OLM, MEGOLM = "m.olm.v1.curve25519-aes-sha2", "m.megolm.v1.aes-sha2"
SIGNED_KEY = "signed_curve25519"
ONE_TIME_KEYS = 50
PICKLE_KEY = bytes(32)
"""No secret: keys are as safe as the store, which also holds the words that they protect."""
FOREIGN = (
    "`access_token` belongs to a session whose encryption keys are kept elsewhere, so encrypted "
    "rooms cannot work. Log the bot in again, for a token that nothing else has used"
)

Peer = tuple[str, str, str]
"""A user, one of their devices, and its identity key."""


def encode(raw: bytes) -> str:
    return b64encode(raw).decode().rstrip("=")


def decode(text: str) -> bytes:
    """Matrix leaves the padding out, and writes a file's key in the alphabet for URLs."""
    return b64decode(f"{text}==", altchars=b"-_")


def is_signed(value: Json, device: Json) -> bool:
    name = f"ed25519:{device['device_id']}"
    with suppress(LookupError, TypeError, ValueError):
        signature = Ed25519Signature.from_base64(value["signatures"][device["user_id"]][name])
        key = Ed25519PublicKey.from_base64(device["keys"][name])
        key.verify_signature(_signed_part(value), signature)
        return True
    return False


class Device:
    def __init__(self, api: Api, host: Host) -> None:
        self._api, self._host = api, host
        self._key = f"account:v1:{api.user}:{api.device}"
        self._seed_key = f"cross-signing:v1:{api.user}"
        self.keys: Json = {}
        """As the homeserver lists them, once `publish` has returned."""

    async def publish(self) -> None:
        """Make the identity if there is none. Raise `BadCredentials` rather than replace one."""
        if self.keys:
            return
        listed = await self._listing()
        if await self._is_foreign(listed):
            raise BadCredentials(FOREIGN)
        await self._host.swap(self._key, None, Account().pickle(PICKLE_KEY))
        account = await self.account()
        keys = self._listed_device(listed)
        if not keys:
            keys = self._described(account)
            await self._publish("upload", body={"device_keys": keys})
        with suppress(Undeliverable):  # `diagnose` tells of it.
            await self._cross_sign(keys, listed)
        self.keys = keys

    async def account(self) -> Account:
        return Account.from_pickle(await self._host.recall(self._key) or "", PICKLE_KEY)

    async def revise(self, edit: Callable[[Account], object]) -> None:
        while True:
            stored = await self._host.recall(self._key) or ""
            edit(account := Account.from_pickle(stored, PICKLE_KEY))
            if await self._host.swap(self._key, stored, account.pickle(PICKLE_KEY)):
                return

    async def restock(self, sync: Json) -> None:
        """Replace the keys that others have used. Each is stored before it is offered."""
        left = sync.get("device_one_time_keys_count", {}).get(SIGNED_KEY, 0)
        has_fallback = SIGNED_KEY in sync.get("device_unused_fallback_key_types", [SIGNED_KEY])
        if left >= ONE_TIME_KEYS // 2 and has_fallback:
            return
        body: Json = {}

        def generate(account: Account) -> None:
            account.generate_one_time_keys(max(0, ONE_TIME_KEYS - left))
            body["one_time_keys"] = self._offer(account, account.one_time_keys.values())
            if not has_fallback:
                account.generate_fallback_key()  # type: ignore[attr-defined]
                fallback = account.fallback_key.values()  # type: ignore[attr-defined]
                body["fallback_keys"] = self._offer(account, fallback, fallback=True)
            account.mark_keys_as_published()

        await self.revise(generate)
        await self._publish("upload", body=body)

    async def peers(self, users: Collection[str]) -> tuple[dict[Peer, Json], bool]:
        """Asked each time, as only the listener hears of changes. False if a server is down."""
        wanted: Json = {user: [] for user in users if user != self._api.user}
        found = await self._api.post("keys", "query", body={"device_keys": wanted})
        devices = {
            (user, name, identity): device
            for user in wanted
            for name, device in found["device_keys"].get(user, {}).items()
            if (device.get("user_id"), device.get("device_id")) == (user, name)
            if (identity := device.get("keys", {}).get(f"curve25519:{name}"))
        }
        return devices, not found.get("failures")

    async def diagnose(self) -> list[str]:
        listed = await self._listing()
        if await self._is_foreign(listed):
            return [f"{FOREIGN}."]
        user, device = self._api.user, self._listed_device(listed)
        signers = listed.get("self_signing_keys", {}).get(user, {}).get("keys", {})
        if device and not signers.keys() & device["signatures"][user].keys():
            return [
                "The bot's session is not verified, so some apps will not encrypt for it. Give the "
                "bot an account that no app has signed in to, and it verifies itself."
            ]
        return []

    async def _publish(self, *path: str, body: Json) -> None:
        """Public keys, once their private halves are safe with the host."""
        await self._host.accept()
        await self._api.post("keys", *path, body=body)

    async def _listing(self) -> Json:
        return await self._api.post("keys", "query", body={"device_keys": {self._api.user: []}})

    def _listed_device(self, listed: Json) -> Json:
        found: Json = listed["device_keys"].get(self._api.user, {}).get(self._api.device, {})
        return {name: value for name, value in found.items() if name != "unsigned"}

    async def _is_foreign(self, listed: Json) -> bool:
        """Other devices would refuse new keys under a name that they know."""
        if not (device := self._listed_device(listed)):
            return not self._api.device
        if await self._host.recall(self._key) is None:
            return True
        return bool(device["keys"] != self._described(await self.account())["keys"])

    def _described(self, account: Account) -> Json:
        device = self._api.device
        keys = {
            f"curve25519:{device}": account.curve25519_key.to_base64(),
            f"ed25519:{device}": account.ed25519_key.to_base64(),
        }
        owner = {"user_id": self._api.user, "device_id": device}
        return self._signed(account, owner | {"algorithms": [OLM, MEGOLM], "keys": keys})

    def _offer(self, account: Account, keys: Iterable[Curve25519PublicKey], **flags: bool) -> Json:
        """Named by themselves, since a counter would repeat after a restored backup."""
        texts = [key.to_base64() for key in keys]
        return {f"{SIGNED_KEY}:{k[:16]}": self._signed(account, {"key": k} | flags) for k in texts}

    def _signed(self, account: Account, value: Json) -> Json:
        return self._with(value, self._api.device, account.sign(_signed_part(value)).to_base64())

    def _with(self, value: Json, signer: str, signature: str) -> Json:
        return value | {"signatures": {self._api.user: {f"ed25519:{signer}": signature}}}

    async def _cross_sign(self, device: Json, listed: Json) -> None:
        """Vouch for the device as its owner. Apps may share no keys with one that lacks this."""
        user = self._api.user
        await self._host.swap(self._seed_key, None, secrets.token_hex(32))
        seed = await self._host.recall(self._seed_key)
        master, signer = (
            Ed25519PrivateKey.from_private_bytes(hashlib.sha256(f"{seed} {use}".encode()).digest())
            for use in ("master", "self_signing")
        )

        def public(key: Ed25519PrivateKey) -> str:
            return encode(key.public_key().public_bytes_raw())

        def described(key: Ed25519PrivateKey, use: str) -> Json:
            return {
                "user_id": user,
                "usage": [use],
                "keys": {f"ed25519:{public(key)}": public(key)},
            }

        def signed(key: Ed25519PrivateKey, value: Json) -> Json:
            return self._with(value, public(key), encode(key.sign(_signed_part(value))))

        own = described(master, "master")
        if (theirs := listed.get("master_keys", {}).get(user)) is None:
            self_signing = signed(master, described(signer, "self_signing"))
            body = {"master_key": own, "self_signing_key": self_signing}
            await self._publish("device_signing", "upload", body=body)
        elif theirs["keys"] != own["keys"]:
            return
        if f"ed25519:{public(signer)}" not in device["signatures"][user]:
            vouched = {user: {self._api.device: signed(signer, device)}}
            await self._api.post("keys", "signatures", "upload", body=vouched)


def _signed_part(value: Json) -> bytes:
    return canonical({k: v for k, v in value.items() if k not in ("signatures", "unsigned")})
