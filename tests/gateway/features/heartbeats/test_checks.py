import shutil
import subprocess

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from agent.sandbox import Sandbox
from tests.site import ADA, CHECKOUT
from tests.waiting import until

RECIPES = CHECKOUT / "deploy" / "checks"


@pytest.fixture
def bare(watch):
    """A heartbeat with no prompt, so that its check speaks for itself."""
    del watch.settings["prompt"]
    return watch


async def test_a_quiet_week_with_a_check_makes_no_model_call(site, watch, model):
    async def ticks():
        return sum(run.times for run in (await watch.view()).runs)

    watch.settings.update(check="test -e shared/healthy", every="4h")
    (watch.shared / "healthy").touch()
    await site.start()

    for _ in range(7 * 6):
        await watch.next_tick(hurry=True)

    assert (await ticks(), model.requests, site.platform.sent) == (42, [], [])
    assert {run.skip_reason for run in (await watch.view()).runs} == {"unchanged"}


async def test_a_check_that_cannot_run_alerts_though_the_model_waves_it_through(site, watch):
    tools = site.folder / "tools"
    site.tenant["grants"] = {"tools": {"mounts": [str(tools)]}}
    watch.settings.update(check="true", grants="tools")
    await site.start()

    await watch.wake()
    await watch.wake()
    tools.mkdir()
    await watch.wake()

    alert, cleared = watch.heard()
    assert "could not be run" in alert
    assert cleared == f"Cleared: {alert}"


async def test_the_model_wakes_only_when_the_exit_status_changes(site, watch, model):
    watch.settings["check"] = "date +%N; ls shared/healthy"
    model.will("The service is down.")
    await site.start()

    await watch.wake()
    await watch.wake()
    await watch.next_tick(late=24 * 3600)
    (watch.shared / "healthy").touch()
    await watch.wake()
    await watch.wake()

    assert len(model.requests) == 2
    assert "No such file" in str(model.requests[0])
    assert watch.heard() == [
        f"{lead}The service is down." for lead in ("", "Still open: ", "Cleared: ")
    ]


async def test_wake_on_output_sees_a_change_and_none_in_the_same_long_output(site, watch, model):
    watch.settings.update(check="seq 5000; cat shared/version", wake_on="output")
    await site.start()

    for version in ("one", "one", "two"):
        (watch.shared / "version").write_text(version)
        await watch.wake()

    assert len(model.requests) == 2


@pytest.mark.parametrize("lack", ["prompt", "model", "budget", "answer"])
async def test_with_no_model_or_budget_the_output_is_sent_as_it_is(site, watch, model, lack):
    watch.settings["check"] = "echo '*db_1* is at 97%'; exit 1"
    match lack:
        case "prompt":
            del watch.settings["prompt"]
        case "model":
            site.tables["models"]["default"] = {"model": "demo"}
        case "budget":
            site.tenant["budget"] = {"daily_tokens": 0}
        case "answer":
            model.will_fail(400)
    await site.start()

    await watch.wake()
    await watch.wake()

    assert watch.heard().count("*db_1* is at 97%") == 1
    assert len(model.requests) == (lack == "answer")


async def test_a_timeout_counts_as_failure(site, bare):
    bare.settings.update(check="sleep 30", check_timeout="1s")
    await site.start()

    await bare.wake()

    assert bare.heard() == ['The check of heartbeat "default" did not finish in 1 seconds.']


async def test_a_missing_sandbox_counts_as_failure(site, bare, monkeypatch):
    monkeypatch.setattr(Sandbox, "problem", lambda self: "There is no bubblewrap.")
    bare.settings["check"] = "true"
    await site.start()

    await bare.wake()

    assert "could not be run. There is no bubblewrap." in bare.heard()[0]


