"""Any file gives a config or says what is wrong, and so does any value in it."""

import math
import tomllib
from contextlib import suppress
from datetime import UTC, date, datetime, time
from zoneinfo import ZoneInfo

import pytest
import tomli_w
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gateway.config.cron import parse_cron
from gateway.config.load import BadConfig, build, load_config
from gateway.config.schema import GatewaySettings
from gateway.config.sentences import built_in
from gateway.config.tenant import Tenant
from gateway.config.timing import Timing, instant, parse_moment
from gateway.config.values import parse_duration
from gateway.config.zones import parse_zone
from tests.properties import NUMBERS, damaged, nested, phrases, places, quick, replaced

SECRET = "s3cret-0123456789-abcdef"
WHOLE = tomllib.loads(f"""
[gateway]
listen = "127.0.0.1:8080"
admin_token = "{SECRET}-admin"
data_dir = "data"
public_url = "https://bots.example.com"
redis_url = "redis://:{SECRET}@127.0.0.1"
operator = {{ tenant = "acme", to = "ada" }}
lease = "10s"

[models.default]
model = "openai/some-model"
api_key = "{SECRET}"
api_base = "http://127.0.0.1:1"
prices = {{ input = 1, output = 2 }}
fallbacks = []

[tenant_defaults]
timezone = "Europe/Lisbon"

[tenants.acme]
budget = {{ daily_usd = 5, daily_tokens = 2_000_000 }}
knowledge = {{ path = "faq", guests = true }}
tools = {{ ask = ["write"], fetch_hosts = ["*"] }}
skills = {{ path = "skills" }}
sentences = {{ new_done = "Done" }}
api_tokens = {{ ada = "{SECRET}-api" }}
grants.github = {{ hosts = ["example.com"], env = {{ TOKEN = "{SECRET}" }}, mounts = ["/usr"] }}
people.ada = {{ role = "owner", ids = ["telegram:1000", "whatsapp:+15550100"] }}
heartbeat = {{ every = "30m", prompt = "Look", active_hours = "09:00-17:00", target = "last" }}
schedules.daily = {{ cron = "0 9 * * *", prompt = "Sum up" }}
schedules.once = {{ at = "2100-01-01 09:00", prompt = "Sum up" }}
triggers.ci = {{ secret = "{SECRET}", notice = "{{status}}", to = ["ada"] }}

[tenants.acme.channels]
telegram = {{ token = "1:{SECRET}", allow = ["1001"], timeout = 20 }}
slack = {{ bot_token = "{SECRET}", app_token = "{SECRET}", rooms = ["C01"] }}
whatsapp = {{ account_sid = "AC1", auth_token = "{SECRET}", number = "+15550199" }}
zoom = {{ client_id = "a", client_secret = "{SECRET}", secret_token = "{SECRET}", bot_jid = "b" }}
""")
KEYS = [*Tenant.model_fields, *GatewaySettings.model_fields, "file"]
WORST = [
    ...,
    "",
    "\0",
    "~no-such-user/x",
    "http://[",
    "redis://[",
    "9" * 5000,
    "x" * 5000,
    "a:²",
    -1,
]
WORST += [
    10**400,
    math.inf,
    math.nan,
    True,
    date(1, 1, 1),
    [[]],
    [{}],
    {},
    {"file": "~no-such-user/\0"},
]

words = phrases("1h", "9" * 12, "telegram:", "http://", "${", "[", ":", "*", "default", "ada")
scalars = st.sampled_from([*NUMBERS, True, time(9), datetime(9999, 12, 31, tzinfo=UTC)]) | words
values = nested(scalars, st.sampled_from(KEYS) | words)


@pytest.fixture(autouse=True)
def path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "pulsegate.toml"


def verdict(load, source):
    """None for a config that a daemon could start with, or else what is wrong."""
    try:
        config = load(source)
    except BadConfig as error:
        assert SECRET not in str(error)  # noqa: PT017
        return str(error)
    assert SECRET not in repr(config)
    assert config.masker.mask("Hello") == "Hello"
    return None


def test_the_worst_values_at_any_key_give_a_config_or_the_reason():
    assert verdict(build, WHOLE) is None
    for place in places(WHOLE):
        for value in WORST:
            verdict(build, replaced(WHOLE, place, value))


def test_no_key_that_the_file_leaves_out_breaks_on_the_worst_values():
    for table, model in ((("gateway",), GatewaySettings), (("tenants", "acme"), Tenant)):
        for key in model.model_fields:
            for value in WORST[1:]:
                verdict(build, replaced(WHOLE, (*table, key), value))


