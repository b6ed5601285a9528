from tests.channels.conformance.kit import by_webhook
from tests.channels.events import encode, samples
from tests.properties import NUMBERS, damaged, drawn, json_values, places, replaced, texts


@by_webhook
async def test_any_signed_event_is_refused_ignored_or_fit_to_store(platform, host, ada):
    wholes = samples(platform, ada)
    worst = (..., None, "\ud83d\0", "nan", NUMBERS[6], [[]])
    payloads = [replaced(w, path, new) for w in wholes for path in places(w) for new in worst]
    payloads += drawn(damaged(wholes), 100)

    for payload in payloads:
        assert await platform.post(encode(platform, payload)) in (200, 400, 401), payload
    for value in drawn(json_values | texts, 30):
        assert await platform.post(encode(platform, {"payload": value})) in (400, 401), value

    assert host.messages
    for event in host.events:
        assert type(event).model_validate_json(event.model_dump_json()) == event
    platform.violations.clear()  # A damaged id was looked up.
