"""Five nights of a simulated network where each station goes wrong in its own way, as its operator sees them.

The runs are those of `wqcast run`. The last is tonight's, at 02:00 on the project's clock.
"""

import json
import shutil
import subprocess
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from support.browser import chromium
from support.processes import WQCAST
from support.projects import edit
from support.webhook import webhook
from wqcast.deployments.cli import app

pytestmark = pytest.mark.slow

HOUR, NIGHTS, HOURS = pd.Timedelta(hours=1), 5, 30 * 24
USUAL = {"nh3n": 0.3, "do": 8, "ph": 7.5, "tp": 0.08}
# What each station reports, as (parameter, from and to hours before the last run, values).
FAULTS = {
    "healthy": [],
    "spill": [("nh3n", 2, 0, 9.0)],
    "yesterday": [("nh3n", 18, 12, 9.0)],
    "rising": [("nh3n", 3, 0, [1.4, 2.6, 3.1])],
    "off-scale": [("nh3n", 6, 0, ">1")],
    "twice": [("nh3n", 120, 96, 3 + np.arange(24) / 100), ("nh3n", 40, 0, 3 + np.arange(40) / 100)],
    "impossible": [("nh3n", 96, 0, 180)],
    "anoxic": [("do", 96, 0, -0.7)],
    "coded": [("nh3n", 72, 0, -9999)],
    "coded-ph": [("ph", 72, 0, 99.99)],
    "dead": [("nh3n", 200, 96, 3 + np.arange(104) / 100), ("nh3n", 96, 0, 0)],
    "stuck": [("do", 96, 0, 7.3)],
    "blind": [("tp", HOURS, 0, "<0.5")],
    "serviced": [],
    "mended": [],
    **{name: [] for name in ("stopped", "no-file", "no-folder", "no-rows")},
}
OWN_SOURCE = {"no-file": "file.csv", "no-folder": "drop/export.csv", "no-rows": "rows.csv"}
SILENT = ["stopped", *OWN_SOURCE]
# The station, its series, and words that must be shown.
ALERTS = [
    ("spill", "nh3n", "worst 9 mg/L"),
    ("yesterday", "nh3n", "worst 9 mg/L"),
    ("rising", "nh3n", "worst 3.1 mg/L"),
    ("off-scale", "nh3n", "worst >1 mg/L"),
]
UNKNOWNS = [
    ("impossible", "nh3n", "impossible readings"),
    ("anoxic", "do", "impossible readings"),
    ("coded", "nh3n", "error code"),
    ("coded-ph", "ph", "error code"),
    ("dead", "nh3n", "stuck on one value"),
    ("stuck", "do", "stuck on one value"),
    ("blind", "tp", "cannot tell"),
    ("serviced", "nh3n", "under maintenance"),
    *((name, "nh3n", "no recent readings") for name in SILENT),
]
SETTINGS = """
timezone = "{zone}"
sources = [
  {{ name = "main", path = "main.csv" }},
  {{ name = "file", path = "file.csv" }},
  {{ name = "folder", path = "drop/*.csv" }},
  {{ name = "rows", path = "rows.csv" }},
]
[groups.rivers]
targets = ["nh3n", "do", "ph", "tp"]
step = "4h"
horizon = "3d"
models = ["persistence"]
limits = [
  {{ parameter = "nh3n", upper = 1 }},
  {{ parameter = "do", lower = 5 }},
  {{ parameter = "ph", lower = 6, upper = 9 }},
  {{ parameter = "tp", upper = 0.2 }},
]
[operations]
workers = 1
retry_seconds = []
notify = [{{ url_env = "HOOK" }}]
[checks]
maintenance = [{{ station = "serviced", from = {began} }}, {{ station = "mended", from = {began}, to = {ended} }}]
"""


def write_network(folder, tonight):
    random, times = np.random.default_rng(0), pd.date_range(end=tonight - HOUR, periods=HOURS, freq="h")
    files = {}
    for station, faults in FAULTS.items():
        cycle = 1 + 0.02 * np.sin(2 * np.pi * times.hour.to_numpy() / 24)
        values = {name: usual * (cycle + random.normal(0, 0.01, HOURS)) for name, usual in USUAL.items()}
        values = {name: own.round(4).astype(object) for name, own in values.items()}
        for parameter, since, until, reported in faults:
            values[parameter][HOURS - since : HOURS - until] = reported
        rows = pd.DataFrame({"station": station, "time": times.tz_localize(None), **values})
        files.setdefault(OWN_SOURCE.get(station, "main.csv"), []).append(rows[:-24] if station in SILENT else rows)
    (folder / "drop").mkdir()
    for name, parts in files.items():
        pd.concat(parts).to_csv(folder / name, index=False)
    began, ended = (f"{tonight - hours * HOUR:%Y-%m-%dT%H:%M:%S}" for hours in (120, 12))
    (folder / "wqcast.toml").write_text(SETTINGS.format(zone=tonight.tz, began=began, ended=ended))


def status(folder, *options):
    return CliRunner().invoke(app, ["status", str(folder), *options])


