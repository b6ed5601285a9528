import json

import pytest

from gateway.app.installed import config_warnings
from gateway.config.load import BadConfig, load_config


@pytest.mark.parametrize(
    ("keys", "fault"),
    [
        ({"active_hours": "9-5"}, "heartbeat.active_hours: ends before it starts"),
        ({"target": "telegarm"}, 'Did you mean "telegram"'),
        ({"target": "slack:C0123"}, "heartbeat.target: names no channel of this tenant"),
        ({"to": "adda"}, 'Did you mean "ada"'),
        ({"to": "gus"}, "guests are never alerted"),
        ({"target": "telegram:77"}, "guests are never alerted"),
        ({"grants": "github"}, 'there is no grant "github"'),
        ({"model": "cheap"}, "heartbeat.model: there is no \\[models.cheap\\]"),
        ({"context": "person", "target": "telegram:-5"}, "alerts one person, in private"),
        ({"ping_url": "example.com"}, "must start with http"),
        ({"evry": "1m"}, 'Did you mean "every"'),
    ],
)
def test_a_wrong_key_is_named_with_its_fix(site, keys, fault):
    site.tenant["people"]["gus"] = {"role": "guest", "ids": ["telegram:77"]}
    site.tenant["heartbeat"] = {"prompt": "Check."} | keys

    with pytest.raises(BadConfig, match=fault):
        load_config(site.write())


def test_a_heartbeat_with_nothing_to_check_is_a_warning(site):
    site.tenant["heartbeats"] = {"idle": {}, "disk": {"check": "true"}, "queue": {"prompt": "Go."}}
    config = load_config(site.write())

    found = [w for w in config_warnings(config) if "heartbeat" in w.split()[0]]

    assert len(found) == 1
    assert found[0].startswith("tenants.acme.heartbeats.idle: its checklist")


async def test_the_command_shows_results_problems_and_suppressions(site, watch, model):
    model.answer_with(lambda body: "Disk full.")
    await site.start()
    await watch.wake()
    await watch.wake()

    listing, detail = (
        await site.run("heartbeats", "--json"),
        await site.run("heartbeats", "default"),
    )
    unknown = await site.run("heartbeats", "defualt", "--wake")

    assert json.loads(listing.out)[0]["problems"][0]["text"] == "Disk full."
    assert all(words in detail.out for words in ("ada: delivered", "open", "repeat"))
    assert (unknown.status, 'Did you mean "default"' in unknown.err) == (1, True)
