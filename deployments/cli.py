"""The `wqcast` command."""

import sys

import typer

from wqcast.deployments.commands.add import add
from wqcast.deployments.commands.init import init
from wqcast.deployments.commands.inspect import inspect
from wqcast.deployments.commands.run import backfill, demo, run
from wqcast.deployments.commands.serve import serve
from wqcast.deployments.commands.status import status
from wqcast.tasks.errors import RunFailed, UserError

app = typer.Typer(
    help="Nightly probabilistic forecasts of water and air quality.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


for command in (demo, init, add, inspect, run, backfill, serve, status):
    app.command()(command)


def main() -> None:
    try:
        app()
    except (UserError, RunFailed) as error:
        print(f"wqcast: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UserError) else 1)
