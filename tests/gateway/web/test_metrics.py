import re
import shutil
import subprocess

import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import TestServer
from prometheus_client.parser import text_string_to_metric_families

from gateway.web.exposition import counter
from tests.admin import ADMIN, CONSOLE, fetch, give_tokens
from tests.site import ADA, CHECKOUT, MEMBER, free_port
from tests.waiting import until

ALERTS = CHECKOUT / "deploy" / "alerts.yml"
ERROR = 2
"""A span's status, in OTLP."""


async def scrape(site, token=ADMIN):
    status, text = await fetch(f"{site.admin_url}/metrics", token)
    assert status == 200
    return text


def value(text, name, **labels):
    families = text_string_to_metric_families(text)
    samples = (each for family in families for each in family.samples)
    (found,) = (
        each
        for each in samples
        if each.name == f"pulsegate_{name}" and labels.items() <= each.labels.items()
    )
    return found.value


async def test_metrics_count_what_happened_in_other_processes(site, model):
    give_tokens(site)
    site.tenant["budget"] = {"daily_tokens": 1_200_000}
    first = await site.spawn()
    await site.ask(ADA, "Hello")
    await first.terminate()
    await site.start()
    model.will_fail(400)
    await site.ask(MEMBER, "Hello", fails=True)
    await site.ask(MEMBER, "/human")
    await site.drain()

    text = await scrape(site)

    acme = {"tenant": "acme"}
    assert value(text, "messages_total", state="accepted", **acme) == 3
    assert value(text, "messages_total", state="failed", **acme) == 1
    assert value(text, "messages_total", state="failed", tenant="globex") == 0
    assert value(text, "turns_total", status="completed", purpose="chat", **acme) == 1
    assert value(text, "turns_total", status="failed", **acme) == 1
    assert value(text, "turn_seconds_bucket", le="300.0", **acme) == 2
    assert 0 < value(text, "turn_seconds_sum", **acme) < 60
    assert value(text, "input_tokens_total", **acme) == 100
    assert value(text, "budget_used_ratio", scope="tenant", **acme) == 0.0001
    assert value(text, "bot_up", channel="telegram", **acme) == 1
    assert value(text, "handovers_open", **acme) == value(text, "workers") == 1
    assert "ada" not in text


async def test_a_tenants_token_sees_only_its_own_metrics(site):
    give_tokens(site)
    await site.start()

    text = await scrape(site, CONSOLE)

    assert set(re.findall(r'tenant="(\w+)"', text)) == {"acme"}
    assert "pulsegate_workers" not in text


def test_an_odd_model_name_stays_one_label():
    name = 'local/"best"\\ {0}\nmodel'

    text = counter("model_calls", "Calls.", "model", [([name], 2)])

    assert value(text, "model_calls_total", model=name) == 2


async def test_every_metric_that_a_rule_or_the_manual_names_exists(site):
    give_tokens(site)
    await site.start()
    await site.ask(ADA, "Hello")
    (group,) = yaml.safe_load(ALERTS.read_text())["groups"]
    rules = " ".join(rule["expr"] for rule in group["rules"])
    manual = (CHECKOUT / "docs" / "guides" / "monitoring.md").read_text()

    text = await scrape(site)

    assert set(re.findall(r"pulsegate_\w+", rules)) <= set(re.findall(r"pulsegate_\w+", text))
    assert set(re.findall(r"`(pulsegate_\w+)`", manual)) == set(re.findall(r"TYPE (\w+)", text))


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool")
async def test_promtool_accepts_the_rules_and_the_metrics(site):
    give_tokens(site)
    await site.start()
    await site.ask(ADA, "Hello")

    subprocess.run(["promtool", "check", "rules", ALERTS], check=True)
    subprocess.run(
        ["promtool", "check", "metrics"], input=await scrape(site), text=True, check=True
    )


async def test_traces_show_model_and_tool_calls_and_no_text(site, model, telegram):
    proto = pytest.importorskip("opentelemetry.proto.collector.trace.v1.trace_service_pb2")
    batches = []

    async def collect(request):
        batches.append(proto.ExportTraceServiceRequest.FromString(await request.read()))
        return web.Response(content_type="application/x-protobuf")

    collector = web.Application()
    collector.router.add_post("/v1/traces", collect)
    async with TestServer(collector) as server:
        await site.start()
        site.settings["otlp_endpoint"] = str(server.make_url(""))
        await site.reload()
        model.will_call("read", path="walrus.txt")
        model.will_call("walrus")
        model.will_call("task", agent_name="assistant", prompt="Find the walrus.")
        await site.ask(ADA, "The walrus is secret.")
        await site.stop()
        await until(lambda: batches)

    spans = [s for b in batches for r in b.resource_spans for c in r.scope_spans for s in c.spans]
    names = {span.span_id: span.name for span in spans}
    assert [(s.name, names.get(s.parent_span_id), s.status.code == ERROR) for s in spans] == [
        ("chat", "turn", False),
        ("execute_tool read", "turn", True),
        ("chat", "turn", False),
        ("execute_tool unknown", "turn", True),
        ("chat", "turn", False),
        ("chat", "sub-agent", False),
        ("sub-agent", "execute_tool task", False),
        ("execute_tool task", "turn", False),
        ("chat", "turn", False),
        ("turn", None, False),
    ]
    figures = {each.key: each.value.int_value for each in spans[0].attributes}
    assert figures["gen_ai.usage.input_tokens"] == 100
    assert not re.search(r'walrus|"[^"]*\bada\b', str(batches))


async def test_a_collector_that_is_away_harms_no_turn(site):
    pytest.importorskip("opentelemetry.sdk")
    site.settings["otlp_endpoint"] = f"http://127.0.0.1:{free_port()}"
    await site.start()

    assert await site.ask(ADA, "Hello") == "echo: Hello"
