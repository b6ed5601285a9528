"""The manual's links lead somewhere, its configs load, and its lists are whole."""

import re
import tomllib
from pathlib import Path

import click
import pytest

from gateway.cli import main
from gateway.config.load import build
from tests.manual import FENCE, PAGES, ROOT, blocks

INDEX = ROOT / "docs" / "README.md"
SECTIONS = {"gateway", "models", "tenant_defaults", "tenants"}
VARIABLES = {
    "TELEGRAM_TOKEN": "123456:" + "a" * 35,
    "SLACK_BOT_TOKEN": "xoxb-example",
    "SLACK_APP_TOKEN": "xapp-example",
    "TWILIO_ACCOUNT_SID": "AC" + "0" * 32,
}
REST_OF_A_CONFIG = tomllib.loads("""
[gateway]
public_url = "https://bots.example.com"

[models]
default.model = "demo"
small.model = "demo"
vectors.model = "openai/text-embedding-3-small"

[tenants.acme]
people.ada = { role = "owner", ids = ["slack:U0123"] }
channels.slack = { bot_token = "xoxb-example", app_token = "xapp-example" }
channels.whatsapp.account_sid = "AC00000000000000000000000000000000"
channels.whatsapp.auth_token = "an-example-token"
channels.whatsapp.number = "+15550199"
""")


def name(page):
    return str(page.relative_to(ROOT))


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def links(page):
    """Each link within the repository: the file, and the anchor if it has one."""
    for target in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        if not re.match(r"https?://", target):
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name)
def test_every_link_and_anchor_resolves(page):
    broken = [
        f"{target}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    assert set(PAGES) - {target for target, _ in links(INDEX)} == {ROOT / "README.md"}


def test_pages_that_code_and_messages_name_exist():
    places = ["*.toml", "deploy/*.*", "scripts/*.py", "gateway/**/*.py", "gateway/**/*.toml"]
    texts = (file.read_text("utf-8") for place in places for file in ROOT.glob(place))
    named = {path for text in texts for path in re.findall(r"\bdocs/[\w/-]+\.md", text)}

    assert "docs/reference/configuration.md" in named
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_every_command_is_in_the_reference():
    page = prose(ROOT / "docs" / "reference" / "commands.md")
    listed = set(re.findall(r"`pulsegate ([a-z-]+)", page))

    assert listed == set(main.list_commands(click.Context(main)))


def configs():
    for page in PAGES:
        for number, text in enumerate(blocks(page, "toml"), 1):
            if tomllib.loads(text).keys() & SECTIONS:
                yield pytest.param(text, id=f"{name(page)}-{number}")


def laid_over(base, table):
    inner = {k: laid_over(base.get(k, {}), v) for k, v in table.items() if isinstance(v, dict)}
    return base | table | inner


@pytest.mark.parametrize("text", list(configs()))
def test_a_whole_config_loads_by_itself_and_a_fragment_within_one(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in re.findall(r"\$\{(\w+)\}", text):
        usual = VARIABLES.get(variable.removeprefix("ACME_"))
        monkeypatch.setenv(variable, usual or f"the-value-of-{variable}")
    Path("mcpServers.json").write_text("{}")
    Path("secrets").mkdir()
    for secret in re.findall(r'file = "(secrets/.*?)"', text):
        Path(secret).write_text(VARIABLES["TELEGRAM_TOKEN"])
    tables = tomllib.loads(text)
    is_whole = {"models", "tenants"} <= tables.keys()

    config = build(tables if is_whole else laid_over(REST_OF_A_CONFIG, tables))

    assert tables.get("tenants", {}).keys() <= config.tenants.keys()
