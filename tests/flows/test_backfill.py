"""Backfills: what they skip, redo, resume and leave alone."""

from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from support.processes import until
from support.projects import assert_same, simulated_readings, table
from wq_models.ensemble.member import MemberJob
from wqcast.flows.backfill import backfill
from wqcast.flows.nightly import nightly
from wqcast.flows.reporting import progress
from wqcast.tasks.errors import RunFailed, UserError
from wqcast.tasks.interpolate.timeline import Timeline
from wqcast.tasks.lineages import backfill as backfill_lineage
from wqcast.tasks.lineages import empty_origins

SPAN = ("2024-02-20", "2024-02-25")
BASELINES = ["persistence", "seasonal-naive"]
LEARNING = ["persistence", "pooled-mlp"]


def contents(folder, *patterns):
    return {path: path.read_bytes() for pattern in patterns for path in Path(folder).glob(pattern)}


def fail_at(monkeypatch, owner, name, number, error):
    """Make a function raise at its `number`th call."""
    real, calls = getattr(owner, name), []

    def failing(*arguments):
        calls.append(None)
        if len(calls) == number:
            raise error
        return real(*arguments)

    monkeypatch.setattr(owner, name, failing)


def test_past_years_come_out_the_same_beside_newer_models(make_project):
    readings, span = simulated_readings(days=460), ("2022-12-28", "2023-01-05", "4d")
    used, fresh = (make_project(readings, models=LEARNING) for _ in range(2))
    nightly(used, "latest")
    live = ("output/report.html", "output/latest/*", "output/readings/*", "state/lineages/live/*/*")
    before = contents(used, *live)
    run = backfill(used, *span)
    backfill(fresh, *span)
    assert contents(used, *live) == before and not (Path(fresh) / "output" / "report.html").exists()
    pd.testing.assert_frame_equal(
        table(used, "forecasts").query("kind == 'backfill'"), table(fresh, "forecasts"), check_exact=True
    )
    assert run.summary[0].startswith("rivers do: skill over persistence")


def test_a_repeat_does_nothing_and_a_longer_period_does_only_the_rest(make_project):
    folder, whole = make_project(models=LEARNING), make_project(models=LEARNING)
    assert backfill(folder, "2024-02-20", "2024-02-23").origins == 4
    before = contents(folder, "output/forecasts/*")
    assert backfill(folder, "2024-02-20", "2024-02-23").origins == 0
    assert backfill(folder, *SPAN).origins == 2
    assert before.items() <= contents(folder, "output/forecasts/*").items()
    backfill(whole, *SPAN)
    assert_same(folder, whole)


def test_a_correction_redoes_only_what_it_touched(make_project, monkeypatch):
    monkeypatch.setattr(backfill_lineage, "KEEP_EVERY", 2)
    readings = simulated_readings()
    folder = make_project(readings, models=LEARNING)
    backfill(folder, *SPAN)
    readings.loc[readings.time == "2024-02-28 08:00", "do"] += 0.5
    readings.to_csv(Path(folder) / "readings.csv", index=False)
    assert backfill(folder, *SPAN).origins == 0

    before = contents(folder, "output/forecasts/*")
    readings.loc[readings.time == "2024-02-23 20:00", "do"] += 0.5
    readings.to_csv(Path(folder) / "readings.csv", index=False)
    # The 23rd is replayed from the checkpoint of the 22nd, but not published again.
    assert backfill(folder, *SPAN).origins == 3
    changed = [path.name[7:15] for path, data in sorted(before.items()) if path.read_bytes() != data]
    assert changed == ["20240224", "20240225"]
    backfill(whole := make_project(readings, models=LEARNING), *SPAN)
    assert_same(folder, whole)


def test_an_issued_forecast_stays_unless_asked(make_project):
    folder = make_project()
    nightly(folder, "2024-02-22")
    issued = contents(folder, "output/forecasts/*", "output/members/*")
    assert any("--overwrite" in line for line in backfill(folder, *SPAN).notices)
    assert issued.items() <= contents(folder, "output/*/*").items()
    backfill(folder, *SPAN, overwrite=True)
    assert set(table(folder, "forecasts").kind) == set(table(folder, "verified").kind) == {"backfill"}
    assert list(table(folder, "superseded").as_of.dt.day.unique()) == [22]
    nightly(folder, "2024-02-24")
    assert list(table(folder, "forecasts").query("kind == 'issued'").as_of.dt.day.unique()) == [24]


