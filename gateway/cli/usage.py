"""Show tokens and money spent."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway.cli import shared
from gateway.problem import OperatorError

if TYPE_CHECKING:
    from gateway.core.gateway import Gateway
    from gateway.features.usage.reports import By, Row

_DAY = click.DateTime(["%Y-%m-%d"])


@click.command()
@shared.config_option
@click.option("--tenant", "tenant_name", help="Only this tenant.")
@click.option(
    "--by",
    multiple=True,
    type=click.Choice(["day", "person", "model", "purpose"], case_sensitive=False),
    default=["day"],
    help="What each row is for. Repeat it to combine. Default: day.",
)
@click.option("--since", type=_DAY, help="The first day. Default: the first of the month.")
@click.option("--until", type=_DAY, help="The last day. Default: today.")
@shared.json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
def command(
    path: Path | None,
    tenant_name: str | None,
    by: tuple["By", ...],
    since: datetime | None,
    until: datetime | None,
    as_json: bool,
    as_csv: bool,
) -> None:
    """Show tokens and money spent. Days are those of each tenant's time zone."""
    if as_json and as_csv:
        raise OperatorError("Choose one of --json and --csv.")
    if since and until and since > until:
        raise OperatorError("--since is after --until.")
    from gateway.features.usage.reports import columns, ever_served, has_markup, to_csv, usage

    by = tuple(dict.fromkeys(by))
    config = shared.config_at(path)
    first, last = since.date() if since else None, until.date() if until else None

    async def read(gateway: "Gateway") -> list["Row"]:
        tenants = await ever_served(gateway)
        if tenant_name:
            called = [each for each in tenants if gateway.config.name_of(each) == tenant_name]
            tenants = called or shared.tenant_names(gateway.config, tenant_name)
        rows = await usage(gateway, tenants, by, since=first, until=last)
        return [gateway.config.named(row) for row in rows]

    rows = shared.attached(config, read)
    charged = has_markup(config, rows)
    if as_json:
        shared.print_json([row.model_dump(include={*columns(by, charged=charged)}) for row in rows])
    elif as_csv:
        click.echo(to_csv(rows, by, charged=charged), nl=False)
    elif rows:
        _print_rows(rows, ["tenant", *by], charged)
    else:
        click.echo("No model was called on those days.")


def _print_rows(rows: list["Row"], labels: list[str], charged: bool) -> None:
    lines = [
        [*(getattr(row, name) or "-" for name in labels), *_figures([row], charged)] for row in rows
    ]
    if len(rows) > 1:
        lines.append(["Total", *[""] * (len(labels) - 1), *_figures(rows, charged)])
    money = ["COST", "CHARGED"] if charged else ["COST"]
    headings = [*map(str.upper, labels), "CALLS", "IN", "OUT", "CACHED", "SAVED", *money, "NOTE"]
    shared.print_table(headings, lines)


def _figures(rows: list["Row"], charged: bool) -> list[str]:
    from gateway.core.budget.accounts import dollars
    from gateway.features.usage.reports import FIGURES

    sums = {name: sum(getattr(row, name) for row in rows) for name in FIGURES}
    counted = ("calls", "input_tokens", "output_tokens")
    share = sums["cached_tokens"] / (sums["input_tokens"] or 1)
    is_unpriced = sums["unpriced_calls"] and not sums["usd"]
    doubts = {"unpriced": sums["unpriced_calls"], "estimated": sums["estimated_calls"]}
    return [
        *(f"{sums[name]:,}" for name in counted),
        f"{sums['cached_tokens']:,} ({share:.0%})",
        *("unknown" if is_unpriced else dollars(sums[name]) for name in ("saved_usd", "usd")),
        *([dollars(sums["charged_usd"])] if charged else []),
        ", ".join(f"{count:,} {doubt}" for doubt, count in doubts.items() if count),
    ]
