"""The `wqcast` command."""

import sys

import typer

from wqcast.tasks.errors import UserError

app = typer.Typer(
    help="Nightly probabilistic forecasts of water and air quality.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback()
def _commands() -> None:
    """Nightly probabilistic forecasts of water and air quality."""


def main() -> None:
    try:
        app()
    except UserError as error:
        print(f"wqcast: {error}", file=sys.stderr)
        sys.exit(2)
