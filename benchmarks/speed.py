"""Time the commands, whole process and on default settings, beside AutoGluon in the same run.

PEERS_PYTHON=peers/bin/python python benchmarks/speed.py WORK [nightly] [backfill] [year] [network] [large] [history]
    [commands]

PEERS_PYTHON is the interpreter of a venv with autogluon.timeseries and chronos-forecasting.
"""

import os
import subprocess
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from reference import reference
from tracks import WQCAST, init_arguments, spec_of

WORK = Path(sys.argv[1]).resolve()
NIGHTS = 3
FROM_PYTHON = """
import sys, pandas, wqcast
wqcast.forecast(pandas.read_csv(sys.argv[1]), timezone="Asia/Shanghai", step="4h", horizon="3d")
"""


def measure(*command: object) -> tuple[float, pd.Series]:
    """Wall seconds, and by the second the GiB of the whole process tree, shared pages counted once."""
    started, memory = time.perf_counter(), {}
    with (WORK / "log.txt").open("a") as log:
        process = psutil.Popen([str(part) for part in command], stdout=log, stderr=log)
        while True:
            with suppress(psutil.Error):
                tree = [each.memory_full_info() for each in (process, *process.children(recursive=True))]
                memory[time.time()] = sum(getattr(each, "pss", each.uss) for each in tree) / 2**30
            with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                status = process.wait(1)
                break
    if status not in (0, 3) and "status" not in command:
        sys.exit(f"{command} exited with {status}; see {WORK / 'log.txt'}")
    return time.perf_counter() - started, pd.Series(memory)


@cache
def autogluon(track: str) -> float:
    """Its fit and one forecast."""
    if "PEERS_PYTHON" not in os.environ:
        return float("nan")
    arguments = ("autogluon", reference(f"exam/{track}"), WORK / "peers", "--origins", 1)
    seconds = measure(os.environ["PEERS_PYTHON"], reference("exam/peers.py"), *arguments)[0]
    print(f"AutoGluon on {track}: {seconds:.1f} s")
    return seconds


@cache
def rivers() -> pd.DataFrame:
    return pd.read_csv(reference("exam/rivers/readings.csv"), parse_dates=["time"])


@cache
def network_of(copies: int) -> pd.DataFrame:
    """The 400 stations, several times over under other names."""
    rows = pd.read_csv(reference("data/cnemc-400-stations.csv.gz"), parse_dates=["time"])[rivers().columns]
    return pd.concat(rows.assign(station=rows.station + f" {copy}") for copy in range(copies))


def longer_rivers() -> pd.DataFrame:
    """The same stations with their history repeated until it is ten times as long."""
    past = rivers()[rivers().time < spec_of("rivers")["first"]]
    span = (past.time.max() - past.time.min()).ceil("D")
    return pd.concat([*(past.assign(time=past.time - k * span) for k in range(9, 0, -1)), rivers()])


READINGS = {"rivers": rivers, "400": lambda: network_of(1), "2000": lambda: network_of(5), "history": longer_rivers}


@cache
def nights(name: str) -> tuple[float, float]:
    """A first run on the rivers track's settings, then the median of later nights, each with a file of its day."""
    folder, data, rows = WORK / name, WORK / f"{name}-files", READINGS[name]()
    days = pd.date_range(spec_of("rivers")["first"], periods=1 + NIGHTS)
    data.mkdir()
    runs, arrives = [], days.searchsorted(rows.time, side="right")
    for night, day in enumerate(days):
        rows[arrives == night].to_csv(data / f"{day.date()}.csv", index=False)
        if not night:
            made = measure(WQCAST, *init_arguments("rivers", folder, data))[0]
        runs.append(measure(WQCAST, "run", folder, "--as-of", day.date()))
    later = float(np.median([seconds for seconds, _ in runs[1:]]))
    peaks = runs[0][1].max(), max(memory.max() for _, memory in runs[1:])
    print(f"{name}: init {made:.1f} s; first run {runs[0][0]:.1f} s, {peaks[0]:.1f} GiB; ", end="")
    print(f"a night {later:.1f} s, {peaks[1]:.1f} GiB; status {measure(WQCAST, 'status', folder)[0]:.2f} s")
    print("  stages of the last night:", pd.read_parquet(folder / "output/runs").stage_seconds.iloc[-1])
    return runs[0][0], later


