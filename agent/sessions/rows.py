"""The stored form of a ledger: rows of `<version> <tag> <proof> <JSON>`.

    msg    a message; the proof is a random salt
    copy   a recent message, repeated after a summary so that the window stands alone
    -msg, -copy    their tombstones; the proof is the hash of the row that was there
    seal   the snapshot that ends every batch; the proof is the head of the hash chain

A stored note is in version 2, so that a reader of version 1 refuses it and does not take it for a
person's words. Every other row is in version 1.

The chain is made of tombstones, so erasing a row leaves it valid. The salt goes with the text,
so what stays cannot confirm a guess at it.
"""

import base64
import json
import secrets
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from typing import Literal, NamedTuple

from pydantic import ValidationError
from pydantic_core import from_json

from agent.messages import Kind, Message
from agent.notes import CONTEXT
from agent.sessions.ledger import LedgerError

VERSION, NOTE_VERSION = "1", "2"
SUMMARY = "summary"
"""The origin of a message that stands for earlier ones."""
QUOTES = "quotes"
"""The key of a result's `details` that lists the messages or assets whose text it repeats."""

Cause = Literal["save", "compact", "reset", "erase", "lost"]
"""A "lost" snapshot follows or stands for rows that cannot be read. The chain breaks there."""

_ORIGINS = {"user": "user", "assistant": "model", "tool": "tool"}
_ENCODER = json.JSONEncoder(
    ensure_ascii=False,
    separators=(",", ":"),
    default=lambda data: base64.urlsafe_b64encode(data).decode(),
)


class LedgerEntry(NamedTuple):
    """A message in its place in the ledger."""

    sequence: int
    message: Message
    erased: bool
    repeated: bool

    @property
    def origin(self) -> str:
        return self.message.origin or _ORIGINS[self.message.role]

    @property
    def kind(self) -> Kind:
        return self.message.kind or ("instrumental" if self.message.role == "tool" else "episodic")


class Seal(NamedTuple):
    hash: str
    cause: Cause
    at: float
    owner: str


def message_row(message: Message, *, repeated: bool = False) -> str:
    fields = message.model_dump(exclude_defaults=True)
    # Its default is the clock, which it can equal.
    fields["created_at"] = message.created_at
    return _row("copy" if repeated else "msg", secrets.token_urlsafe(16), fields)


def tombstone(row: str) -> str:
    """What is left of a row once it is erased: who spoke, when, and at what cost."""
    tag, _, body = _split(row)
    if tag.startswith("-"):
        return row
    fields = from_json(body)
    kept = ("role", "id", "created_at", "origin", "kind", "model", "usage", "finish_reason")
    return _row(f"-{tag}", _digest(row), {key: fields[key] for key in kept if key in fields})


def owner_mark(tenant: str, name: str) -> str:
    """Every snapshot carries it and the chain begins with it, so rows serve no other session."""
    return _digest(_json([tenant, name]))[:12]


def seal_row(previous: str, rows: Iterable[str], cause: Cause, at: float, owner: str) -> str:
    body = [cause, round(at, 3), owner]
    links = [previous, *map(tombstone, rows), _json(body)]
    return _row("seal", _digest("\n".join(links)), body)


def read_seal(row: str) -> Seal | None:
    tag, proof, body = _split(row)
    try:
        return Seal(proof, *from_json(body)) if tag == "seal" else None
    except (ValueError, TypeError):
        raise LedgerError("A snapshot in the history is damaged.") from None


class Resealing:
    """Takes a ledger's rows in order, and returns each as it is for another owner."""

    def __init__(self, old_owner: str, new_owner: str) -> None:
        self._old_owner, self._new_owner = old_owner, new_owner
        self._old_head, self._new_head = old_owner, new_owner
        self._batch: list[str] = []

    def __call__(self, row: str) -> str:
        if (seal := read_seal(row)) is None:
            self._batch.append(row)
            return row
        batch, self._batch = self._batch, []
        # A snapshot that did not match its rows must not come to.
        is_sound = row == seal_row(self._old_head, batch, seal.cause, seal.at, self._old_owner)
        previous = self._new_head if is_sound else seal.hash
        row = seal_row(previous, batch, seal.cause, seal.at, self._new_owner)
        self._old_head, self._new_head = seal.hash, _split(row)[1]
        return row


def read_entries(rows: Sequence[str], start: int = 0) -> Iterator[LedgerEntry]:
    for sequence, row in enumerate(rows, start):
        tag, _, body = _split(row)
        if tag == "seal":
            continue
        try:
            message = Message.model_validate_json(body)
        except ValidationError:
            raise LedgerError(f"Row {sequence} of the history is damaged.") from None
        yield LedgerEntry(sequence, message, tag.startswith("-"), tag.endswith("copy"))


def _row(tag: str, proof: str, body: object) -> str:
    is_note = isinstance(body, dict) and body.get("origin") == CONTEXT
    return f"{NOTE_VERSION if is_note else VERSION} {tag} {proof} {_json(body)}"


def _json(value: object) -> str:
    # Half of a surrogate pair, as in a cut emoji, must not make a turn impossible to save.
    return _ENCODER.encode(value).encode(errors="replace").decode()


def _split(row: str) -> list[str]:
    version, *parts = row.split(" ", 3)
    is_known = version in (VERSION, NOTE_VERSION)
    if is_known and len(parts) == 3:
        return parts
    if not is_known and version.isdecimal():
        raise LedgerError(f"This history is in format {version}. Upgrade Pulsegate to read it.")
    raise LedgerError("A row of the history is damaged.")


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()
