import json
import re

import pandas as pd
import pyarrow.parquet as pq
import pytest

from support.outputs import AS_OF, MORNING, STARTED, STEP, Night
from support.projects import edit
from wqcast.flows.nightly import nightly
from wqcast.tasks.errors import RunFailed
from wqcast.tasks.project import Project
from wqcast.tasks.report import write_report

DAY = pd.Timedelta(days=1)


def page(project, now=MORNING):
    return write_report(project, now).read_text(encoding="utf-8")


def data(text):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', text)[1])


def test_a_clean_night_says_so_on_a_page_that_loads_nothing_else(tmp_path):
    text = page(Night(tmp_path).publish())
    for words in (
        "<h1>Simulated rivers</h1>",
        "Tue 10 Mar 02:00, went well",
        "No station is expected",
        "No sensor needs",
    ):
        assert words in text
    assert not re.search(r'(src|href)="(?!#)|url\(|@import', text)


@pytest.mark.parametrize("failed", [False, True])
def test_with_no_forecast_nothing_is_called_clear(tmp_path, failed):
    night = Night(tmp_path)
    if failed:
        night.output.prepare()
        night.record(as_of=None, outcome="failed", problems=["The disk is full."])
    text = page(night.project)
    assert ("The disk is full." if failed else "No run has finished yet.") in text
    assert "There is no forecast." in text
    assert 'class="lead clear"' not in text


def test_a_wholly_stale_group_is_unknown(tmp_path):
    night = Night(tmp_path, ["Weir"])
    for parameter in night.latest.parameter.unique():
        night.stale("Weir", parameter)
    for table in ("risks", "classes", "weights", "metrics", "components", "readings"):
        setattr(night, table, getattr(night, table).head(0))
    text = page(night.publish(outcome="failed"))
    assert "Risk unknown at 1 station" in text
    assert "No station is expected" not in text
    assert [series["fan"] for series in data(text)["stations"][0]["series"]] == [None] * 4


def test_stations_come_by_urgency(tmp_path):
    night = Night(tmp_path, ["a", "near", "visit", "watch", "stale", "old", "new"])
    night.breach("old", "do", 1, -500).alert("new", "tp", [4], 0.6).alert("near", "do", [4], 0.15, alert=False)
    night.watch("watch", "do", [4], 0.4)
    text = page(night.stale("stale", "ph").fault("visit", "ph", "flat line").publish())
    assert re.findall(r"<summary><bdi>(\w+)", text) == ["new", "old", "stale", "watch", "visit", "near", "a"]
    assert data(text)["stations"][0]["series"][0]["parameter"] == "tp"
    assert "DO 1 mg/L, 7 h old; limit at least 5 mg/L" in text


def test_open_meteo_is_credited_where_its_data_is_used(tmp_path):
    night = Night(tmp_path)
    assert "open-meteo" not in page(night.publish())
    weather = '{ name = "weather", open_meteo = { latitude = 1, longitude = 2 }, serves = ["*"] }'
    edit(tmp_path, "sources = [", f"sources = [{weather}, ")
    assert '<a href="https://open-meteo.com/"' in page(Project.open(tmp_path))


def test_the_charts_hold_the_published_values(tmp_path):
    night = Night(tmp_path, ["other", "Weir"]).alert("Weir", "do", [3])
    own = night.readings.query("station == 'Weir' and parameter == 'do'").index[-54:]
    night.readings.loc[own[-1], ["flag", "reason"]] = 3, "spike"
    night.readings.loc[own[-3], ["flag", "reason", "filled"]] = 4, "maintenance", True
    night.readings.loc[own[-5], ["flag", "value"]] = 9, None
    night.readings.loc[own[-2], ["min", "max"]] = 4.5, 8.5
    found = data(page(night.publish()))
    series, axis = found["stations"][0]["series"][0], found["groups"]["rivers"]

    assert pd.Timestamp(axis["clock"][axis["origin"]], unit="s") == pd.Timestamp("2026-03-10 00:00")
    assert list(pd.Series(series["values"])) == pytest.approx(list(night.readings.value[own]), 1e-3, nan_ok=True)
    assert (series["filled"], series["suspect"], series["withheld"]) == ([51], [[53, "spike"]], [[51, "maintenance"]])
    assert [side[52] for side in series["spread"]] == [4.5, 8.5]
    forecast = night.latest.query("station == 'Weir' and parameter == 'do'")
    assert series["fan"][0] + series["fan"][2] == pytest.approx([*forecast.q05, *forecast.q50], 1e-3)
    (limit,) = series["limits"]
    assert (limit["bounds"], limit["chances"]["step"][2:5]) == ([5], [2, -80, 2])
    assert series["scores"]["bands"][0] == [0, 6, 10, 0.2, 0.25, 0.9]
    assert axis["weights"]["do"][0] == ["pooled-mlp", 0.6]
    method, _, low, high, text = next(part for part in series["components"] if part[1] == "W2")
    wanted = night.components.query("station == 'Weir' and parameter == 'do' and component == 'W2'").value
    drawn = [low + (ord(level) - ord("?")) / 63 * (high - low) for level in text]
    assert (method, drawn) == ("modwt", pytest.approx(list(wanted), abs=(high - low) / 100))


