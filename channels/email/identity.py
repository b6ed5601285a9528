"""Whether a person wrote a mail, to us, and who. A `From` line alone proves nothing."""

import re
from fnmatch import fnmatchcase
from typing import NamedTuple, Self

from channels.email.headers import Headers, bare, mailbox, unquoted
from channels.email.settings import Settings

MICROSOFT = "mx.microsoft.com"
"""It often leaves its name out, and begins with a result."""
MOST_SIGNATURES = 20

_ONCE = (
    *("from", "to", "cc", "subject", "date", "message-id"),
    *("content-type", "content-transfer-encoding"),
)
"""A signature covers the lowest of each, and a reader is shown the highest."""
_OF_MACHINES = (
    *("list-id", "list-post", "list-unsubscribe", "mailing-list"),
    *("x-autoreply", "x-autorespond", "x-failed-recipients"),
)
_MACHINE = re.compile(r"(mailer-daemon|no-?reply|do-?not-?reply)[@+.-]")
_PAIR = re.compile(r"(?<!\S)([\w./-]++) ?= ?(\S+)")


class Unanswerable(Exception):
    """The text says why, for the operator."""


class Verdict(NamedTuple):
    """One Authentication-Results header (RFC 8601)."""

    server: str
    results: list[dict[str, str]]
    """Each is like {"dkim": "pass", "header.d": "example.com"}."""

    @classmethod
    def parse(cls, value: str) -> Self:
        clauses = " ".join(unquoted(value).split()).split(";")
        server = MICROSOFT if "=" in clauses[0] else clauses[0].partition(" ")[0].lower()
        return cls(server, [_result(clause) for clause in clauses])

    def of(self, method: str) -> list[dict[str, str]]:
        return [result for result in self.results if next(iter(result), "") == method]


class Signature(NamedTuple):
    """One DKIM-Signature header (RFC 6376). Only the server knows whether it is true."""

    tags: dict[str, str]

    @classmethod
    def parse(cls, value: str) -> Self:
        pairs = (tag.partition("=") for tag in value.replace(" ", "").split(";"))
        return cls({name: content for name, _, content in pairs})

    def tag(self, name: str) -> str:
        return self.tags.get(name, "").lower()

    def may_be(self, result: dict[str, str]) -> bool:
        """Whether the result could be about this signature. Servers tell more or less of it."""
        domain = _domain(result.get("header.d") or result.get("header.i", ""))
        return (
            domain in (self.tag("d"), _domain(self.tag("i")) or self.tag("d"))
            and result.get("header.s", self.tag("s")) == self.tag("s")
            and _letters(self.tag("b")).startswith(_letters(result.get("header.b", "")))
        )

    def speaks_for(self, domain: str) -> bool:
        return f".{domain}".endswith(f".{self.tag('d')}")

    def covers(self, names: set[str]) -> bool:
        """With a length, it would leave anyone free to add to the text."""
        return "l" not in self.tags and not names.isdisjoint(self.tag("h").split(":"))


def sender_of(headers: Headers, settings: Settings) -> str:
    """The address that is proven to have written to ours, or else raise `Unanswerable`."""
    if not headers.is_sound:
        raise Unanswerable("its headers are malformed")
    if twice := [name for name in _ONCE if len(headers.all(name)) > 1]:
        raise Unanswerable(f"it has more than one {twice[0].title()}")
    if not (sender := mailbox(headers["from"])):
        raise Unanswerable("its From is not one plain address")
    if sender == settings.address or _MACHINE.match(sender) or _is_automatic(headers):
        raise Unanswerable("it is a bounce, a list's mail or an automatic one")
    naming_us = {name for name in ("to", "cc") if settings.address in headers.recipients(name)}
    if not naming_us:
        raise Unanswerable(f"{settings.address} is not in its To or Cc")
    proofs = _proofs(headers, settings.auth_server.lower(), _domain(sender))
    if not proofs:
        raise Unanswerable("it has no DKIM signature that passed and speaks for its From")
    if not any(all(each.covers(naming_us) for each in proof) for proof in proofs):
        raise Unanswerable("its DKIM signature leaves out our address, or part of the text")
    return sender


