"""What is kept from night to night equals what one pass over the raw readings gives."""

import os
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from support.stores import FEED, Site, hourly, utc
from wqcast.expectations import suites
from wqcast.expectations.adapter import Outcome
from wqcast.tasks.interpolate import gridded
from wqcast.tasks.interpolate.readings_table import publish_readings
from wqcast.tasks.interpolate.timeline import Timeline, steps_fingerprint
from wqcast.tasks.project import Project
from wqcast.tasks.store import cache, raw, spans
from wqcast.tasks.validate import checked, flags
from wqcast.tasks.validate.inputs import Inputs

START, HOURS = pd.Timestamp("2024-04-24"), 12 * 24
HOUR = pd.Timedelta("1h")
SOURCES = f"""{FEED}
[[sources]]
name = "lab"
path = "lab"
rank = -1
delay = "2d"
[[sources]]
name = "weather"
path = "weather"
serves = ["*"]
"""
SHORT_MEMORY = '[checks]\nmemory = "1d"\nflat_line = "12h"\n'
LOG = '[[checks.maintenance]]\nstation = "A"\nfrom = 2024-04-29 20:00:00\nto = 2024-04-30 03:00:00\n'
CHANGES = [
    {"tables": SOURCES + SHORT_MEMORY},
    {"tables": SOURCES + SHORT_MEMORY + LOG},
    {"tables": SOURCES + SHORT_MEMORY + LOG + 'error = 1\nsince = 2024-04-25\nparameters = ["do"]\nsources = ["feed"]'},
    {"tables": SOURCES + SHORT_MEMORY + "[parameters.do]\nhigh = 8.2"},
    {"tables": SOURCES + SHORT_MEMORY + '[stations.C]\naliases = ["B"]', "step": "1d"},
    {"tables": SOURCES.replace("-1", "1"), "zone": "+05:30"},
]
FAULTS = {"stuck": lambda value: value[0], "high": lambda value: value * 4, "impossible": lambda value: 77}
hours = st.integers(0, HOURS - 1)
stretches = st.tuples(st.sampled_from(["A", "B"]), hours, st.sampled_from([1, 5, 30, 110]))
faults = st.lists(st.tuples(stretches, st.sampled_from(sorted(FAULTS))), min_size=1, max_size=4)
nights = st.lists(st.tuples(faults, st.sampled_from(range(len(CHANGES))) | st.none()), min_size=2, max_size=2)


def sondes():
    rng = np.random.default_rng(0)
    tables = [hourly(rng.normal(8, 0.1, HOURS).round(2), START, station) for station in "AB"]
    return pd.concat(tables, ignore_index=True).assign(flow=rng.lognormal(1, 0.05, 2 * HOURS).round(2))


def within(rows, station, first, length):
    return (rows.station == station) & rows.time.between(START + first * HOUR, START + (first + length) * HOUR, "left")


def without_great_expectations(patch):
    """Apply the built-in rules directly. Each real call takes a fifth of a second, and these tests make thousands."""

    def holds(frame, given):
        if "column_A" in given:
            return frame[given["column_A"]] >= frame[given["column_B"]]
        if "value_set" in given:
            return ~frame[given["column"]].isin(given["value_set"])
        column, low, high = frame[given["column"]], given["min_value"], given["max_value"]
        return column.between(-np.inf if low is None else low, np.inf if high is None else high) | column.isna()

    def run_suite(frame, rules):
        return {name: Outcome(True, np.flatnonzero(~holds(frame, rule.kwargs))) for name, rule in rules.items()}

    patch.setattr(suites, "run_suite", run_suite)
    patch.setattr(flags, "run_suite", lambda frame, rules: {})


def assert_same(kept, rebuilt, moment):
    one, other = (timeline.at(moment) for timeline in (kept, rebuilt))
    assert steps_fingerprint(one) == steps_fingerprint(other)
    np.testing.assert_array_equal([one.reason, one.count], [other.reason, other.count])
    texts = dict.fromkeys(["source", "station", "parameter", "qualifier", "reason"], "str")
    recent = (timeline.recent_readings(moment).astype(texts) for timeline in (kept, rebuilt))
    pd.testing.assert_frame_equal(*recent, check_exact=True)


@settings(max_examples=5, derandomize=True, database=None, deadline=None, phases=[Phase.generate])
@given(first_faults=faults, late=stretches, nights=nights, earlier=hours)
def test_what_is_kept_equals_a_rebuild(first_faults, late, nights, earlier):
    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
        patch.setattr(spans, "SPAN_ROWS", 500)
        without_great_expectations(patch)
        patch.setattr(raw, "MERGED_BATCHES", 2)
        site, rows = Site(Path(scratch, "kept")), sondes()
        site.write("lab/a.csv", hourly([7, 7.5, 6, 9], START + 9 * HOUR, every="3D"))
        site.write("weather/a.csv", pd.DataFrame({"date": pd.date_range(START, periods=12).date, "rain": range(12)}))
        for night, (wrong, change) in enumerate([(first_faults, 0), *nights]):
            moment = START + (HOURS - 46 + 24 * night) * HOUR
            for stretch, fault in wrong:
                if (chosen := within(rows, *stretch)).any():
                    rows.loc[chosen, ["do", "flow"]] = FAULTS[fault](rows.loc[chosen, ["do", "flow"]].to_numpy())
            if change is not None:
                site.configure(**{"step": "4h"} | CHANGES[change])
            site.write("feed/a.csv", rows[(rows.time < moment) & ~(within(rows, *late) & (night < 2))])
            assert not site.ingest(moment).problems
            inputs = Inputs(site.project, utc(moment))
            publish_readings(kept := Timeline(inputs, "g"), utc(moment))
        assert len(inputs.checked["feed"].spans) > 2
        first_night, earlier = utc(moment - 48 * HOUR), utc(START + earlier * HOUR)
        as_known = kept.as_known(first_night)

        patch.setattr(spans, "SPAN_ROWS", 10**9)
        folder = shutil.copytree(
            site.folder, Path(scratch, "rebuilt"), ignore=shutil.ignore_patterns("cache", "output")
        )
        fresh = Inputs(Project.open(folder), utc(moment))
        publish_readings(rebuilt := Timeline(fresh, "g"), utc(moment))
        pd.testing.assert_frame_equal(inputs.quality, fresh.quality)
        pd.testing.assert_frame_equal(*(pd.read_parquet(each / "output/readings") for each in (site.folder, folder)))
        assert_same(kept, rebuilt, utc(moment))
        assert_same(kept, rebuilt, earlier)
        assert_same(as_known, rebuilt.as_known(first_night), first_night)


