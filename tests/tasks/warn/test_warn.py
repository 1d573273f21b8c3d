import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from support.origins import forecast_of, origin_of, settings_of, wandering, warned
from wq_models.classifiers.job import SEARCHES
from wq_models.forecasters.registry import CLASSIFIERS
from wqcast.tasks.ingest import ingest_source
from wqcast.tasks.interpolate.origin import BACKFILL, origin_at
from wqcast.tasks.interpolate.timeline import Timeline
from wqcast.tasks.project import Project
from wqcast.tasks.store.checkpoints import Checkpoint, Lineage
from wqcast.tasks.store.schemas import CLASS_COLUMNS
from wqcast.tasks.store.tables import to_arrow
from wqcast.tasks.validate.inputs import Inputs
from wqcast.tasks.warn import make_warnings, scoring
from wqcast.tasks.warn.from_classifiers import plan_classifiers

LIMITS = [{"preset": "gb3838-iii"}]
OXYGEN = wandering(6, 1200, 5.5, 1.5, memory=0.99).clip(0.1)
START = pd.Timestamp("2024-01-01")


def night(day, states=None, rows=slice(None), **group):
    group = {"limits": LIMITS, "models": ["ga-svm", "qpso-svm"]} | group
    return origin_of({"do": OXYGEN[rows, : 6 * day]}, START + pd.Timedelta(days=day), states, **group)


def searched(warnings):
    return set(warnings.rows["trials"].get("model", []))


@pytest.fixture(scope="module")
def first():
    return warned(night(100, models=list(CLASSIFIERS)), spread=0.5)


def test_every_classifier_publishes_its_calls_trials_findings_and_scores(first):
    rows = {table: to_arrow(table, found).to_pandas() for table, found in first.rows.items()}
    assert set(SEARCHES) == set(CLASSIFIERS)
    assert set(rows["risks"].model) == {"ensemble", "ga-svm", "svm"}
    assert set(rows["classes"].model) == {"ensemble", "qpso-svm", "pso-svm", "svm"}
    assert rows["risks"].note.isna().all()
    assert rows["classes"][list(CLASS_COLUMNS)].sum(axis=1).to_numpy() == pytest.approx(1)
    assert rows["trials"].groupby("optimiser").size().to_dict() == {"ga": 20, "pso": 16, "qpso": 16}
    assert {"feature_weight", "pca_loading"} <= set(rows["learned"].topic)
    scores = to_arrow("metrics", first.metrics["warnings"]).to_pandas().set_index(["limit", "model"])
    assert scores[["accuracy", "precision", "recall", "f1", "auc", "brier"]].notna().all(axis=None)
    assert scores.brier["gb3838-iii", "ga-svm"] < scores.brier["gb3838-iii", "persistence"]
    assert scores.brier["gb3838 class", "qpso-svm"] < scores.brier["gb3838 class", "persistence"]


def test_a_classifier_that_is_not_preferred_alerts_at_its_own_threshold():
    origin = night(100, models=["svm"], alert_above=0.9999)
    results = [job.run() for job in plan_classifiers(origin)]
    (above,) = [answer.call_above for answer in results[0].answers if answer.question.parameter]
    rows = make_warnings(origin, forecast_of(origin, spread=3), results).rows["risks"]
    own = rows[rows.model == "svm"]
    assert own.alert.tolist() == (own.probability > above).tolist() and own.alert.any()
    assert not rows.alert[rows.preferred].any()


@pytest.mark.parametrize(
    ("settings", "own", "expected"),
    [({}, 0.25, [0.3, 0.45, 0.6]), ({}, 0.7, [0.6]), ({"alert_above": 0.5}, 0.25, [0.6])],
    ids=["its own", "never above a half", "the user's"],
)
def test_a_preferred_classifier_alerts_at_its_own_threshold_unless_one_is_set(monkeypatch, settings, own, expected):
    origin = night(40, models=["svm"], limits=[{"parameter": "do", "lower": 0.01}], **settings)
    [result] = [job.run() for job in plan_classifiers(origin)]
    [answer] = [each for each in result.answers if each.question.parameter]
    answer = replace(answer, probabilities=np.array([0.05, 0.1, 0.2, 0.3, 0.45, 0.6]), call_above=own)
    monkeypatch.setattr(scoring, "best_source", lambda *_: "svm")
    rows = make_warnings(origin, forecast_of(origin), [replace(result, answers=[answer])]).rows["risks"]
    rows = rows[rows.model == "svm"]
    assert rows.preferred.all() and rows.probability[rows.alert].tolist() == expected


def test_classifiers_run_only_where_they_have_a_question():
    assert [job.label for job in plan_classifiers(night(10, limits=[]))] == ["qpso-svm"]
    assert [job.label for job in plan_classifiers(night(10, kind="plant"))] == ["ga-svm"]
    assert not plan_classifiers(night(10, models=["persistence"]))


