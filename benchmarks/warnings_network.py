"""Backfill 400 real stations, then score the next-day warnings and time them beside the other stages.

python benchmarks/warnings_network.py FOLDER [--stations 400] [--models NAMES] [--every 2d] [--to DAY]
"""

import argparse
import json
import subprocess
from pathlib import Path

import pandas as pd
from classifiers_data import network
from warnings_new import report_new
from warnings_skill import report

from wq_models.forecasters.registry import DEFAULT_MODELS

SETTINGS = """timezone = "Asia/Shanghai"
sources = [{ name = "readings", path = "readings.csv" }]

[groups.rivers]
targets = ["ph", "do", "nh3n", "tp"]
step = "4h"
horizon = "3d"
limits = [{ preset = "gb3838-iii" }]

[stations]
"""
ORIGINS = ["--from", "2021-06-02", "--retrain-every", "24d"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--stations", type=int, default=400)
    parser.add_argument("--models", default=",".join(DEFAULT_MODELS))
    parser.add_argument("--every", default="2d")
    parser.add_argument("--to", default="2021-08-11")
    arguments = parser.parse_args()
    folder, (readings, lakes) = arguments.folder, network()
    folder.mkdir(parents=True)
    readings = readings[readings.station.isin(readings.station.unique()[: arguments.stations])]
    readings.drop(columns="published_class").to_csv(folder / "readings.csv", index=False)
    kinds = "".join(f'"{name}" = {{ kind = "lake" }}\n' for name in lakes)
    (folder / "wqcast.toml").write_text(SETTINGS + kinds, "utf-8")
    options = [*ORIGINS, "--to", arguments.to, "--every", arguments.every, "--models", arguments.models]
    subprocess.run(["wqcast", "backfill", folder, *options], check=True)
    report([folder])
    report_new([folder])
    run = pd.read_parquet(folder / "output" / "runs").iloc[-1]
    stages = json.loads(run.stage_seconds)
    print("Seconds per origin:", {name: round(s / int(run.origins), 3) for name, s in stages.items()})


if __name__ == "__main__":
    main()
