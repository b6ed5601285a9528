import io
import re

import pytest
import soundfile
from aiohttp import ClientSession

from agent.models import ModelSettings
from agent.models.illustrators import Illustrator
from agent.models.speakers import Speaker
from tests.fakes.hosted import png
from tests.fakes.platform import Upload
from tests.gateway.core.budget.spending import BUDGET_SPENT, OPERATOR, name_an_operator, spent_on
from tests.gateway.features.tools.obedient import do, heard, offered, workspace
from tests.site import ADA

SPEAK, DRAW = do("speak", text="High tide is at noon."), do("draw", prompt="A lighthouse")
CODECS = {"audio/ogg": "OPUS", "audio/mpeg": "MPEG_LAYER_III"}


def equip(site, hosted):
    site.tables["models"]["voice"] = hosted.settings("openai/gpt-realtime-2.1-mini")
    site.tables["models"]["brush"] = hosted.settings("openai/gpt-image-2.6-flare")
    site.tenant |= {"speaker": "voice", "illustrator": "brush"}


def files(platform):
    return [sent.file for sent in platform.sent if sent.file]


@pytest.mark.parametrize("mime", CODECS)
@pytest.mark.parametrize(
    "name", ["openai/tts-1", "openai/gpt-realtime-2.1-mini", "gemini/gemini-3.8-flash-tts"]
)
async def test_each_api_gives_the_whole_sound_in_either_format_and_a_price(hosted, name, mime):
    speaker = Speaker(ModelSettings(**hosted.settings(name)))

    sound, usage = await speaker.speak("High tide is at noon.", mime)
    await speaker.close()

    info = soundfile.info(io.BytesIO(sound))
    assert (info.subtype, info.duration) == (CODECS[mime], pytest.approx(1, abs=0.1))
    assert "High tide is at noon." in str(hosted.asked)
    assert 0 < usage.cost_usd < 0.03


async def test_gemini_draws(hosted):
    illustrator = Illustrator(ModelSettings(**hosted.settings("gemini/gemini-3.1-flash-image")))

    picture, usage = await illustrator.draw("A lighthouse")
    await illustrator.close()

    assert (picture.data, usage.cost_usd > 0) == (png(), True)


async def test_each_platform_gets_a_voice_note_in_its_own_format(platform, bare_site, hosted):
    if platform.name == "teams":
        pytest.skip("its bots cannot send voice notes")
    bare_site.add_channel(platform)
    equip(bare_site, hosted)
    await bare_site.start()

    await bare_site.ask(ADA, SPEAK)
    cost = (await spent_on(bare_site, "speech")).usd

    if platform.name == "zoom":  # Its bots can only link to a file.
        link = re.search(r"http://\S+/voice\.mp3", str([each.raw for each in platform.sent]))[0]
        async with ClientSession() as http, http.get(link) as response:
            sound = await response.read()
    else:
        (sound,) = (each.content for each in files(platform))
    is_opus = platform.name in ("telegram", "whatsapp")
    codec = CODECS["audio/ogg" if is_opus else "audio/mpeg"]
    assert soundfile.info(io.BytesIO(sound)).subtype == codec
    assert cost == pytest.approx(100 * 0.6e-6 + 1000 * 20e-6)


async def test_a_voice_note_is_answered_with_one_or_with_a_file_where_they_are_refused(
    site, telegram, model, hosted
):
    equip(site, hosted)
    site.tables["models"]["ears"] = model.settings("openai/whisper-1")
    site.tenant["transcriber"], model.transcript = "ears", SPEAK
    await site.start()

    for refusals in ({}, {"sendVoice": (400, "Bad Request: VOICE_MESSAGES_FORBIDDEN")}):
        telegram.refuse |= refusals
        await site.ask(ADA, "", file=Upload("voice.ogg", "audio/ogg", b"OggS voice"))
        await site.drain()

    assert "Answer a [Voice note] with speak" in str(model.requests[0])
    sends = [method for method, _ in telegram.calls if method in ("sendVoice", "sendDocument")]
    assert (sends, len(files(telegram))) == (["sendVoice", "sendVoice", "sendDocument"], 2)


async def test_a_picture_is_sent_kept_and_metered(site, telegram, model, hosted):
    await site.start()
    await site.ask(ADA, "Hello")
    assert not offered(model.requests[0]) & {"speak", "draw"}
    equip(site, hosted)
    await site.reload()

    await site.ask(ADA, DRAW)
    cost = (await spent_on(site, "drawing")).usd

    (sent,) = files(telegram)
    assert sent.content == (workspace(site) / sent.name).read_bytes() == png()
    assert cost == pytest.approx(100 * 5e-6 + 1000 * 30e-6)


@pytest.mark.parametrize(("order", "purpose", "usd"), [(SPEAK, "speech", 21), (DRAW, "drawing", 2)])
async def test_each_uses_up_a_budget_at_its_price(site, telegram, hosted, order, purpose, usd):
    equip(site, hosted)
    models = site.tables["models"]
    models["default"]["prices"] = {"input": 0, "output": 0}
    models["voice"]["prices"], models["brush"]["prices"] = {"characters": 1e6}, {"image": 2}
    site.tenant["budget"] = {"daily_usd": 1}
    await site.start()

    await site.ask(ADA, order)
    await heard(telegram, telegram.user(ADA), BUDGET_SPENT)
    assert (await spent_on(site, purpose)).usd == usd


async def test_a_failure_guides_the_model_and_the_operator(site, telegram, hosted):
    equip(site, hosted)
    name_an_operator(site)
    hosted.status = 401
    await site.start()

    assert "Answer in writing" in await site.ask(ADA, SPEAK)
    assert "could not draw" in await site.ask(ADA, DRAW)
    assert "1 to 4,096 characters" in await site.ask(ADA, do("speak", text=" "))
    await heard(telegram, telegram.user(OPERATOR), "tenants.acme.speaker")
    await heard(telegram, telegram.user(OPERATOR), "tenants.acme.illustrator")
