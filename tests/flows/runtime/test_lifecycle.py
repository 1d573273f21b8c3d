"""What a night does when things go wrong, and what it keeps."""

import errno
import os
import shutil
import sys
import time
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

from support.processes import WQCAST, assert_tables_sound, started
from support.projects import END, assert_same, simulated_readings, table, write_project
from support.webhook import webhook
from wq_models.ensemble.member import MemberJob
from wq_models.forecasters.baselines import SeasonalNaive
from wqcast.flows import stages
from wqcast.flows.backfill import backfill
from wqcast.flows.nightly import nightly
from wqcast.tasks.errors import RunFailed, UserError
from wqcast.tasks.ingest import IngestResult
from wqcast.tasks.project import Project
from wqcast.tasks.store import atomic, checkpoints
from wqcast.tasks.store.runs import MAX_MESSAGES, Run

DAILY = '[groups.daily]\ntargets = ["ph"]\nstep = "1d"\nhorizon = "2d"\nmodels = ["persistence"]'


def files(folder, *patterns):
    found = (path for pattern in patterns for path in Path(folder).glob(pattern))
    return {path: path.read_bytes() for path in found if path.is_file()}


def broken(*_, **__):
    raise ValueError("out of order")


def test_a_group_that_fails_costs_only_itself(make_project, monkeypatch):
    folder, plan = make_project(more=DAILY), stages.plan_members
    monkeypatch.setattr(stages, "plan_members", lambda origin: broken() if origin.name == "rivers" else plan(origin))
    run = nightly(folder, "latest")
    assert (run.outcome, run.problems) == ("partial", ["rivers: failed: ValueError: out of order"])
    assert set(table(folder, "forecasts").group) == {"daily"}
    assert table(folder, "status").outlook.tolist() == ["no limit", "no limit", "unknown"]

    monkeypatch.setattr(stages, "plan_members", broken)
    with pytest.raises(RunFailed, match=r"No forecast could be published.*out of order"):
        nightly(folder, "latest")
    assert list(table(folder, "runs").outcome) == ["partial", "failed"]
    assert table(folder, "status").why.tolist() == ["run failed", "run failed", "group not forecast"]


def test_a_partly_failed_run_is_not_a_completed_one(make_project, monkeypatch):
    folder = make_project(models=["persistence", "seasonal-naive"])
    assert nightly(folder, "latest", return_state=True).is_completed()
    monkeypatch.setattr(SeasonalNaive, "predict", broken)
    state = nightly(folder, "latest", return_state=True)
    assert state.is_failed() and state.name == "Partial" and "seasonal-naive do failed" in state.message
    assert set(table(folder, "forecasts").model) == {"persistence"}


@pytest.mark.parametrize(("outages", "attempts", "result"), [(2, 3, "ok"), (9, 3, "partial")])
def test_a_source_that_is_away_is_tried_again(make_project, monkeypatch, outages, attempts, result):
    folder, calls, real = make_project(operations="workers = 1\nretry_seconds = [0, 0.01]"), [], stages.ingest_source
    nightly(folder, "latest")

    def flaky(project, source, now):
        calls.append(now)
        away = IngestResult(source.name, problems=["no answer"], retry=True)
        return away if len(calls) <= outages else real(project, source, now)

    monkeypatch.setattr(stages, "ingest_source", flaky)
    assert (nightly(folder, "latest").outcome, len(calls)) == (result, attempts)


def test_a_bad_file_is_not_tried_again(make_project, monkeypatch):
    folder, calls, real = make_project(operations="workers = 1\nretry_seconds = [0]"), [], stages.ingest_source
    monkeypatch.setattr(stages, "ingest_source", lambda *given: calls.append(given) or real(*given))
    (Path(folder) / "readings.csv").write_text("")
    with pytest.raises(RunFailed, match=r"readings\.csv"):
        nightly(folder)
    assert len(calls) == 1


def test_a_late_run_replaces_nothing_current(make_project):
    folder = make_project(more=DAILY)
    nightly(folder, "2024-02-28T13:00")
    current = (
        "output/report.html",
        "output/latest/*",
        "output/status/*",
        "output/readings/*",
        "output/forecasts/*",
        "state/lineages/**/*",
    )
    before = files(folder, *current)
    # The daily group's origin is the newer run's too.
    run = nightly(folder, "2024-02-28T02:00")
    assert run.late and run.report is None and run.outcome == "ok"
    after = files(folder, *current)
    assert [path.name for path in after.keys() - before.keys()] == ["rivers.20240228T0000Z.parquet"]
    assert before.items() <= after.items() and list(run.kept) == ["daily"]


