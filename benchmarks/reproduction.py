"""The three published forecasters on real data, under the papers' protocols and under the product's causal one.

python benchmarks/reproduction.py [--quick] [--causal] [--paper NAME]
"""

import argparse
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import reproduction_published as published
import torch
from reproduction_data import Task, beijing, daily_ammonia, intake, white_noise
from threadpoolctl import threadpool_limits

from wq_models.arrays import Floats
from wq_models.forecasters.base import Brief
from wq_models.forecasters.registry import FORECASTERS
from wq_models.history import LEVELS, MEDIAN
from wq_models.metrics import classification_scores, forecast_scores
from wq_models.parameters import PARAMETERS
from wq_models.results import seed_of

SEEDS = 3
QUICK = 0.05  # the effort of a smoke test
NH3N_LIMIT = 1.0  # mg/L, class III of GB 3838
MODEL = ["protocol", "model"]


@dataclass(frozen=True)
class Plan:
    """How much of the comparison is run."""

    seeds: range
    effort: float
    protocols: tuple[str, ...]


def causal(task: Task, names: Sequence[str], seed: int, effort: float) -> published.Results:
    """The medians of registered models, trained once on the training period and shown only each origin's past."""
    history, stations = task.history, np.arange(len(task.history.stations))
    training, parameter = history.cut(task.split), PARAMETERS[task.target]
    for name in names:
        seeded = type(name, (FORECASTERS[name].load(),), {"seed": lambda *_: seed_of(task.target, seed)})
        model = seeded(Brief(name, (task.target,), task.leads, effort, device="cpu"))
        model.fit(training)
        model.update(training)
        quantiles = np.concatenate([model.predict(history.cut(origin), stations)[:, 0] for origin in task.origins])
        notes = model.state.notes
        chosen = notes["settings"] | {"inputs": notes["inputs"]} if name == names[-1] else {}
        yield name, np.sort(quantiles)[..., MEDIAN].clip(parameter.low, parameter.high), chosen


def scores(task: Task, truth: Floats, forecasts: Floats) -> Iterator[dict[str, object]]:
    """A row per lead. `r2` pools the stations, and `station_r2` is the median of their own."""
    if np.isnan(forecasts[np.isfinite(truth)]).any():
        raise FloatingPointError("A model left out forecasts, so the models would not be scored on the same rows")
    stations = task.anchors(task.origins).stations
    for lead, (observed, ahead) in enumerate(zip(truth.T, forecasts.T, strict=True), start=1):
        quantiles = ahead[:, None].repeat(len(LEVELS), axis=1)
        pooled, each = (forecast_scores(groups, observed, quantiles, ahead) for groups in (0 * stations, stations))
        known = np.isfinite(observed)
        yield {
            "target": task.target,
            "lead": lead,
            **{name: pooled[name][0] for name in ("n", "mae", "mape", "rmse", "r2")},
            "station_r2": np.nanmedian(each["r2"]),
            "breaches": (observed > NH3N_LIMIT).sum(),
            "auc": classification_scores(observed[known] > NH3N_LIMIT, ahead[known])["auc"],
        }


def compare(
    task: Task, paper: Callable[[published.Protocol], published.Results], names: Sequence[str], seed: int, plan: Plan
) -> pd.DataFrame:
    """One seed's scores under both protocols. The paper's own model comes last in `names`."""
    protocol = published.Protocol(task, seed, plan.effort)
    measured = task.ahead(task.history.labels(task.target), task.origins)
    rows = []
    for label, truth, results in (
        ("published", protocol.truth(task.origins), paper(protocol)),
        ("causal", measured, causal(task, ["persistence", *names], seed, plan.effort)),
    ):
        for name, forecasts, chosen in results if label in plan.protocols else ():
            rows += [{"protocol": label, "model": name, "seed": seed} | row for row in scores(task, truth, forecasts)]
            if chosen:
                print(f"{task.target}, seed {seed}, {label} {name}: {chosen}", flush=True)
    return pd.DataFrame(rows)


