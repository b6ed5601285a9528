"""Verdicts are in the shape that each provider's server writes."""

import pytest

from channels.email.headers import Headers
from channels.email.identity import Unanswerable, sender_of
from channels.registry import settings_for
from tests.fakes.email import BOT, SERVER, FakeEmail

ADA = "ada@example.com"
PASS = f"{SERVER}; dkim=pass header.d=example.com"
DMARC = "dmarc=pass header.from=example.com"
GMAIL = """mx.google.com;
       dkim=pass header.i=@example.com header.s=s1 header.b="Ab/+Cd12";
       spf=pass (google.com: domain of ada@example.com designates 192.0.2.1 as permitted sender)
       smtp.mailfrom=ada@example.com;
       dmarc=pass (p=NONE sp=QUARANTINE dis=NONE) header.from=example.com"""
MICROSOFT = """spf=pass (sender IP is 192.0.2.1)
 smtp.mailfrom=example.com; dkim=pass (signature was verified)
 header.d=example.com;dmarc=pass action=none
 header.from=example.com;compauth=pass reason=100"""
FASTMAIL = [
    f"phl-mx-03.messagingengine.com;\n    {results}"
    for results in (
        "x-csa=none;\n    x-ptr=pass smtp.helo=mail.example.com policy.ptr=mail.example.com",
        "bimi=skipped (DMARC Policy is not at enforcement)",
        "arc=none (no signatures found)",
        "dkim=pass (2048-bit rsa key sha256) header.d=example.com\n      header.i=@example.com"
        " header.b=Ab/+Cd12 header.a=rsa-sha256 header.s=s1;\n    dmarc=none"
        " (p=none,d=none,d.eval=none) header.from=example.com;\n    spf=pass",
    )
]
RSPAMD = f"""{SERVER};
\tdkim=pass header.d=example.com header.s=s1 header.b="Ab/+Cd12";
\tdmarc=pass (policy=none) header.from=example.com;
\tspf=pass ({SERVER}: domain of ada@example.com designates 192.0.2.1 as permitted sender)"""
OPENDKIM = f"""{SERVER};
\tdkim=pass (2048-bit key; unprotected) header.d=example.com header.i=@example.com
\theader.a=rsa-sha256 header.s=s1 header.b=Ab/+Cd12;
\tdkim-atps=neutral"""


def signature(d="example.com", h="From : To : Cc : Subject", b="Ab/+\n Cd12Ef==", more=""):
    return f"v=1; a=rsa-sha256; d={d}; s=s1;{more}\n h={h}; bh=AA==; b={b}"


def judge(verdicts=(PASS,), signatures=None, lines=None, server=SERVER, extra=""):
    """The sender, or why there is none."""
    raw = "\n".join(
        [
            *(f"Authentication-Results: {each}" for each in verdicts),
            *(f"DKIM-Signature: {each}" for each in signatures or [signature()] if each),
            *filter(None, [extra]),
            lines or f"From: Ada <{ADA}>\nTo: {BOT}",
            "\nHello",
        ]
    )
    settings = settings_for("email")(**FakeEmail().settings | {"auth_server": server})
    try:
        return sender_of(Headers(raw.replace("\n", "\r\n").encode()), settings)
    except Unanswerable as reason:
        return str(reason)


@pytest.mark.parametrize(
    ("server", "verdicts"),
    [
        ("mx.google.com", [GMAIL]),
        ("mx.microsoft.com", [MICROSOFT]),
        ("mx.microsoft.com", [f"mx.microsoft.com 1; {MICROSOFT}"]),
        ("*.bot.test", [RSPAMD]),
        (SERVER, [RSPAMD]),
        (SERVER, [OPENDKIM]),
        (SERVER, [f"{SERVER}; {DMARC}", f"{SERVER}; spf=pass", OPENDKIM]),
    ],
)
def test_each_providers_pass_proves_the_sender_and_only_there(server, verdicts):
    assert judge(verdicts, server=server) == ADA
    assert "not by `auth_server`" in judge(verdicts, server="mx.elsewhere.test")
    failed = [each.replace("dkim=pass", "dkim=fail") for each in verdicts]
    assert "no DKIM signature that passed" in judge(failed, server=server)


