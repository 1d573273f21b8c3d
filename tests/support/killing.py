"""Killing a run or a backfill at a random moment, and checking what it leaves."""

import shutil
import time
from pathlib import Path

from support.processes import assert_tables_sound, until, wqcast
from support.projects import RESULTS, assert_same, write_project
from wqcast.flows.backfill import backfill
from wqcast.flows.nightly import nightly

LIMIT = 'limits = [{ parameter = "do", lower = 7 }]'
SPAN = "2024-02-22", "2024-02-26"


class Trials:
    """A project that has had one night, and what the command makes of it when nothing interrupts it.

    The killed command has its own server and two workers. The flow that finishes its job runs in this process.
    """

    def __init__(self, root, kind):
        self.root, self.kind = Path(root), kind
        self.arguments = ["--as-of", "latest"] if kind == "run" else ["--from", SPAN[0], "--to", SPAN[1]]
        self.start = write_project(self.root / "start", models=["persistence", "pooled-mlp"], group=LIMIT)
        nightly(self.start, "2024-02-24")
        self.whole = self._copy("whole")
        with wqcast(kind, self.whole, *self.arguments) as command:
            began = self._under_way(command)
            until(lambda: not list(self.whole.glob("state/running/*")))
            self.seconds = time.monotonic() - began
            assert command.finish() == 0, command.output

    def _copy(self, name):
        folder = shutil.copytree(self.start, self.root / name)
        _set_workers(folder, 1, 2)
        return folder

    def _under_way(self, command):
        command.says("New readings")
        return time.monotonic()

    def kill(self, share, everything=False):
        """Kill the command once `share` of its working time has passed. Returns whether it was still running."""
        folder = self._copy(f"killed-{time.monotonic_ns()}")
        with wqcast(self.kind, folder, *self.arguments) as command:
            self._under_way(command)
            time.sleep(share * self.seconds)
            command.kill(everything)
        unfinished = bool(list(folder.glob("state/running/*")))
        assert_tables_sound(folder)
        _set_workers(folder, 2, 1)
        run = nightly(folder, "latest") if self.kind == "run" else backfill(folder, *SPAN)
        assert run.outcome == "ok"
        assert_tables_sound(folder)
        assert_same(folder, self.whole, [*RESULTS, "latest", "readings", "metrics", "components"])
        return unfinished


def _set_workers(folder, old, new):
    settings = folder / "wqcast.toml"
    settings.write_text(settings.read_text().replace(f"workers = {old}", f"workers = {new}"))