def test_a_day_covers_its_steps(tmp_path):
    night = Night(tmp_path, ["Weir"])
    days = night.risks[night.risks.time.isin([AS_OF, AS_OF + DAY])].assign(period="day")
    night.risks = days.assign(time=days.time - 2 * STEP, time_end=days.time + 4 * STEP)
    (limit,) = data(page(night.alert("Weir", "do", [4], note="a fallback").publish()))["stations"][0]["series"][0][
        "limits"
    ]
    assert limit["chances"] == {"day": [2] * 4 + [-80] * 6 + [None] * 8}
    assert limit["notes"] == [[4, "a fallback"]]


def test_a_forecast_keeps_its_own_step_when_settings_change(tmp_path):
    before = data(page(Night(tmp_path).publish()))
    settings = tmp_path / "wqcast.toml"
    settings.write_text(settings.read_text().replace('"4h"', '"1d"'))
    assert data(page(Project.open(tmp_path))) == before


def test_a_run_on_old_data_shows_that_time_and_says_so(tmp_path):
    today = AS_OF + 400 * DAY
    text = page(Night(tmp_path).alert("Weir", "do", [3]).publish(today, as_of=AS_OF), today)
    assert "This page looks back.</b> It shows the forecast as of Tue 10 Mar 2026 00:00" in text
    assert "80% chance on Tue 10 Mar 2026 12:00 to 16:00" in text


def test_after_failed_nights_an_old_forecast_is_not_an_all_clear(tmp_path):
    night = Night(tmp_path)
    night.publish()
    text = page(night.record(STARTED + 4 * DAY, as_of=None, outcome="failed"), MORNING + 4 * DAY)
    assert "Risk unknown at 3 stations" in text
    assert "looks back" not in text


def test_a_damaged_table_costs_only_itself(tmp_path):
    project = Night(tmp_path).publish()
    (project.output / "components" / "rivers.parquet").write_bytes(b"half a file")
    text = page(project)
    assert "output/components/rivers.parquet is damaged" in text
    assert data(text)["stations"][0]["series"][0]["fan"]


def test_of_earlier_nights_only_the_last_record_is_read(tmp_path, monkeypatch):
    for days in (90, 1, 0):
        project = Night(tmp_path, ["Weir"], as_of=AS_OF - days * DAY).publish()
    opened, real = [], pq.ParquetFile
    monkeypatch.setattr(pq, "ParquetFile", lambda path, **options: opened.append(path.name) or real(path, **options))
    page(project)
    assert opened
    assert [name for name in opened if not re.search(r"^20260308T18|20260309T|2026-0[23]|^rivers.parquet", name)] == []


def test_real_runs_write_the_page_even_when_they_fail(make_project):
    project = Project.open(make_project(group='limits = [{ parameter = "do", lower = 20 }]'))
    with pytest.raises(RunFailed):
        nightly(str(project.folder))
    text = project.report.read_text(encoding="utf-8")
    assert "No series is fresh enough" in text
    assert "Risk unknown at 2 stations" in text

    nightly(str(project.folder), "latest")
    text = project.report.read_text(encoding="utf-8")
    assert "This page looks back." in text
    assert text.count("<td>DO below 20 mg/L</td>") == 2
    assert len(data(text)["stations"][0]["series"][0]["fan"][2]) == 6