@pytest.mark.parametrize(
    "verdicts",
    [
        [f"{SERVER}; dkim=none", PASS],
        [f"{SERVER}; spf=pass; {DMARC}", PASS],
        [f"{SERVER}; dkim=fail; {DMARC}", PASS],
        [f"{SERVER}; {DMARC}", f"{SERVER}; dkim=fail", PASS],
        [f"{SERVER}; dkim=fail (; dkim=pass header.d=example.com )"],
        [f"{SERVER}; dkim=fail (a (b) ; dkim=pass header.d=example.com )"],
        [f'{SERVER}; spf=none smtp.mailfrom="; dkim=pass header.d=example.com "@evil.test'],
        [f"{SERVER}; spf=none dkim=pass header.d=example.com"],
        [f"{SERVER}; spf=none; x-arc-dkim=pass header.d=example.com"],
        [f"{SERVER}; spf=pass smtp.mailfrom=example.com", PASS],
        [f"{SERVER}; dkim=pass"],
    ],
)
def test_a_pass_that_the_sender_could_have_written_is_none(verdicts):
    assert "no DKIM signature that passed" in judge(verdicts)


@pytest.mark.parametrize(
    ("server", "verdicts"),
    [(SERVER, [f"{SERVER}; none", PASS]), ("*.messagingengine.com", FASTMAIL)],
)
def test_a_pass_under_a_header_that_judges_nothing_is_not_read(server, verdicts):
    """Fastmail's own pass looks the same as one that a sender puts under a run that has none."""
    assert "top Authentication-Results says nothing" in judge(verdicts, server=server)


def test_a_pass_of_dmarc_alone_needs_every_signature_to_cover_our_address():
    top, true_one = f"{SERVER}; {DMARC}", signature(h="From:Subject")
    forged_verdict, forged = f"{PASS} header.b=forged", signature(b="forged")

    assert judge([top]) == ADA
    assert "no DKIM signature" in judge([top], [None])
    assert "leaves out our address" in judge([top, forged_verdict], [forged, true_one])


def test_a_mail_with_no_verdict_is_nobodys():
    assert "no Authentication-Results" in judge([], extra=f"ARC-Authentication-Results: {PASS}")


@pytest.mark.parametrize("domain", ["evil.test", "ample.com", "example.com.evil.test"])
def test_another_domains_signature_proves_nothing(domain):
    verdict = f"{SERVER}; dkim=pass header.d={domain}; dmarc=pass header.from={domain}"

    assert "speaks for its From" in judge([verdict], [signature(d=domain)])


def test_a_domain_signs_for_its_subdomains():
    assert judge(lines=f"From: ada@eu.example.com\nTo: {BOT}") == "ada@eu.example.com"


def test_with_dmarc_a_providers_own_signature_will_do():
    verdict = f"{SERVER}; dkim=pass header.d=provider.test; spf=pass; {DMARC}"

    assert judge([verdict], [signature(d="provider.test")]) == ADA


@pytest.mark.parametrize(
    ("verdict", "added"),
    [
        (f"{PASS}; {DMARC}", None),
        (f"{PASS}; {DMARC}; dkim=pass header.d=evil.test", signature(d="evil.test")),
        (f"{SERVER}; dkim=pass header.d=evil.test; {DMARC}", signature(d="evil.test")),
        (f"{PASS}; {DMARC}", signature(b="forged")),
        (f"{PASS} header.b=Ab/+Cd12; {DMARC}", signature(b="Ab/+Cd12forged")),
        (f"{PASS} header.b=Ab/+Cd12; dkim=fail header.d=example.com", signature(b="forged")),
    ],
)
def test_the_signature_that_passed_must_be_the_one_that_signs_our_address(verdict, added):
    true_one = signature(h="From:Date:Subject:Message-ID")

    assert "leaves out our address" in judge([verdict], [added, true_one])


