import asyncio
import json
from pathlib import Path

import pytest
import tomli_w
from click.testing import CliRunner

from agent import Agent
from agent.evals import load_scenarios, run_scenario
from agent.models import ModelSettings
from agent.tools.files import file_tools
from gateway.cli.eval import command
from tests.fakes.model import FakeModel, call
from tests.gateway.features.schedules.scheduling import jobs, tools_in

OURS = Path(__file__).parents[3] / "evals"
GOOD = """\
name: sum
input: What is 2 + 2?
llm_replies: ["", It is 4.]
expect:
  status: completed
"""


@pytest.fixture(autouse=True)
def no_config_nearby(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in "PULSEGATE_CONFIG", "PULSEGATE_MODEL":
        monkeypatch.delenv(name, raising=False)


def cli(*arguments):
    return CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def scenario(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "sum.yaml").write_text(text, encoding=encoding)
        return tmp_path / "sum.yaml"

    return write


def test_our_scenarios_pass_and_live_ones_wait_for_the_flag():
    result = cli(OURS)
    assert result.exit_code == 0, result.output
    assert "skip  live_a_ban_on_tools_is_understood (needs --live)" in result.output
    assert cli(*OURS.glob("live_*")).exit_code == 2
    assert "needs a model" in cli("--live", OURS).output


def test_agentgos_scenarios_pass_unchanged(shared):
    result = cli("--json", shared / "agentgo-scenarios")
    assert json.loads(result.stdout)["summary"] == {"total": 5, "pass": 5, "fail": 0}


@pytest.mark.parametrize(
    ("expectation", "reason"),
    [
        ("final_text_match: 5", "does not match '5'"),
        (r"final_text_must_not_match: re:\d", "the answer matches"),
        ("tool_calls: {add: 2}", "no call of add matches '2'"),
        ("llm_calls: 1", "llm_calls is 2, not 1"),
        ("max_tools_offered: 0", "2 tools were offered"),
        ("lint_violations: []", "lint_violations is {'non_empty_final_answer': 1}"),
        ("lint_violations: [{lint: non_empty_final_answer, count: 2}]", "lint_violations is"),
        ("max_lint_violations: {non_empty_final_answer: 0}", "fired 1 times"),
    ],
)
def test_a_wrong_expectation_fails(scenario, expectation, reason):
    result = cli(scenario(f"{GOOD}  {expectation}\n"))
    assert result.exit_code == 1
    assert reason in result.output


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (GOOD + "  final_text_matches: x\n", "expect.final_text_matches: is not a known key"),
        (GOOD + "  final_text_match: re:(\n", "not a regular expression"),
        (GOOD + "  status: blocked\n", "status is repeated"),
        (GOOD + "register_lints: [tidy]\n", "there is no lint 'tidy'"),
        (GOOD + "mode: live\n", "takes no llm_replies"),
        (GOOD + "\tllm_calls: 2\n", "line 6"),
        (GOOD.replace("name: sum", "name: add"), "must be the file's name"),
        (GOOD.replace("completed", "done"), "expect.status: Input should be"),
        ("", "a scenario is a YAML mapping"),
    ],
)
def test_a_bad_scenario_gets_an_error_that_names_the_file_and_the_cause(scenario, text, cause):
    result = cli(scenario(text))
    assert result.exit_code == 2
    assert "sum.yaml" in result.output
    assert cause in result.output


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_scenario_is_read_as_it_was_typed_and_saved(scenario, encoding):
    text = GOOD.replace("It is 4.", "1.10") + "  final_text_match: 1.10\ntools:\nruns: 2\n"
    result = cli("--json", scenario(text.replace("\n", "\r\n"), encoding))
    [only] = json.loads(result.stdout)["results"]
    assert (only["pass"], only["pass_count"], only["final_text"]) == (True, 2, "1.10")


def test_the_diff_of_two_runs_shows_a_regression(scenario, tmp_path):
    cli("--out", tmp_path / "old", scenario(GOOD))
    cli("--out", tmp_path / "new", scenario(GOOD.replace(", It is 4.", "")))
    [old], [new] = (tmp_path / "old").glob("*Z-mock.json"), (tmp_path / "new").iterdir()
    worse, better = cli("--diff", old, new), cli("--diff", new, old)
    assert (worse.exit_code, better.exit_code) == (1, 0)
    assert "sum now fails: run 1/1: status is blocked" in worse.output
    assert "sum avg_llm_calls: 3.0 -> 2.0" in better.output
    assert cli("--diff", old, old).output == "Nothing changed.\n"
    new.write_text('{"version": 2}')
    assert "Upgrade Pulsegate" in cli("--diff", old, new).output


async def test_a_live_scenario_runs_real_tools_in_a_fresh_workspace_each_time():
    [scenario] = load_scenarios([OURS / "live_a_file_is_written_and_read_back.yaml"])
    async with FakeModel() as server:
        for writes in True, False:
            server.will_say('{"deliverables": [{"kind": "file", "path": "result.txt"}]}')
            if writes:
                server.will_call("write", path="result.txt", content="1517")
            server.will(*["It holds 1517."] * (1 if writes else 3))
        live = Agent(ModelSettings(**server.settings()), tools=file_tools())
        result = await run_scenario(scenario, live)
    assert (result.pass_count, result.lint_violations) == (1, {"file_task_must_write": 3})


async def test_the_live_flag_uses_the_configs_model_or_the_named_one(scenario, tmp_path):
    path = scenario("name: sum\nmode: live\ninput: Hello\nexpect: {status: completed}\n")
    async with FakeModel() as server:
        server.will("{}", "Hello from the server.")
        config = {"models": {"default": server.settings()}, "tenants": {"home": {}}}
        (tmp_path / "own.toml").write_text(tomli_w.dumps(config))
        for how, said in ("--config=own.toml", "from the server"), ("--model=demo", "You said"):
            report = json.loads(
                (await asyncio.to_thread(cli, "--live", how, "--json", path)).stdout
            )
            assert report["profile"] == "live"
            assert said in report["results"][0]["final_text"]


async def test_a_scenario_can_have_the_daemons_prompt_and_tools_and_changes_nothing(site, model):
    await site.start()
    live = "--live", "--config", site.path, OURS / "live_chat_a_weekday_reminder.yaml"

    for cron, status in ("0 8 * * 1-5", 0), ("0 8 * * *", 1):
        model.will(call("schedule", text="Take your pills", cron=cron), "It is set.")
        result = await asyncio.to_thread(cli, *live)
        assert result.exit_code == status, result.output

    assert "You run on Pulsegate" in model.requests[0]["messages"][0]["content"]
    assert {"schedule", "profile", "watch"} <= set(tools_in(model.requests[0]))
    assert await jobs(site) == []
