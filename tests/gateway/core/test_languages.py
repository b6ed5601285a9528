"""The bot's own words: by the profile, else the platform's hint, else the tenant."""

import ast
import re
from pathlib import Path
from string import Template

import pytest

from agent.answers import CUT_OFF
from gateway.config.sentences import (
    ENGLISH,
    LANGUAGES,
    built_in,
    check_replacements,
    spoken,
    translations,
)
from gateway.core.people.library_words import SLOT, phrases, translated
from tests.fakes.model import Reply
from tests.fakes.platform import Upload
from tests.gateway.features.schedules.scheduling import MONDAY, pass_to, use
from tests.site import ADA, MEMBER, STRANGER
from tests.waiting import until

ROOT = Path(__file__).parents[3]
OTHERS = LANGUAGES.keys() - {ENGLISH}


def fixed_parts(text):
    """Its placeholders, and the commands that it tells people to send."""
    return {*Template(text).get_identifiers(), *re.findall(r"\{prefix}\w+", text)}


def library_code():
    files = [*ROOT.glob("agent/**/*.py"), *ROOT.glob("channels/**/*.py")]
    files = [file for file in files if file.parent.name != "models"]
    return [node for file in files for node in ast.walk(ast.parse(file.read_text()))]


def test_every_sentence_is_in_every_language():
    """Add the missing ones to `translations.toml`, beside their `sentences.toml`."""
    assert sorted(built_in().keys() ^ translations().keys()) == []
    for name, texts in translations().items():
        assert texts.keys() == OTHERS, name
        assert all(fixed_parts(text) == fixed_parts(built_in()[name]) for text in texts.values()), (
            name
        )


def test_a_button_fits_whatsapp_in_every_language():
    labels = [built_in(code)[n] for code in LANGUAGES for n in built_in() if n.endswith("_button")]
    assert labels
    assert [label for label in labels if len(label) > 20] == []


def test_the_libraries_words_and_their_translations_keep_in_step():
    nodes = library_code()
    texts = [n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)]
    own = (ROOT / "gateway/features/files/inbound.py").read_text()
    written = "\n".join([*texts, own]).lower()
    for phrase, each in phrases().items():
        assert each.keys() == OTHERS, phrase
        assert all(part.strip() in written for part in phrase.lower().split(SLOT)), phrase
        assert all((SLOT in text) == (SLOT in phrase) for text in each.values()), phrase
    refusals = [
        node.args[0].value
        for node in nodes
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("Unreadable", "Refusal")
        if isinstance(node.args[0], ast.Constant)
    ]
    assert len(refusals) > 5
    assert [reason for reason in refusals if translated(reason, "de") == reason] == []


@pytest.mark.parametrize(
    ("written", "code"),
    [
        *[("pt-BR", "pt"), ("ES", "es"), ("Español", "es"), ("Brazilian Portuguese", "pt")],
        *[("français", "fr"), ("de_AT", "de"), ("it", ""), ("Italiano", ""), ("日本語", "")],
    ],
)
def test_a_language_is_known_by_its_tag_or_its_name(written, code):
    assert spoken(written) == code


async def test_the_profile_comes_before_the_hint_and_that_before_the_tenant(site, telegram):
    site.tenant["language"] = "French"
    await site.start()

    telegram.languages[telegram.user(ADA)] = "ja"
    assert await site.ask(ADA, "/new") == "Nouvelle conversation commencée."
    telegram.languages[telegram.user(ADA)] = "pt-br"
    assert "/new: Começar uma nova conversa" in await site.ask(ADA, "/help")
    assert "Sprache: Deutsch" in await site.ask(ADA, "/profile language German")
    assert "(Inhaber)" in await site.ask(ADA, "/status")

    room = {"room": telegram.room(1)}
    assert await site.ask(ADA, "/stop", **room) == "Gestoppt."
    await site.ask(MEMBER, "/profile language es", **room)
    assert await site.ask(ADA, "/stop", **room) == "Detenido."
    await site.ask(ADA, "/forget")
    assert (await site.ask(ADA, "/forget yes")).startswith("Gelöscht.")
    await until(lambda: telegram.menus.get("de"))
    assert telegram.menu["help"] == "Afficher les commandes"
    assert telegram.menus["de"]["help"] == "Die Befehle anzeigen"


async def test_slack_gives_its_hint_with_the_name(slack, bare_site, monkeypatch):
    monkeypatch.setattr("channels.names.PATIENCE", 60)
    bare_site.add_channel(slack)
    slack.languages[slack.user(ADA)] = "es-LA"
    await bare_site.start()

    assert "!new: Empezar una conversación nueva" in await bare_site.ask(ADA, "!help")


