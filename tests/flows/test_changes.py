"""What a night makes of settings, and of a clock, that differ from the last one's."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from support.projects import ago, edit, simulated_readings, table
from wqcast.flows.nightly import nightly

LAB = '[groups.lab]\ntargets = ["tp"]\nstep = "1mo"\nhorizon = "1mo"\nmodels = ["persistence"]'


@pytest.mark.parametrize(("sampled", "as_of"), [("2024-02-09 22:00", "2024-02-10"), ("2024-02-20 10:00", "2024-03-01")])
def test_latest_leaves_no_group_stale_that_need_not_be(make_project, sampled, as_of):
    sample = pd.DataFrame({"station": ["L"], "time": pd.Timestamp(sampled), "tp": 0.1})
    earlier = sample.assign(time=pd.Timestamp("2024-01-15 10:00"))
    readings = pd.concat([simulated_readings(end=pd.Timestamp("2024-02-10")), earlier, sample])
    assert nightly(make_project(readings, more=LAB), "latest").as_of == pd.Timestamp(as_of, tz="UTC")


def test_an_origin_ahead_of_the_clock_makes_no_real_night_late(make_project):
    now = pd.Timestamp.now("UTC").tz_localize(None).floor("s")
    folder = make_project(simulated_readings(days=100, end=now + pd.Timedelta("4h")))
    edit(folder, 'step = "4h"\nhorizon = "1d"', 'step = "1mo"\nhorizon = "1mo"')
    ahead = nightly(folder, "latest").published["rivers"]
    assert nightly(folder, (now - pd.Timedelta("40D")).isoformat()).late
    run = nightly(folder)
    assert not run.late and set(table(folder, "latest").as_of) == {ahead - pd.DateOffset(months=1)}


def test_a_longer_step_is_searched_once(make_project):
    folder = make_project(models=["awpso-lstmat"])
    nightly(folder, ago("28h"))
    before = len(table(folder, "trials"))
    edit(folder, 'step = "4h"', 'step = "12h"')
    nightly(folder, ago("27h"))
    searched = len(table(folder, "trials"))
    nightly(folder, ago("24h"))
    assert len(table(folder, "trials")) == searched > before


@pytest.mark.parametrize("change", ['stations = ["A"]', '[stations.C]\naliases = ["B"]'])
def test_a_station_that_leaves_or_is_renamed_keeps_what_was_verified(make_project, change):
    folder = make_project(group="# later")
    nightly(folder, ago("3D"))
    before = table(folder, "verified")
    edit(folder, "# later", change)
    nightly(folder, "latest")
    assert set(before.station) == {"A", "B"}
    pd.testing.assert_frame_equal(table(folder, "verified"), before)


def test_a_new_target_is_weighted_by_a_record_from_its_first_night(make_project):
    folder = make_project(models=["persistence", "seasonal-naive"])
    nightly(folder, ago("1D"))
    edit(folder, '["do"]', '["do", "ph"]')
    nightly(folder, "latest")
    weights = table(folder, "weights").query("parameter == 'ph'")
    assert len(weights) == 2 and (weights.n > 0).all()


def test_a_moved_project_with_a_renamed_group_goes_on(make_project, tmp_path):
    folder = make_project()
    nightly(folder, ago("1D"))
    moved = str(shutil.move(folder, tmp_path / "moved"))
    edit(moved, "groups.rivers", "groups.empty")
    assert nightly(moved, "latest").outcome == "ok" and not Path(folder).exists()
    assert set(table(moved, "forecasts").group) == {"rivers", "empty"}
    assert set(table(moved, "latest").group) == {"empty"}