def test_a_search_is_repeated_only_when_it_is_due(first, tmp_path):
    lineage = Lineage(Project(tmp_path, settings_of()), "live", "rivers")
    lineage.save(0, Checkpoint(first.states))
    states, both = lineage.load(0, []).states, {"ga-svm", "qpso-svm"}
    assert searched(warned(night(124, states))) == set()
    assert searched(warned(night(125, states))) == both
    assert searched(warned(night(125, states), retrain=False)) == set()
    assert searched(warned(origin_of({"do": OXYGEN[:, :600]}, "2025-05-01", states, models=["qpso-svm"]))) == {
        "qpso-svm"
    }
    assert searched(warned(night(101, states, limits=[{"preset": "gb3838-ii"}]))) == {"ga-svm"}
    assert searched(warned(night(101, states, step="2h"))) == both
    assert searched(warned(night(101, states, rows=slice(3)))) == set()


def test_a_held_model_learns_nothing_new(first):
    def probabilities(flipped, retrain):
        origin = night(140, first.states)
        if flipped:
            for array in (origin.history.values, origin.steps.low):
                array[..., 600:740] = OXYGEN[::-1, None, :140]
        return warned(origin, retrain=retrain).rows["risks"].query("model == 'ga-svm'").probability.tolist()

    assert probabilities(True, retrain=False) == probabilities(False, retrain=False)
    assert probabilities(True, retrain=True) != probabilities(False, retrain=True)


@pytest.mark.parametrize(("wrong", "winners"), [(False, {"ensemble"}), (True, {"svm"})])
def test_the_source_with_the_better_record_is_preferred(wrong, winners):
    states = None
    for day in range(100, 107):
        truth = OXYGEN[:, 6 * day : 6 * day + 12]
        warnings = warned(night(day, states, models=["svm"]), {"do": 11 - truth if wrong else truth})
        states, risks, classes = warnings.states, warnings.rows["risks"], warnings.rows["classes"]
        assert (risks.groupby(["station", "period", "time"]).preferred.sum() == 1).all()
        assert (classes.groupby(["station", "day"]).preferred.sum() == 1).all()
        chosen = set(risks.query("preferred and period == 'day' and time == time.min()").model)
        chosen |= set(classes.query("preferred and day == day.min()").model)
        assert chosen == (winners if day >= 105 else {"ensemble"})
    scores = warnings.metrics["warnings"].set_index(["limit", "model"])
    assert (scores.n == 36).all() and (scores.basis == "issued").all()
    assert (scores.brier.xs("ensemble", level="model") == 0).tolist() == [not wrong] * 2
    breached = OXYGEN[:, 6 * 99 : 6 * 106].reshape(6, 7, 6).min(axis=2) < 5
    assert scores.accuracy["gb3838-iii", "persistence"] == pytest.approx((breached[:, 1:] == breached[:, :-1]).mean())

    changed = warned(night(107, states, models=["svm"], limits=[{"preset": "gb3838-ii"}]))
    assert set(changed.metrics["warnings"].query("basis == 'issued'").limit) == {"gb3838 class"}
    assert "gb3838-iii" not in json.dumps([state.notes for state in changed.states.values()])


def test_a_failed_classifier_costs_only_itself(monkeypatch):
    monkeypatch.setattr("wq_models.classifiers.machines.SVC", None)
    origin = night(100)
    warnings = make_warnings(origin, forecast_of(origin), [job.run() for job in plan_classifiers(origin)])
    assert [problem.split(":")[0] for problem in warnings.problems] == ["qpso-svm gb3838 class failed"]
    assert set(warnings.rows["risks"].model) == {"ensemble", "ga-svm"}
    assert set(warnings.rows["classes"].model) == {"ensemble"}


def test_nothing_from_the_runs_moment_on_changes_a_warning(tmp_path):
    times = pd.date_range(START, periods=2 * 24 * 30, freq="h")
    moment, found = pd.Timestamp("2024-02-20 09:30"), []
    columns = {"do": (5.5, 1.5), "nh3n": (1, 0.25), "codmn": (5, 1)}
    table = pd.DataFrame({n: wandering(1, len(times), *c, seed=len(n))[0].round(3) for n, c in columns.items()})
    table = table.assign(station="Weir", time=times)
    later = table.time >= moment
    for at, readings in enumerate([table, table[~later], table.assign(do=table.do.mask(later, 0.5))]):
        settings = settings_of(targets=["do", "nh3n"], limits=LIMITS, models=list(CLASSIFIERS))
        project = Project(tmp_path / str(at), settings)
        project.folder.mkdir()
        readings.to_csv(project.folder / "readings.csv", index=False)
        now = pd.Timestamp.now("UTC")
        ingest_source(project, settings.sources[0], now)
        origin = origin_at(Timeline(Inputs(project, now), "rivers"), moment.tz_localize(settings.zone), BACKFILL)
        found.append(warned(origin, spread=0.3))
    assert searched(found[0]) == {"ga-svm", "qpso-svm", "pso-svm"}
    for other in found[1:]:
        for table in ("risks", "classes", "learned"):
            pd.testing.assert_frame_equal(found[0].rows[table], other.rows[table], check_exact=True)
        pd.testing.assert_frame_equal(found[0].metrics["warnings"], other.metrics["warnings"], check_exact=True)


def test_importing_the_warnings_loads_neither_scikit_learn_nor_scipy_stats():
    code = "import sys, wqcast.tasks.warn; sys.exit(bool({'sklearn', 'scipy.stats'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
