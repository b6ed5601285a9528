"""Encrypts what a connection keeps in Redis."""

import base64
import hashlib
import secrets

from gateway.config.console import encryption_key
from gateway.config.schema import GatewaySettings

_NONCE_BYTES = 12


class Cipher:
    """AES-256-GCM. A text opens only at the `place` that it was sealed for."""

    def __init__(self, settings: GatewaySettings) -> None:
        """It reads from disk."""
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        key = encryption_key(settings.encryption_key, settings.data_dir)
        self._aes = AESGCM(hashlib.sha256(key.encode()).digest())

    def seal(self, text: str, place: str) -> str:
        nonce = secrets.token_bytes(_NONCE_BYTES)
        sealed = self._aes.encrypt(nonce, text.encode(), place.encode())
        return base64.b64encode(nonce + sealed).decode()

    def open(self, sealed: str, place: str) -> str | None:
        """None if it was sealed with another key."""
        from cryptography.exceptions import InvalidTag

        data = base64.b64decode(sealed)
        try:
            text = self._aes.decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], place.encode())
        except InvalidTag:
            return None
        return text.decode()