@pytest.fixture
def long_site(tmp_path, monkeypatch):
    """Three spans of four days and the start of a fourth, after their first night."""
    monkeypatch.setattr(spans, "SPAN_ROWS", 100)
    without_great_expectations(monkeypatch)
    site = Site(tmp_path)
    site.configure(FEED + SHORT_MEMORY)
    site.write("feed/a.csv", hourly(np.random.default_rng(0).normal(8, 0.1, 13 * 24).round(2), "2024-04-23"))
    site.ingest("2024-05-06")
    site.published("2024-05-06")
    return site


def work_of_a_night(site, monkeypatch, moment="2024-05-07"):
    """How many readings are checked, and how many are gridded."""
    sizes = {"check_span": 0, "place_readings": 0}

    def counting(name, work):
        def counted(readings, *more):
            sizes[name] += len(readings)
            return work(readings, *more)

        return counted

    with monkeypatch.context() as patch:
        for module, name in ((checked, "check_span"), (gridded, "place_readings")):
            patch.setattr(module, name, counting(name, getattr(module, name)))
        site.ingest(moment)
        site.published(moment)
    return tuple(sizes.values())


def test_a_night_checks_and_grids_only_what_changed(long_site, monkeypatch):
    long_site.write("feed/b.csv", hourly([8.1, 8.2], "2024-05-06"))
    assert work_of_a_night(long_site, monkeypatch) == (26, 26)
    assert work_of_a_night(long_site, monkeypatch) == (0, 0)
    long_site.write("feed/fix.csv", hourly([8.5], "2024-04-23 05:00"))
    assert work_of_a_night(long_site, monkeypatch) == (96, 96)
    long_site.configure(FEED + SHORT_MEMORY + LOG.replace("04-29", "04-27").replace("04-30", "04-28"))
    assert work_of_a_night(long_site, monkeypatch) == (96, 96)


def test_a_closed_station_does_not_have_old_spans_loaded_each_night(long_site, monkeypatch):
    long_site.write("feed/closed.csv", hourly([7.1, 7.2], "2024-04-23", "Closed"))
    long_site.ingest("2024-05-06")
    moment, loaded, load = utc("2024-06-01"), [], cache.Cache._load
    before = long_site.timeline("2024-06-01").recent_readings(moment)
    monkeypatch.setattr(cache.Cache, "_load", lambda self, key, part: loaded.append(part) or load(self, key, part))
    pd.testing.assert_frame_equal(long_site.timeline("2024-06-01").recent_readings(moment), before)
    assert before.value[before.station == "Closed"].tolist() == [7.1, 7.2] and "readings" not in loaded


def test_readings_that_were_released_from_memory_are_loaded_again(long_site, monkeypatch):
    monkeypatch.setattr(cache, "SMALL_BYTES", 0)
    timeline, moment = long_site.timeline("2024-05-06"), utc("2024-05-06")
    before = steps_fingerprint(timeline.at(moment))
    loaded, load = [], cache.Cache._load
    monkeypatch.setattr(cache.Cache, "_load", lambda self, key, part: loaded.append(part) or load(self, key, part))
    timeline.at(moment)
    assert not loaded
    timeline.release_memory()
    assert steps_fingerprint(timeline.at(moment)) == before and loaded


def test_a_backfill_sees_a_night_as_the_night_did(long_site):
    night = utc("2024-05-06")
    issued = steps_fingerprint(long_site.timeline("2024-05-06").at(night))
    long_site.write("feed/b.csv", hourly([8.1, 8.2], "2024-05-06"))
    long_site.ingest("2024-05-07")
    timeline = long_site.timeline("2024-05-07")
    assert timeline.as_known(night) is timeline
    long_site.write("feed/fix.csv", hourly([1], "2024-04-28"))
    long_site.ingest("2024-05-08")
    timeline = long_site.timeline("2024-05-08")
    assert steps_fingerprint(timeline.as_known(night).at(night)) == issued != steps_fingerprint(timeline.at(night))


def test_a_damaged_or_pruned_cache_is_worked_out_again(long_site):
    moment = utc("2024-05-06")
    before = steps_fingerprint(long_site.timeline("2024-05-06").at(moment))
    for path in sorted(long_site.folder.glob("state/cache/*/*"))[::5]:
        path.write_bytes(path.read_bytes()[:-9] + b"damaged!!")
    assert steps_fingerprint(long_site.timeline("2024-05-06").at(moment)) == before
    old, *used = sorted(long_site.folder.glob("state/cache/*"))
    os.utime(old, (time.time() - 2 * cache.KEPT_UNUSED,) * 2)
    cache.prune_cache(long_site.project)
    assert sorted(long_site.folder.glob("state/cache/*")) == used
    assert steps_fingerprint(long_site.timeline("2024-05-06").at(moment)) == before