def test_an_interrupted_backfill_resumes_even_past_a_failed_model(make_project, monkeypatch):
    folder, whole = make_project(models=BASELINES), make_project(models=BASELINES)
    with monkeypatch.context() as faults:
        fail_at(faults, backfill_lineage, "publish_origin", 5, KeyboardInterrupt())
        run, calls = MemberJob.run, []

        def failing_once(job):
            calls.append(job.brief.model)
            fails = job.brief.model == "seasonal-naive" and calls.count("seasonal-naive") == 2
            return job.failed("out of order") if fails else run(job)

        faults.setattr(MemberJob, "run", failing_once)
        with pytest.raises(KeyboardInterrupt):
            backfill(folder, *SPAN)
    resumed = backfill(folder, *SPAN)
    assert resumed.origins == 2 and "Repeat the backfill" in resumed.problems[0]
    # The origins after the failure continued from its state, so they are redone with it.
    repeated = backfill(folder, *SPAN)
    assert (repeated.origins, repeated.outcome) == (5, "ok")
    backfill(whole, *SPAN)
    assert_same(folder, whole)


def test_a_damaged_checkpoint_costs_only_time(make_project):
    folder, whole = make_project(models=BASELINES), make_project(models=BASELINES)
    backfill(folder, "2024-02-20", "2024-02-23")
    max(Path(folder).glob("state/lineages/*/*/*")).write_bytes(b"damaged")
    run = backfill(folder, *SPAN)
    assert run.origins == 3 and any("was damaged" in line for line in run.notices)
    backfill(whole, *SPAN)
    assert_same(folder, whole)


def test_retrain_every_holds_the_models_in_between(make_project, monkeypatch):
    actions, run = [], MemberJob.run
    monkeypatch.setattr(MemberJob, "run", lambda job: (actions.append(job.action), run(job))[1])
    folder = make_project(simulated_readings(days=100))
    backfill(folder, *SPAN, retrain_every="3d")
    assert actions == ["search", "hold", "hold", "continue", "hold", "hold"]
    assert table(folder, "forecasts").as_of.nunique() == 6


def test_origins_without_fresh_readings_are_counted(make_project):
    readings = simulated_readings()
    folder = make_project(readings[~readings.time.between("2024-02-05", "2024-02-22")])
    assert any("had no series fresh enough" in line for line in backfill(folder, *SPAN).notices)
    assert backfill(folder, *SPAN).origins == 0
    with pytest.raises(RunFailed, match="None was fresh"):
        backfill(folder, "2020-01-01", "2020-01-03")


def test_empty_origins_are_not_worked_through(make_project, monkeypatch):
    readings = pd.concat([simulated_readings(days=2, end=pd.Timestamp("2004-01-01")), simulated_readings(days=3)])
    folder, at, looked = make_project(readings), Timeline.at, []
    monkeypatch.setattr(Timeline, "at", lambda timeline, moment: (looked.append(moment), at(timeline, moment))[1])
    run = backfill(folder, "1926-01-01", "2025-12-31")
    made = set(table(folder, "forecasts").as_of)
    assert len(looked) < 80 and f"{36_525 - len(made):,} of 36,525 origins had no series" in "".join(run.notices)
    # Near the readings, the same origins are forecast as when each is tried.
    monkeypatch.setattr(empty_origins, "LONG_GAP", 10**6)
    tried = make_project(readings)
    backfill(tried, "2003-12-25", "2004-01-10")
    backfill(tried, "2024-02-22", "2024-03-10")
    assert made == set(table(tried, "forecasts").as_of)


