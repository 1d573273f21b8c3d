"""A run's outcome, and its row in `runs`."""

import json
import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.metadata import version

import pandas as pd

from wqcast.tasks.fingerprint import fingerprint
from wqcast.tasks.project import Project
from wqcast.tasks.publish.tables import Output

OK, PARTIAL, FAILED = "ok", "partial", "failed"
PACKAGES = ("wqcast", "prefect", "great-expectations", "torch", "numpy", "pandas", "pyarrow", "lightgbm")


@dataclass
class Run:
    """`problems` make the outcome partial: a source or model failed, or a series is stale. `notices` do not."""

    run_id: str
    kind: str
    started_at: pd.Timestamp = field(default_factory=lambda: pd.Timestamp.now("UTC").as_unit("us"))
    as_of: pd.Timestamp | None = None
    origins: int = 0
    problems: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    failure: str | None = None
    stage_seconds: dict[str, float] = field(default_factory=dict)
    data_fingerprint: str = ""
    summary: list[str] = field(default_factory=list)

    @property
    def outcome(self) -> str:
        return FAILED if self.failure else PARTIAL if self.problems else OK

    def note(self, where: str, problems: list[str], notices: list[str]) -> None:
        """Add messages, each once."""
        for said, messages in ((self.problems, problems), (self.notices, notices)):
            said.extend(line for line in dict.fromkeys(f"{where}: {each}" for each in messages) if line not in said)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            self.stage_seconds[name] = round(self.stage_seconds.get(name, 0) + time.perf_counter() - started, 3)

    @property
    def file_name(self) -> str:
        return f"{self.started_at:%Y%m%dT%H%M%S%fZ}.{self.run_id}.parquet"


def record_run(project: Project, run: Run) -> None:
    row = vars(run) | {
        "finished_at": pd.Timestamp.now("UTC").as_unit("us"),
        "outcome": run.outcome,
        "problems": [run.failure, *run.problems] if run.failure else run.problems,
        "stage_seconds": json.dumps(run.stage_seconds),
        "settings_fingerprint": fingerprint(project.settings.model_dump_json()),
        "versions": json.dumps({"python": platform.python_version(), **{name: version(name) for name in PACKAGES}}),
    }
    Output(project).write("runs", run.file_name, pd.DataFrame([row]))
