"""Files as Matrix describes them, and as encrypted rooms keep them."""

import hashlib
import secrets

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from channels.attachments import attachment
from channels.errors import Unreadable
from channels.matrix.device import decode, encode
from channels.messages import File
from channels.payloads import Json


def described(file: File, size: int) -> Json:
    kind = attachment(file.mime, "", file.name).kind
    is_plain = kind == "document" or file.mime == "image/svg+xml"  # Apps show no SVG.
    return {
        "msgtype": "m.file" if is_plain else f"m.{kind}",
        "body": file.name,
        "filename": file.name,
        "info": {"mimetype": file.mime, "size": size},
    } | ({"org.matrix.msc3245.voice": {}} if file.is_voice else {})


def seal(content: bytes) -> tuple[bytes, Json]:
    """The bytes to upload, and what opens them."""
    key, counter = secrets.token_bytes(32), secrets.token_bytes(8) + bytes(8)
    sealed = _aes(key, counter, content)
    return sealed, {
        "v": "v2",
        "key": {
            "kty": "oct",
            "key_ops": ["encrypt", "decrypt"],
            "alg": "A256CTR",
            "k": encode(key).replace("+", "-").replace("/", "_"),
            "ext": True,
        },
        "iv": encode(counter),
        "hashes": {"sha256": encode(hashlib.sha256(sealed).digest())},
    }


def unseal(sealed: bytes, file: Json) -> bytes:
    if hashlib.sha256(sealed).digest() != decode(file["hashes"]["sha256"]):
        raise Unreadable("it was damaged on its way")
    return _aes(decode(file["key"]["k"]), decode(file["iv"]), sealed)


def _aes(key: bytes, counter: bytes, data: bytes) -> bytes:
    return Cipher(algorithms.AES256(key), modes.CTR(counter)).encryptor().update(data)