def test_a_correction_that_leaves_nothing_to_forecast_withdraws_the_forecast(make_project):
    folder = make_project()
    backfill(folder, *SPAN)
    before = set(table(folder, "forecasts").as_of)
    log = '[[checks.maintenance]]\nstation = "{}"\nfrom = 2024-02-01 00:00:00\nto = 2024-02-23 00:00:00\n'
    with (Path(folder) / "wqcast.toml").open("a") as settings:
        settings.write(log.format("A") + log.format("B"))
    backfill(folder, *SPAN)
    assert set(table(folder, "forecasts").as_of) < before
    backfill(whole := make_project(more=log.format("A") + log.format("B")), *SPAN)
    assert_same(folder, whole)


def test_progress_names_the_time_left(make_project, monkeypatch, capsys):
    folder = make_project()
    # On this clock, each origin takes a minute.
    clock = SimpleNamespace(monotonic=lambda: 60 * len(contents(folder, "output/forecasts/rivers*")))
    monkeypatch.setattr(progress, "time", clock)
    backfill(folder, *SPAN)
    said = capsys.readouterr().err
    assert "rivers: 3 of 6 origins, about 0:03:00 left" in said and "rivers: 6 of 6 origins\n" in said


def test_a_group_that_fails_costs_only_itself(make_project, monkeypatch):
    folder = make_project(
        more='[groups.daily]\ntargets = ["ph"]\nstep = "1d"\nhorizon = "2d"\nmodels = ["persistence"]'
    )
    fail_at(monkeypatch, backfill_lineage, "publish_origin", 2, ValueError("out of order"))
    assert backfill(folder, *SPAN).problems == ["rivers: failed: ValueError: out of order"]
    assert table(folder, "forecasts").groupby("group").as_of.nunique().to_dict() == {"daily": 6, "rivers": 1}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(("2024-02-25", "2024-02-20"), "is after"), (("2024-02-20", "2999-01-01"), "future"), ((*SPAN, "0d"), "--every")],
)
def test_mistakes_are_refused_before_anything_is_written(make_project, arguments, message):
    folder = make_project()
    with pytest.raises(UserError, match=message):
        backfill(folder, *arguments)
    assert not (Path(folder) / "output").exists()


def test_as_known_forecasts_from_a_reading_as_it_stood_before_its_correction(make_project):
    readings = simulated_readings()
    folder = make_project(readings)
    backfill(folder, "2024-02-25", "2024-02-26", as_known=True)
    before = table(folder, "forecasts")
    readings.assign(do=readings.do + 1).to_csv(Path(folder) / "readings.csv", index=False)
    assert backfill(folder, "2024-02-25", "2024-02-26", as_known=True).origins == 0
    pd.testing.assert_frame_equal(table(folder, "forecasts"), before)
    backfill(folder, "2024-02-25", "2024-02-26")
    assert list(table(folder, "forecasts").q50) == pytest.approx(list(before.q50 + 1))


def next_second():
    """The store keeps whole seconds."""
    moment = pd.Timestamp.now("UTC").ceil("s")
    until(lambda: pd.Timestamp.now("UTC") > moment + pd.Timedelta("1s"))
    return moment.isoformat()


def test_by_default_a_correction_that_is_known_to_have_come_later_is_left_out(make_project):
    readings = simulated_readings(end=pd.Timestamp.now("UTC").tz_localize(None).floor("4h"))
    folder, earlier = make_project(readings), f"{readings.time.max() - pd.Timedelta('3D'):%Y-%m-%d}"

    def last_reading_used(origin, **options):
        backfill(folder, origin, origin, **options)
        rows = table(folder, "forecasts").query("station == 'A'")
        return rows.persistence.iloc[0 if origin == earlier else -1]

    first = last_reading_used(earlier)
    origin = next_second()
    # This backfill looks at the source after the origin, and finds no correction.
    known = last_reading_used(origin)
    next_second()
    readings.assign(do=readings.do + 1).to_csv(Path(folder) / "readings.csv", index=False)
    assert last_reading_used(origin) == known
    assert last_reading_used(origin, revised=True) == pytest.approx(known + 1)
    # Before the first import there is no evidence, so mending a typo works.
    assert last_reading_used(earlier) == pytest.approx(first + 1)
    with pytest.raises(UserError, match="contradict"):
        backfill(folder, origin, origin, as_known=True, revised=True)