def show(title: str, rows: pd.DataFrame, index: list[str], digits: dict[str, int], across: str | None = None) -> None:
    """Print a Markdown table of the mean ± the standard deviation over seeds, of each score named in `digits`."""
    groups = rows.groupby([*index, across] if across else index, sort=False)
    cells = {}
    for name, places in digits.items():
        mean, spread = (groups[name].agg(how).map(f"{{:.{places}f}}".format) for how in ("mean", "std"))
        cells[name] = mean.where(groups[name].nunique() == 1, mean + " ± " + spread)
    table = pd.DataFrame(cells)
    if across:
        table = table.unstack(across).reindex(table.index.droplevel(across).unique())
        table = table[[(name, key) for name in digits for key in rows[across].unique()]]
        table.columns = [f"{name} {key}" for name, key in table.columns]
    table = table.reset_index()
    print(f"\n{title}\n")
    for line in (table.columns, ["---"] * table.shape[1], *table.to_numpy()):
        print("|", " | ".join(map(str, line)), "|")


def awpso_lstmat(plan: Plan) -> None:
    tasks, names = intake(), ("ridge", "svr", "lstm", "cnn-lstm", "cnn-gru", "lstmat", "awpso-cnn-lstm", "awpso-lstmat")
    rows = pd.concat(compare(task, published.awpso_lstmat, names, seed, plan) for task in tasks for seed in plan.seeds)
    show("Values scored", rows, ["protocol"], {"n": 0}, "target")
    for score, places in {"r2": 3, "mae": 4, "rmse": 4}.items():
        show("One step ahead", rows, MODEL, {score: places}, "target")
    errors = rows.set_index(["model", "protocol", "seed", "target"]).sort_index()[["mae", "rmse"]]
    ablations = {"search": "lstmat", "attention": "awpso-cnn-lstm"}
    cuts = pd.concat({part: 100 * (1 - errors.loc[names[-1]] / errors.loc[name]) for part, name in ablations.items()})
    cuts = cuts.rename_axis(index={None: "part"}).groupby(["part", "protocol", "seed"]).mean().reset_index()
    show("Error cut, %, mean of the targets", cuts, ["part", "protocol"], {"mae": 1, "rmse": 1})


def modwt_da_lstm(plan: Plan) -> None:
    task, names = daily_ammonia(), ("ridge", "svr", "lstm", "da-lstm", "modwt-da-lstm")
    rows = pd.concat(compare(task, published.modwt_da_lstm, names, seed, plan) for seed in plan.seeds)
    show("Values scored", rows, ["protocol"], {"n": 0, "breaches": 0}, "lead")
    for score in ("r2", "station_r2", "rmse", "mae", "auc"):
        show("By days ahead", rows, MODEL, {score: 3}, "lead")


def pso_vmd_lstm(plan: Plan) -> None:
    task, names = beijing(), ("ridge", "lstm", "emd-lstm", "eemd-lstm", "pso-vmd-lstm")
    rows = pd.concat(compare(task, published.pso_vmd_lstm, names, seed, plan) for seed in plan.seeds)
    show("One day ahead", rows, MODEL, {"n": 0, "mae": 1, "mape": 3, "rmse": 1, "r2": 3})
    noise = (
        compare(white_noise(task, seed), published.pso_vmd_lstm_alone, names[-1:], seed, plan) for seed in plan.seeds
    )
    show("White noise in place of PM2.5", pd.concat(noise), MODEL, {"r2": 3})


def main() -> None:
    papers = {"awpso-lstmat": awpso_lstmat, "modwt-da-lstm": modwt_da_lstm, "pso-vmd-lstm": pso_vmd_lstm}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--paper", action="append", choices=papers, help="run only this one; may be repeated")
    parser.add_argument("--quick", action="store_true", help="a smoke test, whose figures mean nothing")
    parser.add_argument("--causal", action="store_true", help="leave out the published protocol")
    arguments = parser.parse_args()
    protocols = ("causal",) if arguments.causal else ("published", "causal")
    plan = Plan(range(1), QUICK, protocols) if arguments.quick else Plan(range(SEEDS), 1.0, protocols)
    torch.set_num_threads(1)
    with threadpool_limits(1):
        for name in arguments.paper or papers:
            started = time.process_time()
            print(f"\n## {name}\n")
            papers[name](plan)
            print(f"\n{time.process_time() - started:.0f} CPU seconds", flush=True)


if __name__ == "__main__":
    main()
