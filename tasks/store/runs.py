"""A run's outcome, and its row in `runs`."""

import errno
import json
import platform
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from wqcast.tasks.errors import RunFailed, UserError
from wqcast.tasks.project import Project
from wqcast.tasks.store.atomic import Damaged, is_full
from wqcast.tasks.store.digests import fingerprint
from wqcast.tasks.store.tables import Output

OK, PARTIAL, FAILED = "ok", "partial", "failed"
NIGHTLY, BACKFILL = "nightly", "backfill"
PACKAGES = ("wqcast", "prefect", "great-expectations", "torch", "numpy", "pandas", "pyarrow", "lightgbm")
MAX_MESSAGES = 50  # of one kind about one group or source; every origin of a backfill may have its own
DIED = "The run never finished: it was killed, the machine stopped or the disk was full."


def explain(error: BaseException) -> str:
    if isinstance(error, UserError | RunFailed | Damaged):
        return str(error)
    if is_full(error):
        return "The disk is full. What was published before is intact; free some space and run again."
    if isinstance(error, OSError) and error.errno == errno.EROFS:
        return "The disk is read-only. What was published before is intact; make it writable and run again."
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, KeyboardInterrupt):
        return "The run was interrupted."
    return f"{type(error).__name__}: {error}" if isinstance(error, Exception) else "The run was stopped."


@dataclass
class Run:
    """`problems` make the outcome partial: a source or model failed, or a series is stale. `notices` do not.

    `published` has the `as_of` of each group that a live run forecast, and `kept` of each whose issued forecast
    stays. `stale_problems` and `source_problems` repeat those of the problems that are of their kind. A `late` run is
    older than the newest forecast. An `interrupted` one was stopped on purpose. `noted_about` has the group or source
    that each noted message begins with.
    """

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
    published: dict[str, pd.Timestamp] = field(default_factory=dict)
    kept: dict[str, pd.Timestamp] = field(default_factory=dict)
    stale_problems: list[str] = field(default_factory=list)
    source_problems: list[str] = field(default_factory=list)
    late: bool = False
    crashed: bool = False
    interrupted: bool = False
    report: Path | None = None
    noted_about: dict[str, str] = field(default_factory=dict, repr=False)
    _noted: Counter[tuple[str, bool]] = field(default_factory=Counter, repr=False)

    @property
    def outcome(self) -> str:
        return FAILED if self.failure else PARTIAL if self.problems else OK

    def note(self, where: str, problems: list[str], notices: list[str]) -> list[str]:
        """Add messages about a group or source, each once. Returns the problems that were added."""
        before = len(self.problems)
        for lines, messages in ((self.problems, problems), (self.notices, notices)):
            kind = where, lines is self.problems
            for message in messages:
                text = message if self._noted[kind] < MAX_MESSAGES else "and more, which are not listed."
                if (line := f"{where}: {text}") not in lines:
                    lines.append(line)
                    self.noted_about[line] = where
                    self._noted[kind] += 1
        return self.problems[before:]

    def fail(self, error: BaseException) -> None:
        """The first failure is the cause; later ones follow from it."""
        if not self.failure:
            self.failure, self.crashed = explain(error), not isinstance(error, Exception)
            self.interrupted = isinstance(error, KeyboardInterrupt)

    def cancel(self) -> None:
        """Someone stopped the run on purpose, so nobody needs to be told."""
        self.failure, self.crashed, self.interrupted = "The run was cancelled.", False, True

    @contextmanager
    def timed(self, name: str) -> Iterator[None]:
        """Add the time spent inside to a stage's total."""
        started = time.perf_counter()
        try:
            yield
        finally:
            self.stage_seconds[name] = round(self.stage_seconds.get(name, 0) + time.perf_counter() - started, 3)

    @property
    def file_name(self) -> str:
        return f"{self.started_at:%Y%m%dT%H%M%S%fZ}.{self.run_id}.parquet"


def records_of(project: Project, table: str, run_id: str) -> list[Path]:
    """A run's files in `runs` or `quality`."""
    return sorted((project.output / table).glob(f"*.{run_id}.parquet"))


def _replace_earlier_attempts(project: Project, run: Run) -> None:
    """A retry in the Prefect UI keeps the run's id, so it takes over the rows, and says how the attempt had ended."""
    output = Output(project)
    for table in ("quality", "runs"):
        for path in records_of(project, table, run.run_id):
            if path.name != run.file_name:
                earlier = output.read_arrow([path], ["outcome", "problems"], damaged=[]) if table == "runs" else None
                for row in earlier.to_pylist() if earlier else ():
                    run.notices.append(" ".join([f"The attempt before this one: {row['outcome']}.", *row["problems"]]))
                output.remove(path)


def record_run(project: Project, run: Run, settings_known: bool = True) -> None:
    _replace_earlier_attempts(project, run)
    row = vars(run) | {
        "finished_at": pd.Timestamp.now("UTC").as_unit("us"),
        "outcome": run.outcome,
        "problems": [run.failure, *run.problems] if run.failure else run.problems,
        "stage_seconds": json.dumps(run.stage_seconds),
        "settings_fingerprint": fingerprint(project.settings.model_dump_json()) if settings_known else None,
        "versions": json.dumps({"python": platform.python_version(), **{name: version(name) for name in PACKAGES}}),
    }
    Output(project).write("runs", run.file_name, pd.DataFrame([row]))


def check_stored(project: Project) -> None:
    """Refuse, before anything is written, a project that a newer release has run in."""
    output = Output(project)
    for path in [*sorted((output.folder / "runs").glob("*.parquet"))[-1:], *output.files("latest")]:
        output.metadata(path.parent.name, path.name)