async def test_a_tick_that_breaks_down_is_a_failure_that_the_owner_hears_of(
    site, bare, monkeypatch
):
    bare.settings.update(check="true", every="1d")
    await site.start()
    with monkeypatch.context() as patch:
        patch.setattr(Sandbox, "launch", None)

        assert (await bare.wake()).kind == "error"
    await bare.wake()

    failing, recovered = bare.heard()
    assert ("is failing" in failing, "works again" in recovered) == (True, True)


async def test_a_check_leaves_the_sandbox_only_if_the_operator_says_so(site, bare):
    bare.settings["check"] = f"test -e {site.path}"
    await site.start()
    await bare.wake()

    bare.settings["check_on_host"] = True
    await site.reload()
    await bare.wake()

    failed = 'The check of heartbeat "default" failed with exit status 1.'
    assert bare.heard() == [failed, f"Cleared: {failed}"]


async def test_a_failed_check_is_told_in_its_readers_language(site, bare):
    bare.settings["check"] = "exit 3"
    await site.start()
    await site.ask(ADA, "/profile language es")

    await bare.wake()

    spanish = site.gateway.config.tenants["acme"].say_in(
        "es", "heartbeat_check_failed", name="default", status=3
    )
    assert bare.heard()[-1] == spanish
    assert "failed" not in spanish


async def test_a_monitor_is_pinged_after_each_tick_that_did_not_fail(site, watch, model):
    async def pinged(request):
        pings.append(request.path)
        return web.Response()

    pings, app = [], web.Application()
    app.router.add_get("/ping/5f1c", pinged)
    async with TestServer(app) as monitor:
        watch.settings["ping_url"] = str(monitor.make_url("/ping/5f1c"))
        model.will_fail(400)
        await site.start()

        await watch.wake()
        assert pings == []
        await watch.wake()
        await until(lambda: pings)

    assert (await watch.wake()).kind == "ack"


async def test_the_disk_recipe(site, bare):
    shutil.copy(RECIPES / "disk.sh", bare.shared)
    report = subprocess.check_output(["df", "-P", bare.shared], text=True)
    used = int(report.split()[-2].removesuffix("%"))
    bare.settings["check"] = "sh shared/disk.sh 101"
    await site.start()
    assert (await bare.wake()).skip_reason == "unchanged"

    bare.settings["check"] = f"sh shared/disk.sh {max(used - 2, 0)}%"
    await site.reload()
    await bare.wake()

    assert bare.heard() in [[f"The disk is {used + drift}% full."] for drift in (-1, 0, 1)]


async def test_the_github_recipe(site, bare):
    def ran(conclusion, event="push"):
        runs.insert(0, {"workflow_id": 1, "name": "CI", "conclusion": conclusion, "event": event})

    async def api(request):
        if request.headers.get("Authorization") != "Bearer ghp_secret_token":
            raise web.HTTPUnauthorized
        answers = {
            "/repos/acme/shop": {"default_branch": "main"},
            "/repos/acme/shop/actions/runs": {"workflow_runs": runs},
            "/repos/acme/shop/pulls": pulls,
        }
        return web.json_response(answers[request.path])

    runs, pulls, app = [], [], web.Application()
    app.router.add_get("/{path:.*}", api)
    shutil.copy(RECIPES / "github.py", bare.shared)
    async with TestServer(app) as github:
        host = f"127.0.0.1:{github.port}"
        site.tenant["grants"] = {
            "github": {"hosts": [host], "env": {"GH_TOKEN": "ghp_secret_token"}}
        }
        command = f"python3 shared/github.py acme/shop http://{host}"
        bare.settings.update(check=command, wake_on="output", grants=["github"])
        await site.start()

        ran("success")
        ran("failure", "pull_request")
        await bare.wake()
        ran("failure")
        await bare.wake()
        ran("cancelled")
        await bare.wake()
        ran("success")
        pulls.append({"number": 7, "title": "Fix the cart", "draft": False})
        await bare.wake()

    assert bare.heard() == ["Workflow CI fails on main.", "Pull request #7 is open: Fix the cart"]