def test_the_report_follows_a_failed_night_and_cannot_fail_one(make_project, monkeypatch):
    folder = make_project()
    with pytest.raises(RunFailed, match="2024-02-29 20:00"):
        nightly(folder)
    assert "2024-02-29 20:00" in Project.open(folder).report.read_text(encoding="utf-8")
    monkeypatch.setattr(stages, "write_report", broken)
    assert nightly(folder, "latest").problems == ["report: could not be written: ValueError: out of order"]
    assert list(table(folder, "runs").outcome) == ["failed", "partial"]


def test_a_newer_format_is_refused_before_anything_is_written(make_project):
    folder = make_project()
    nightly(folder, "2024-02-27")
    path = next((Path(folder) / "output" / "runs").iterdir())
    pq.write_table(pq.read_table(path).replace_schema_metadata({atomic.FORMAT_KEY: "99"}), path)
    before = files(folder, "**/*")
    for call in (lambda: nightly(folder, "latest"), lambda: backfill(folder, "2024-02-20", "2024-02-21")):
        with pytest.raises(UserError, match=r"format 99.*Upgrade wqcast"):
            call()
    assert files(folder, "**/*") == before


def test_a_newer_checkpoint_is_refused_and_kept(make_project, monkeypatch):
    folder = make_project()
    with monkeypatch.context() as newer:
        newer.setattr(checkpoints, "FORMAT", 99)
        nightly(folder, "2024-02-27")
    before = files(folder, "state/lineages/**/*")
    with pytest.raises(UserError, match="format 99"):
        nightly(folder, "latest")
    assert files(folder, "state/lineages/**/*") == before


@pytest.mark.parametrize("damage", [lambda data: data[:100], lambda data: data[:-4] + b"\x01\x02\x03\x04"])
def test_a_damaged_checkpoint_is_rebuilt_with_a_notice(make_project, damage):
    folder, fresh = make_project(), make_project()
    nightly(folder, "2024-02-27")
    [(path, data)] = files(folder, "state/lineages/**/*").items()
    path.write_bytes(damage(data))
    run = nightly(folder, "latest")
    assert run.outcome == "ok" and any("was damaged" in line for line in run.notices)
    nightly(fresh, "latest")
    assert_same(folder, fresh, ["latest"])


def test_an_io_error_costs_that_night_and_no_checkpoint(make_project, monkeypatch):
    folder, whole, read = make_project(), make_project(), Path.read_bytes
    for each in (folder, whole):
        for day in (26, 27):
            nightly(each, f"2024-02-{day}")
    before = files(folder, "state/lineages/**/*")

    def failing(path):
        if path.suffix == checkpoints.SUFFIX:
            raise OSError(errno.EIO, "Input/output error", str(path))
        return read(path)

    with monkeypatch.context() as fault:
        fault.setattr(Path, "read_bytes", failing)
        with pytest.raises(RunFailed, match=r"safetensors: Input/output error"):
            nightly(folder, "latest")
    assert files(folder, "state/lineages/**/*") == before
    for each in (folder, whole):
        nightly(each, "latest")
    assert_same(folder, whole)


def test_a_member_that_fails_for_one_night_continues_from_its_weights(make_project, monkeypatch):
    folder, run, actions = make_project(models=["persistence", "seasonal-naive"]), MemberJob.run, []
    nightly(folder, "2024-02-26")
    monkeypatch.setattr(MemberJob, "run", lambda job: job.failed("no") if "naive" in job.label else run(job))
    assert nightly(folder, "2024-02-27").outcome == "partial"
    monkeypatch.setattr(MemberJob, "run", lambda job: (actions.append(job.action), run(job))[1])
    assert nightly(folder, "2024-02-28").outcome == "ok" and actions == ["continue", "continue"]


def test_a_retry_keeps_what_the_first_attempt_stored_and_said(make_project, monkeypatch, capsys):
    folder, real, calls = make_project(operations="workers = 1\nretry_seconds = [0]"), stages.ingest_source, []

    def half_done(*arguments, **options):
        calls.append(found := real(*arguments, **options))
        return replace(found, problems=["no answer"], notices=["a remark"], retry=True) if len(calls) == 1 else found

    monkeypatch.setattr(stages, "ingest_source", half_done)
    run = nightly(folder, "latest")
    assert (run.outcome, len(calls)) == ("ok", 2) and "source readings: a remark" in run.notices
    assert "New readings: 960" in capsys.readouterr().err


def test_damaged_table_files_are_named_and_do_not_stop_the_next_night(make_project):
    folder = make_project(group='limits = [{ parameter = "do", lower = 5 }]')
    nightly(folder, "2024-02-27")
    damaged = files(folder, "output/*/[!@]*.parquet")
    for path, data in damaged.items():
        path.write_bytes(data[:50])
    run = nightly(folder, "latest")
    assert [line.split(":")[0] for line in run.problems if "backup" in line] == ["forecasts", "risks", "classes"]
    for path in damaged:
        assert any(line.startswith(f"{path.parent.name}: {path.name} was") for line in run.problems + run.notices)
    assert len(files(folder, "state/damaged/*")) == len(damaged) and table(folder, "latest").q50.notna().all()
    assert_tables_sound(folder)
    assert len(table(folder, "readings")) == 960 and nightly(folder, "latest").outcome == "ok"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="takes away the right to write as Linux does")