@pytest.fixture(scope="module")
def week(tmp_path_factory, prefect_server):
    folder, now = tmp_path_factory.mktemp("network"), pd.Timestamp.now("UTC").floor("h")
    tonight = now.tz_convert(f"Etc/GMT{(now.hour - 2 + 12) % 24 - 12:+}")
    write_network(folder, tonight)
    with webhook() as hook, pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOOK", hook.url)
        # Mail has room for every line.
        patch.setattr("wqcast.tasks.status.messages.MOST_BYTES", 30_000)
        messages = []
        for nights_ago in reversed(range(NIGHTS)):
            if not nights_ago:
                (folder / "file.csv").unlink()
                shutil.rmtree(folder / "drop")
                (folder / "rows.csv").write_text("station,time,nh3n,do,ph,tp\n")
            run = CliRunner().invoke(
                app, ["run", str(folder), "--as-of", (tonight - nights_ago * 24 * HOUR).isoformat()]
            )
            assert run.exit_code in (0, 3), run.output
            messages.append("\n".join(message["text"] for message in hook.heard))
            hook.heard.clear()
        text = subprocess.run([*WQCAST, "status", folder], capture_output=True, encoding="utf-8")
        found = json.loads(status(folder, "--json").stdout)
        series = {(row["station"], row["parameter"]): row for row in found["series"]}
        yield SimpleNamespace(
            folder=folder, hook=hook, messages=messages, run=run, text=text, json=found, series=series
        )


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def page(week, browser):
    page = browser.new_page()
    page.goto((week.folder / "output" / "report.html").as_uri())
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    return page


def lines_about(text, station):
    return "\n".join(line for line in text.splitlines() if line.lstrip(" -").startswith(f"{station}: "))


def tags(page, station):
    return page.locator(f"#station-{station} > summary .tag").all_inner_texts()


def row_of(page, section, station):
    return page.locator(f"{section} .finding", has=page.get_by_text(station, exact=True)).first.inner_text()


@pytest.mark.parametrize(("station", "parameter", "words"), ALERTS)
def test_a_measured_breach_is_a_new_alert_everywhere(week, page, station, parameter, words):
    assert week.series[station, parameter]["outlook"] == "alert"
    assert [row["new"] for row in week.json["breaches"] if row["station"] == station] == [True]
    for text in (week.text.stdout, week.run.output, week.messages[-1].replace("›", ">")):
        assert words in lines_about(text, station)
    assert words in row_of(page, "#new", station)
    assert tags(page, station)[0] == "New alert"


def test_a_breach_in_the_unfinished_step_is_certain(week):
    assert week.series["spill", "nh3n"]["chance"] == 1
    assert (week.text.returncode, week.run.exit_code) == (3, 3)


@pytest.mark.parametrize(("station", "parameter", "why"), UNKNOWNS)
def test_readings_that_cannot_be_trusted_are_unknown_everywhere_and_told_once(week, page, station, parameter, why):
    row = week.series[station, parameter]
    assert (row["outlook"], row["chance"]) == ("unknown", None)
    assert why in row["why"]
    assert why in lines_about(week.text.stdout, station)
    assert sum(why in lines_about(message, station) for message in week.messages) == 1
    assert why in row_of(page, "#unknown", station)
    assert tags(page, station)[0] == "Risk unknown"


def test_a_feed_that_stops_is_named_on_the_first_morning(week):
    assert [bool(lines_about(message, "stopped")) for message in week.messages] == [False] * (NIGHTS - 1) + [True]
    for name in ("file.csv", "drop", "rows.csv"):
        assert name in week.messages[-1] and name in week.run.output and name in week.text.stdout


def test_a_probe_that_dies_in_breach_does_not_end_the_concern(week):
    assert "in breach when last reliably measured" in lines_about(week.text.stdout, "dead")


def test_stuck_probes_get_a_visit_and_maintained_ones_do_not(week):
    visits = {row["station"] for row in week.json["visits"]}
    assert {"dead", "stuck", "coded", "impossible"} <= visits
    assert not {"serviced", "mended", "healthy"} & visits


def test_a_breach_that_comes_back_is_told_again(week):
    told = ["broken" in lines_about(message, "twice") for message in week.messages]
    assert told == [True, False, False, True, False]


def test_all_else_stays_clear(week, page):
    faulty = {(station, fault[0]) for station, faults in FAULTS.items() for fault in faults}
    sound = [row for key, row in week.series.items() if key not in faulty and key[0] not in ("serviced", *SILENT)]
    assert {row["outlook"] for row in sound} == {"clear"}
    assert tags(page, "healthy") == tags(page, "mended") == ["Clear"]
    assert not any(lines_about(message, "healthy") for message in week.messages)


def test_after_a_failed_run_nothing_is_clear(week, page, browser, tmp_path):
    folder = shutil.copytree(week.folder, tmp_path / "copy")
    broken = 'expectations = [{ name = "own", type = "expect_column_values_to_be_between" }]'
    edit(folder, "[checks]", f"[checks]\n{broken}")
    assert CliRunner().invoke(app, ["run", str(folder)]).exit_code != 0
    assert "the run failed" in week.hook.heard.pop()["subject"]
    result = status(folder, "--json")
    assert (result.exit_code, {row["outlook"] for row in json.loads(result.stdout)["series"]}) == (
        1,
        {"alert", "unknown"},
    )
    failed = browser.new_page()
    failed.goto((folder / "output" / "report.html").as_uri())
    assert (failed.locator("#run.bad").count(), failed.locator(".clear").count()) == (1, 0)
    assert (tags(failed, "healthy"), tags(failed, "spill")[0]) == (["Risk unknown"], "New alert")
