"""python -m tests.chaos --seed 1 --messages 10000 --kills 100"""

import json
import logging
import shutil
import sys
import tempfile
import time
from pathlib import Path

import click
import uvloop

from tests.chaos.launcher import MUTATIONS
from tests.chaos.network import isolate
from tests.chaos.servers import SERVERS
from tests.chaos.stage import Plan, over_hosts, run, schedule


@click.command()
@click.option("--seed", default=1, help="Fixes the traffic and the order of the faults.")
@click.option("--messages", default=300, help="Send at least so many.")
@click.option("--kills", default=15, help="SIGKILL at least so many times.")
@click.option("--rate", default=Plan.rate, type=float, help="Messages a second.")
@click.option("--lease", default=Plan.lease, type=float, help="gateway.lease, in seconds.")
@click.option("--seconds", default=Plan.seconds, help="Abandon the run after so long.")
@click.option("--private", is_flag=True, help="One `serve` with its private Redis.")
@click.option("--hosts", is_flag=True, help="Three hosts, Sentinel and the shipped defaults.")
@click.option("--replicas", type=int, help="gateway.replicas.")
@click.option("--isolated", is_flag=True, hidden=True, expose_value=False)
@click.option(
    "--server", "servers", type=click.Choice(list(SERVERS)), multiple=True, help="Add a real one."
)
@click.option("--mutation", type=click.Choice(list(MUTATIONS)), help="Turn a safeguard off.")
def main(kills, **options):
    """Hurt a running Pulsegate, and exit with status 1 if it breaks a guarantee."""
    if options["hosts"]:
        isolate()
        options |= over_hosts(options["seed"], kills)
    else:
        options["faults"] = schedule(options["seed"], kills)
    plan, began = Plan(**options), time.monotonic()
    logging.getLogger("aiohttp.server").disabled = True  # Killed callers hang up on the fakes.
    folder = Path(tempfile.mkdtemp(prefix="chaos-"))
    click.echo(f"Logs are in {folder}, which is kept if the run fails.", err=True)
    verdict = uvloop.run(run(plan, folder))
    seconds = round(time.monotonic() - began)
    click.echo(json.dumps(verdict.figures() | {"seconds": seconds}, indent=2))
    for kind, texts in verdict.broken.items():
        for text in texts[:10]:
            click.echo(f"{kind}: {text}", err=True)
    if verdict.broken:
        sys.exit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