def test_a_read_only_project_is_reported_and_its_status_is_a_failure(tmp_path, prefect_server):
    readings = simulated_readings(end=pd.Timestamp.now("UTC").tz_localize(None).floor("4h"))
    folder = write_project(tmp_path / "p", readings, operations='workers = 1\nnotify = [{ url_env = "HOOK" }]')
    with webhook() as hook, pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOOK", hook.url)
        assert nightly(folder).outcome == "ok"
        for path in Path(folder).rglob("*"):
            path.chmod(0o555)
        # Permissions do not bind root until it gives up that privilege.
        bound = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
        for name, expected in (("run", "Permission denied"), ("status", "read-only")):
            with started([*bound, *WQCAST, name, folder], tmp_path / "log") as command:
                assert command.finish() == 1 and expected in command.output and "Traceback" not in command.output
    assert ["the run failed" in each["subject"] for each in hook.heard] == [True]


def test_retention_spares_forecasts_and_readings(make_project):
    folder = make_project(operations='workers = 1\nkeep_checkpoints = 2\nkeep_members = "10d"')
    backfill(folder, "2024-02-20", "2024-02-20")
    for day in (25, 26):
        nightly(folder, f"2024-02-{day}")
    readings = len(table(folder, "readings"))
    for path in files(folder, "output/*/*", "state/lineages/**/*"):
        os.utime(path, (time.time() - 400 * 86_400,) * 2)
    nightly(folder, "2024-02-27")
    assert table(folder, "forecasts").as_of.nunique() == 4 and len(table(folder, "readings")) > readings
    assert list(table(folder, "members").as_of.dt.day.unique()) == [27]
    assert [path.parts[-3] for path in files(folder, "state/lineages/**/*")] == ["live", "live"]


@pytest.mark.parametrize("writes", [0, 2, 5, 8, 11])
def test_a_disk_that_fills_at_any_write_loses_nothing(make_project, monkeypatch, writes):
    folder, whole = make_project(), make_project()
    for each in (folder, whole):
        nightly(each, "2024-02-27")
        simulated_readings(end=END + pd.Timedelta("1D"), seed=1).to_csv(Path(each) / "readings.csv", index=False)
    done, fsync = [], os.fsync

    def filling(file):
        if len(done) >= writes:
            raise OSError(errno.ENOSPC, "No space left on device")
        done.append(fsync(file))

    with monkeypatch.context() as full:
        full.setattr(os, "fsync", filling)
        with pytest.raises(RunFailed, match="disk is full"):
            nightly(folder, "latest")
    assert not files(folder, "*/.staging/*")
    for each in (folder, whole):
        nightly(each, "latest")
    assert_same(folder, whole)
    assert list(table(folder, "runs").outcome) == ["ok", "failed", "ok"]


def test_a_copy_of_a_project_carries_on_like_the_original(make_project, tmp_path):
    folder = make_project()
    nightly(folder, "2024-02-27")
    copy = shutil.copytree(folder, tmp_path / "copy {x} 水")
    for each in (folder, copy):
        nightly(each, "latest")
    assert_same(folder, copy)


def test_a_runs_messages_are_bounded():
    run = Run("id", "backfill")
    run.note("rivers", [f"fault {number}" for number in range(500)], [])
    run.note("air", ["fault", "fault"], [])
    assert len(run.problems) == MAX_MESSAGES + 2 and run.problems[-1] == "air: fault"


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ('schedule = "nightly"', "five fields"),
        ('schedule = "0 2 31 2 *"', "five fields"),
        ('schedule = "0 2 * * 5L"', "Prefect cannot schedule"),
        ('schedule = "0 2 LW * *"', "Prefect cannot schedule"),
        ('schedule = "0 2 15 * 5#2"', "Prefect cannot schedule"),
        ("workers = 0", "greater than"),
        ('dask = "yes"', "scheduler's address"),
        ('notify = [{ url_env = "A" }, { url_env = "A" }]', "same address"),
        ("notify = [{}]", "either url_env or block"),
        ('notify = [{ url_env = "https://hooks/s3cret" }]', "name of an environment variable"),
    ],
)
def test_mistakes_in_operations_are_named(make_project, line, remedy):
    with pytest.raises(UserError, match=f"operations.*{remedy}") as refused:
        nightly(make_project(operations=line))
    assert "s3cret" not in str(refused.value)