def test_a_second_signature_that_is_told_apart_does_no_harm():
    assert judge([OPENDKIM], [signature(h="from", b="other"), signature()]) == ADA


def test_a_signature_of_only_the_texts_start_does_not_count():
    assert "part of the text" in judge(signatures=[signature(more=" l=5;")])


def test_an_unsigned_cc_does_not_make_it_ours():
    lines = f"Cc: {BOT}\nFrom: {ADA}\nTo: eve@evil.test"

    assert judge(lines=lines) == ADA
    assert "leaves out our address" in judge(lines=lines, signatures=[signature(h="from:to")])


@pytest.mark.parametrize(
    "to",
    [
        "eve@evil.test",
        f'"{BOT}" <eve@evil.test>',
        f'"a, {BOT}, b" <eve@evil.test>',
        f"eve@evil.test (, {BOT},)",
        f"not{BOT}",
        f"{BOT}.evil.test",
        "undisclosed-recipients:;",
    ],
)
def test_mail_that_was_sent_elsewhere_cannot_be_replayed(to):
    assert "is not in its To or Cc" in judge(lines=f"From: {ADA}\nTo: {to}\nBcc: {BOT}")


@pytest.mark.parametrize(
    "to", ['"Bot, The" <BOT@Bot.Test>', f"a@b.test,\n\t{BOT} <{BOT}>", f"Team: {BOT};"]
)
def test_our_address_is_found_among_others(to):
    assert judge(lines=f"From: {ADA}\nTo: {to}") == ADA


@pytest.mark.parametrize(
    ("written", "sender"),
    [
        ('"Lovelace, Ada" <Ada@Example.COM>', ADA),
        ("ada@example.com (Ada)", ADA),
        ('"boss@example.com" <ada@example.com>', ADA),
        ("=?utf-8?B?Ym9zc0BleGFtcGxlLmNvbQ==?= <ada@example.com>", ADA),
        ("ada@example.com, eve@evil.test", None),
        ("ada@example.com <eve@evil.test>", None),
        ("<eve@evil.test> <ada@example.com>", None),
        ("<@evil.test:ada@example.com>", None),
        ('"ada"@example.com', None),
        ("\u212aim@example.com", None),
        ("Ada <ada@example.com> (", None),
    ],
)
def test_from_is_one_plain_address(written, sender):
    found = judge(lines=f"From: {written}\nTo: {BOT}")

    assert found == (sender or "its From is not one plain address")


@pytest.mark.parametrize(
    ("extra", "reason"),
    [
        ("FROM: boss@example.com", "more than one From"),
        (f"To: {BOT}", "more than one To"),
        ("Subject: /approve\nSubject: Hello", "more than one Subject"),
        ("From : boss@example.com", "malformed"),
        (f"X-Note: a\rCc: {BOT}", "malformed"),
        (f"From: boss@example.com\nTo: {BOT}\nno header", "malformed"),
    ],
)
def test_headers_that_programs_read_differently_prove_nothing(extra, reason):
    assert reason in judge(extra=extra)


@pytest.mark.parametrize(
    "extra",
    [
        "Auto-Submitted: auto-replied (vacation)",
        "Auto-Submitted: no\nAuto-Submitted: auto-generated",
        "Return-Path: <>",
        "Precedence: Bulk",
        "List-Id: <team.example.com>",
        "List-Unsubscribe: <mailto:leave@example.com>",
        "X-Autoreply: yes",
        "X-Auto-Response-Suppress: All",
        "Content-Type: multipart/report; report-type=disposition-notification",
    ],
)
def test_machines_are_not_answered(extra):
    assert "automatic" in judge(extra=extra)


@pytest.mark.parametrize("sender", ["MAILER-DAEMON@example.com", "no-reply@example.com", BOT])
def test_neither_are_their_addresses(sender):
    assert "automatic" in judge(lines=f"From: {sender}\nTo: {BOT}")


def test_a_person_may_say_that_they_are_one():
    assert judge(extra="Auto-Submitted: no (typed)") == ADA