def nightly() -> None:
    (first, later), peer = nights("rivers"), autogluon("rivers")
    print(
        f"A night is {peer / later:.1f} times faster than AutoGluon; the first run takes {first / peer:.2f} of its time"
    )


def backfill(origins: int = 60) -> None:
    folder, first = WORK / f"air-{origins}", pd.Timestamp(spec_of("air")["first"])
    measure(WQCAST, *init_arguments("air", folder))
    last = first + pd.Timedelta(days=origins - 1)
    seconds, memory = measure(WQCAST, "backfill", folder, "--from", first.date(), "--to", last.date())
    issued = pd.read_parquet(folder / "output/forecasts").groupby("as_of").issued_at.first()
    paces, quarter = issued.diff().dt.total_seconds().dropna(), origins // 4
    memory = memory[memory.index > issued.iloc[2].timestamp()]
    peer = autogluon("air")
    print(f"Backfill of {origins} origins: {seconds / origins:.2f} s each, searches included, ", end="")
    print(f"{peer * origins / seconds:.1f} times faster than AutoGluon")
    print(
        f"  first and last quarter: {paces[:quarter].median():.2f} and {paces[-quarter:].median():.2f} s an origin, ",
        end="",
    )
    print(f"{memory.iloc[: len(memory) // 4].median():.2f} and {memory.iloc[-len(memory) // 4 :].median():.2f} GiB")


def year() -> None:
    backfill(365)


def network() -> None:
    print(f"A night on 400 stations takes {nights('400')[1] / nights('rivers')[1]:.1f} times a night on 20")


def large() -> None:
    print(f"A night on 2,000 stations takes {nights('2000')[1] / nights('400')[1]:.1f} times a night on 400")


def history() -> None:
    print(f"A night with ten times the history takes {nights('history')[1] / nights('rivers')[1]:.2f} times as long")


def commands() -> None:
    """Every other command, on the projects that the nights leave. `whatif` has a benchmark of its own."""
    for name in ("rivers", "400"):
        nights(name)
        folder, first_file = WORK / name, min((WORK / f"{name}-files").iterdir())
        lab = WORK / f"{name}-lab.csv"
        pd.read_csv(first_file).iloc[::42].to_csv(lab, index=False)
        for label, arguments in {
            "inspect": ("inspect", first_file, "--timezone", "UTC"),
            "score": ("score", folder),
            # The 400 stations have more readings than a sheet holds.
            "export of latest and risks": ("export", folder, WORK / f"{name}.xlsx", "--tables", "latest,risks"),
            "export of readings to CSV": ("export", folder, WORK / f"{name}.csv", "--tables", "readings"),
            "reread": ("reread", folder, f"{name}-files"),
            "add": ("add", folder, lab),
        }.items():
            seconds, memory = measure(WQCAST, *arguments)
            print(f"{name}: {label} {seconds:.1f} s, {memory.max():.1f} GiB")
    print(f"--help {measure(WQCAST, '--help')[0]:.2f} s")
    print(f"demo {measure(WQCAST, 'demo', WORK / 'demo')[0]:.1f} s")
    seconds, memory = measure(sys.executable, "-c", FROM_PYTHON, min((WORK / "rivers-files").iterdir()))
    print(f"wqcast.forecast on rivers: {seconds:.1f} s, {memory.max():.1f} GiB, ", end="")
    print(f"{seconds / nights('rivers')[0]:.2f} of a first run's time")


if __name__ == "__main__":
    WORK.mkdir(parents=True)
    sys.stdout.reconfigure(line_buffering=True)
    parts = {part.__name__: part for part in (nightly, backfill, year, network, large, history, commands)}
    for name in sys.argv[2:] or parts:
        parts[name]()