async def test_a_stranger_and_each_side_of_a_request_get_their_own(site, telegram, model):
    site.tenant |= {"tools": {"ask": ["write"]}, "handover": True}
    telegram.languages = {telegram.user(STRANGER): "fr", telegram.user(MEMBER): "es"}
    await site.start()
    await site.ask(ADA, "/profile language de")

    greeting = await site.ask(STRANGER, "Bonjour")
    assert greeting.startswith("Ce bot est privé.")
    await site.ask(ADA, f"/pair {re.search('[A-Z2-9]{8}', greeting)[0]}")
    model.will_call("write", path="a", content="b")
    assert (await site.ask(MEMBER, "Escribe")).startswith("Se necesita aprobación")
    assert (await site.ask(MEMBER, "/human")).startswith("He pedido que te atienda")
    await site.drain()

    assert telegram.replies(telegram.user(STRANGER))[-1].startswith("Vous avez maintenant accès.")
    *_, paired, approval, handover = (s for s in telegram.sent if s.chat == telegram.user(ADA))
    assert paired.text.endswith("hat jetzt Zugang als Gast.")
    assert list(approval.buttons) == ["Freigeben", "Ablehnen"]
    assert list(handover.buttons) == ["Übernehmen"]


async def test_dates_and_lengths_follow_and_the_hint_lasts_for_what_comes_unasked(
    site, telegram, clock
):
    clock.move_to(MONDAY)
    telegram.languages[telegram.user(ADA)] = "es"
    await site.start()

    weekly = await use(site, "schedule", text="Regar", at="2027-03-03 09:00", every="2d")
    cron = await use(site, "schedule", text="Reunión", cron="0 9 * * 4-5")
    await pass_to(site, clock, "2027-03-03 12:00:00+00:00")

    assert "Cada 2 días. Próxima vez: mié 2027-03-03 09:00 UTC." in weekly
    assert "A las 09:00, de jueves a viernes." in cron
    assert telegram.replies(telegram.user(ADA))[-1].startswith("Se me pasó “Regar”")


async def test_apologies_limits_and_what_the_libraries_say(site, telegram, model):
    site.tenant["budget"] = {"people": {"ada": {"daily_tokens": 1}}}
    telegram.languages = dict.fromkeys([telegram.user(ADA), telegram.user(MEMBER)], "de")
    await site.start()

    model.will_fail(401)
    assert (await site.ask(MEMBER, "Hallo")).startswith("Entschuldigung, der KI-Dienst hat")
    model.will(Reply("Eins", finish="length"), Reply(" zwei", finish="length"))
    assert (await site.ask(MEMBER, "Zähle")).endswith(translated(CUT_OFF, "de"))
    unread = await site.ask(MEMBER, "", file=Upload("a.pdf", "application/pdf", b"%PDF-1.4 no"))
    assert unread.startswith("Ich konnte a.pdf nicht lesen: sie ist beschädigt")
    await site.ask(ADA, "Hallo")
    await site.drain()
    await telegram.say(telegram.user(ADA), "Noch einmal")
    await until(lambda: "Sie haben Ihr heutiges" in "".join(telegram.replies(telegram.user(ADA))))
    await until(lambda: "Kontingent für ada" in "".join(telegram.replies(telegram.user(ADA))))


def test_numbers_and_names_stay_in_a_translated_reason():
    caveat = "Not read: page 3 to 5, the hidden sheet Costs, an embedded Visio object."
    assert translated(caveat, "fr") == (
        "Non lu: page 3 à 5, la feuille masquée Costs, un objet Visio incorporé."
    )
    assert translated("it is larger than 2.5 MB", "es") == "ocupa más de 2.5 MB"


async def test_a_tenants_own_sentence_can_follow_the_readers_language(site, telegram):
    site.tenant["sentences"] = {"new_done": {"en": "A clean slate.", "es": "De cero."}}
    await site.start()

    for hint, words in {"en": "A clean slate.", "es": "De cero.", "de": None}.items():
        telegram.languages[telegram.user(ADA)] = hint
        assert await site.ask(ADA, "/new") == (words or built_in("de")["new_done"])
    with pytest.raises(ValueError, match='has "it", not one of en, es'):
        check_replacements({"new_done": {"it": "Ricominciamo."}})


async def test_a_tenants_own_sentence_holds_in_every_language(site, telegram):
    site.tenant["sentences"] = {"new_done": "Ricominciamo."}
    telegram.languages[telegram.user(ADA)] = "de"
    await site.start()

    assert await site.ask(ADA, "/new") == "Ricominciamo."
