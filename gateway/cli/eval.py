"""Run eval scenarios."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

import click

from agent import Agent
from agent.evals import (
    EvalError,
    Results,
    Scenario,
    diff,
    load_scenarios,
    read_results,
    run_scenario,
)
from agent.sandbox import Sandbox
from agent.tools.bash import Shell
from agent.tools.files import file_tools
from gateway.cli.shared import (
    attached,
    config_at,
    config_option,
    json_option,
    tenant_named,
    tenant_option,
)

DAEMON = "daemon"
"""As a live scenario's `agent`, it has an owner's prompt and tools."""
EXISTING = click.Path(exists=True, path_type=Path)


class _BadInput(click.ClickException):
    exit_code = 2


@click.command("eval")
@click.argument("paths", metavar="PATH…", nargs=-1, type=EXISTING)
@click.option("--live", is_flag=True, help="Run live scenarios too. They cost tokens.")
@click.option("--model", help="For --live: a name under [models], or any model's name.")
@config_option
@tenant_option
@json_option
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), help="Save the JSON in this folder."
)
@click.option(
    "--diff", "compared", nargs=2, type=EXISTING, metavar="OLD NEW", help="Compare saved results."
)
def command(
    paths: tuple[Path, ...],
    live: bool,
    model: str | None,
    path: Path | None,
    tenant_name: str | None,
    as_json: bool,
    out: Path | None,
    compared: tuple[Path, Path] | None,
) -> None:
    """Run scenario files or folders. Exits with 0 only if all pass."""
    if bool(paths) == bool(compared):
        raise click.UsageError("Give scenario files or folders, or else --diff OLD NEW.")
    if model and not live:
        raise click.UsageError("--model is for live scenarios. Add --live.")
    try:
        if compared:
            passed = _compare(*compared)
        else:
            scenarios = load_scenarios(paths)
            agents = _live_agents(scenarios, model, path, tenant_name) if live else {}
            results = asyncio.run(_run(scenarios, agents, as_json))
            passed = _report(results, as_json, out)
    except (EvalError, OSError) as error:
        raise _BadInput(str(error)) from None
    if not passed:
        raise SystemExit(1)


def _live_agents(
    scenarios: Sequence[Scenario], name: str | None, path: Path | None, tenant: str | None
) -> dict[str, Agent]:
    """By the `agent` that scenarios name."""
    config = config_at(path)
    settings = config.models.get(name or "default")
    if not (model := settings or name) or (not name and settings and settings.model == "demo"):
        raise EvalError("--live needs a model. Set a provider's key, or pass --model.")
    shell = [] if Sandbox().problem() else [Shell().tool()]
    wanted = {each.agent for each in scenarios if each.mode == "live"}
    agents = dict.fromkeys(wanted, Agent(model, tools=[*file_tools(), *shell]))
    if DAEMON in wanted:
        from gateway.ops.rehearsal import owners_request, understudy

        request = attached(config, lambda g: owners_request(g, tenant_named(g.config, tenant)))
        agents[DAEMON] = understudy(model, request)
    return agents


async def _run(scenarios: Sequence[Scenario], live: dict[str, Agent], as_json: bool) -> Results:
    """Progress goes to stderr when stdout carries JSON."""
    results = []
    for scenario in scenarios:
        if scenario.mode == "live" and not live:
            click.echo(f"skip  {scenario.name} (needs --live)", err=as_json)
            continue
        results.append(result := await run_scenario(scenario, live.get(scenario.agent)))
        click.echo(f"{'pass' if result.passed else 'FAIL'}  {scenario.name}", err=as_json)
        for reason in result.reasons:
            click.echo(f"      {reason}", err=as_json)
    if not results:
        raise EvalError("Nothing ran, because every scenario is live. Add --live.")
    return Results(profile="live" if live else "mock", results=results)


def _report(results: Results, as_json: bool, out: Path | None) -> bool:
    summary = results.summary
    click.echo(f"{summary['pass']} of {summary['total']} passed", err=as_json)
    if as_json:
        click.echo(results.model_dump_json(indent=2))
    if out:
        click.echo(f"Saved {results.save(out)}", err=as_json)
    return not summary["fail"]


def _compare(old: Path, new: Path) -> bool:
    changes = diff(read_results(old), read_results(new))
    click.echo("\n".join(f"{each.scenario} {each.what}" for each in changes) or "Nothing changed.")
    return not any(change.regression for change in changes)
