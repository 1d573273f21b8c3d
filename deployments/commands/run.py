"""`wqcast run`, `wqcast backfill` and `wqcast demo`: the flows, once, from a terminal."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from wqcast.tasks.runs import Run

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The project's folder.")]
Models = Annotated[str | None, typer.Option(help="Models to use instead of those in wqcast.toml, such as a,b.")]
PARTIAL_EXIT = 3


def _names(models: str | None) -> list[str] | None:
    return None if models is None else [name.strip() for name in models.split(",")]


def _conclude(run: "Run", folder: Path) -> None:
    for line in run.summary:
        typer.echo(line)
    for label, lines in (("Note", run.notices), ("Problem", run.problems)):
        for line in lines:
            typer.echo(f"{label}: {line}", err=True)
    typer.echo(f"Published to {folder / 'output'}" + (", with problems." if run.problems else "."))
    if run.problems:
        raise typer.Exit(PARTIAL_EXIT)


def run(
    folder: Folder,
    as_of: Annotated[str, typer.Option(help="now, latest (the end of the newest reading's step) or a time.")] = "now",
    models: Models = None,
) -> None:
    """Retrain, forecast and publish, once."""
    from wqcast.flows.nightly import nightly

    _conclude(nightly(str(folder), as_of, _names(models)), folder)


def backfill(
    folder: Folder,
    start: Annotated[str, typer.Option("--from", help="The first origin: a date or a time.")],
    end: Annotated[str, typer.Option("--to", help="The last origin, included.")],
    every: Annotated[str, typer.Option(help="The spacing of the origins.")] = "1d",
    models: Models = None,
    retrain_every: Annotated[str | None, typer.Option(help="Retrain only this often, to save time.")] = None,
    as_known: Annotated[bool, typer.Option("--as-known", help="Replay what was known at each origin.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace forecasts that runs issued.")] = False,
) -> None:
    """Forecast from each past origin, as the nightly run would have."""
    from wqcast.flows.backfill import backfill as flow

    _conclude(flow(str(folder), start, end, every, _names(models), retrain_every, as_known, overwrite), folder)


def demo(folder: Folder = Path("wqcast-demo")) -> None:
    """Simulate a small network and run the whole pipeline on it."""
    from wqcast.tasks.demo import write_demo

    write_demo(folder)
    typer.echo(f"Wrote a simulated network to {folder}.")
    run(folder)
