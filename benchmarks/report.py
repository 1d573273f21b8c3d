"""CPU time of the morning page and of `wqcast status`, on made-up outputs: python benchmarks/report.py"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from wqcast.tasks.project import Project
from wqcast.tasks.report import write_report

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.outputs import AS_OF, Night

NIGHTS = 1100


def add_years(project: Project, tonight: pd.Timestamp) -> None:
    """Earlier nights, as links to tonight's files."""
    for table in ("forecasts", "risks", "classes", "weights", "metrics", "runs", "quality"):
        for path in list((project.output / table).iterdir()):
            day = next(part[:8] for part in path.name.split(".") if part[:8].isdigit())
            for earlier in pd.date_range(end=tonight - pd.Timedelta(days=2), periods=NIGHTS - 1):
                os.link(path, path.with_name(path.name.replace(day, f"{earlier:%Y%m%d}")))


def cpu(work: Callable[..., object], *arguments: object) -> float:
    """The least of three runs, child processes included."""
    times = []
    for _ in range(3):
        before = time.process_time() + sum(os.times()[2:4])
        work(*arguments)
        times.append(time.process_time() + sum(os.times()[2:4]) - before)
    return min(times)


def python(*arguments: str) -> None:
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    if done.stderr:
        raise RuntimeError(done.stderr)


def main() -> None:
    floor = cpu(python, "-c", "import pandas")
    print(f"Starting Python and importing pandas: {floor:.2f} s")
    print("stations  nights  page s  page MB  status s  times that start")
    tonight = AS_OF + (pd.Timestamp.now("UTC") - AS_OF).floor("4h")
    for count in (20, 400):
        with tempfile.TemporaryDirectory() as folder:
            night = Night(Path(folder), [f"station {at}" for at in range(count)], as_of=tonight)
            for at in range(0, count, 10):
                night.alert(f"station {at}", "do", [3, 4]).stale(f"station {at + 1}", "tp")
                night.fault(f"station {at + 2}", "ph", "flat line")
            project = night.publish()
            for nights in (1, NIGHTS):
                if nights > 1:
                    add_years(project, tonight)
                page = cpu(write_report, project)
                status = cpu(python, "-c", "from wqcast.deployments.cli import main; main()", "status", folder)
                size = project.report.stat().st_size / 1e6
                print(f"{count:8} {nights:7} {page:7.2f} {size:8.2f} {status:9.2f} {status / floor:17.1f}")


if __name__ == "__main__":
    main()