@quick
@given(damaged([WHOLE], values))
def test_any_value_gives_a_config_or_a_reason_with_no_secret(tables):
    verdict(build, tables)


@quick
@given(st.integers(0, len(tomli_w.dumps(WHOLE))), st.integers(0, 5), words)
def test_any_slip_in_the_file_gives_a_config_or_a_reason_with_no_secret(path, start, lost, typed):
    text = tomli_w.dumps(WHOLE)
    path.write_text(text[:start] + typed + text[start + lost :])

    verdict(load_config, path)


@pytest.mark.parametrize(
    "text",
    ["a = " + "[" * 100_000, "[" + "a." * 2000 + "a]", "a = " + "[" * 400 + "]" * 400],
    ids=["endless", "tables", "lists"],
)
def test_a_file_that_is_nested_too_deeply_says_so(path, text):
    path.write_text(text)

    assert "nested" in verdict(load_config, path)


def test_a_file_that_is_too_large_says_so(path):
    path.write_bytes(b"#" * (16 << 20) + b"\n")

    assert "larger than 16 MB" in verdict(load_config, path)


@quick
@given(st.lists(st.tuples(st.integers(1, 500), st.sampled_from("smhdw")), min_size=1, max_size=4))
def test_a_duration_is_the_sum_of_its_spans_however_it_is_spelt(spans):
    names = {"s": " Seconds", "m": " min", "h": "HR", "d": " days", "w": " week"}
    seconds = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
    total = sum(count * seconds[unit] for count, unit in spans)

    assert parse_duration("".join(f"{count}{unit}" for count, unit in spans)) == total
    assert parse_duration(" ".join(f"{count}{names[unit]}" for count, unit in spans)) == total


@quick
@given(phrases("1", "999999999", ".5", "s", "m", "w", "hours", "1h", "e9"))
@example("999999999w")
def test_any_duration_that_is_taken_ends_on_a_date(written):
    with suppress(ValueError):
        seconds = parse_duration(written)
        assert seconds >= 1
        assert datetime(2200, 1, 1, tzinfo=UTC).timestamp() + seconds < 2**35


@settings(quick, max_examples=25)
@given(phrases("Europe/", "lisbon", "UTC", "zone.tab", "x" * 300, halves=True))
def test_any_zone_is_a_zone_or_gets_an_example(written):
    try:
        assert isinstance(parse_zone(written), ZoneInfo)
    except ValueError as error:
        assert "Use an IANA name" in str(error)  # noqa: PT017


@quick
@given(st.datetimes(), phrases("Z", "+23:59", ":00", ".5", halves=True), st.timezone_keys())
def test_any_time_that_is_taken_is_due_once(moment, tail, zone):
    for written in (f"{moment:%Y-%m-%d %H:%M}{tail}", moment.replace(year=2028)):
        try:
            due = instant(parse_moment(written), ZoneInfo(zone))
        except ValueError as error:
            assert "must be a date and a time" in str(error)  # noqa: PT017
            continue
        timing = Timing(zone=zone, start=due)
        assert (timing.after(due - 1), timing.after(due)) == (due, None)


FIELDS = ["*", "*", "*", "0", "1", "2", "30", "*/7", "1-5", "5-1", "1,2", "*/0", "L", "LW", "5L"]
FIELDS += ["1#5", "mon", "²", "٣", "1#", "9" * 30, "-", "\0"]


@quick
@given(st.lists(st.sampled_from(FIELDS), min_size=1, max_size=2), st.permutations(range(5)))
def test_any_cron_that_is_taken_comes_round(odd, order):
    fields = [*odd, *["*"] * 5]
    try:
        timing = Timing(zone="Europe/Lisbon", cron=parse_cron(" ".join(fields[n] for n in order)))
    except ValueError as error:
        assert str(error).startswith(("must have", "has ", "matches no"))  # noqa: PT017
        return
    assert timing.after(2e9) > 2e9
    assert timing.shortest_gap() >= 60


@quick
@given(st.sampled_from(sorted(built_in())), phrases("$", "${", "prefix", "reference", "Hello"))
def test_any_sentence_that_is_taken_says_something(name, text):
    tables = replaced(WHOLE, ("tenants", "acme", "sentences"), {name: text})
    with suppress(BadConfig):
        assert build(tables).tenants["acme"].say(name).strip()