def has_signed_subject(headers: Headers) -> bool:
    """If not, whoever else was sent the mail could hand it to us with a subject of their own."""
    return all(Signature.parse(each).covers({"subject"}) for each in headers.all("dkim-signature"))


def _is_automatic(headers: Headers) -> bool:
    """By RFC 3834, and the customs from before it."""
    submitted = (bare(each).partition(";")[0].strip() for each in headers.all("auto-submitted"))
    return (
        any(each.lower() != "no" for each in submitted)
        or any(map(headers.all, _OF_MACHINES))
        or headers["return-path"].replace(" ", "").lower() in ("<>", "<mailer-daemon>")
        or headers["precedence"].lower() in ("bulk", "list", "junk", "auto_reply")
        or headers["x-auto-response-suppress"].lower() == "all"
        or headers["content-type"].lower().startswith("multipart/report")
    )


def _proofs(headers: Headers, server: str, domain: str) -> list[list[Signature]]:
    """For each pass that speaks for the domain, the signatures that it may rest on.

    Anyone can add a signature that resembles the true one, so what a pass shows is only what
    holds for all of them.
    """
    top, *lower = _verdicts(headers, server)
    signatures = [Signature.parse(each) for each in headers.all("dkim-signature")]
    if len(signatures) > MOST_SIGNATURES:
        raise Unanswerable("it has too many DKIM signatures")
    passes = (result for result in top.of("dkim")[:MOST_SIGNATURES] if result["dkim"] == "pass")
    passed = [alike for result in passes if (alike := [s for s in signatures if s.may_be(result)])]
    aligned = [alike for alike in passed if all(each.speaks_for(domain) for each in alike)]
    has_dmarc = any(
        result["dmarc"] == "pass" and _domain(result.get("header.from", "")) == domain
        for result in top.of("dmarc")
    )
    # OpenDMARC's header has DMARC alone. Any other tells of a DKIM pass if there is one.
    is_dmarc_alone = not (top.of("dkim") or top.of("spf"))
    is_signed = passed or (is_dmarc_alone and signatures and not _denies_dkim(lower))
    # DMARC does not say which signature it went by, if by any.
    return [*aligned, signatures] if has_dmarc and is_signed else aligned


def _denies_dkim(lower: list[Verdict]) -> bool:
    """A lower header may be the sender's own work, so it can only count against a mail."""
    results = next(filter(None, (each.of("dkim") for each in lower)), [])
    return bool(results) and all(result["dkim"] != "pass" for result in results)


def _verdicts(headers: Headers, server: str) -> list[Verdict]:
    """The top one, which is our server's, and the others that bear its name."""
    found = [Verdict.parse(each) for each in headers.all("authentication-results")]
    if not found:
        raise Unanswerable("it has no Authentication-Results, so the server does not check DKIM")
    top = found[0]
    if not fnmatchcase(top.server, server):
        raise Unanswerable(
            f"its top Authentication-Results is by {top.server:.80}, not by `auth_server`"
        )
    if not any(map(top.of, ("dkim", "dmarc", "spf"))):
        raise Unanswerable("its top Authentication-Results says nothing of DKIM or DMARC")
    return [each for each in found if each.server == top.server]


def _result(clause: str) -> dict[str, str]:
    result: dict[str, str] = {}
    for name, value in _PAIR.findall(clause.lower()):
        result.setdefault(name.partition("/")[0], value)
    return result


def _domain(address: str) -> str:
    return address.rpartition("@")[2]


def _letters(signature: str) -> str:
    """A verifier skips whatever else is put in among them."""
    return re.sub(r"[^a-z0-9]", "", signature)
