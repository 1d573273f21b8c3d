import json

import pandas as pd
import pyarrow.parquet as pq
import pytest

from support.outputs import AS_OF, MORNING, STARTED, Night
from support.projects import edit
from wqcast.tasks.errors import UserError
from wqcast.tasks.project import Project
from wqcast.tasks.status import current_status
from wqcast.tasks.status.limit_wording import limit_finding
from wqcast.tasks.status.run_summary import attention_table, leaderboard_table, summary_lines
from wqcast.tasks.status.text import as_json, as_text
from wqcast.tasks.status.wording import Wording
from wqcast.tasks.store.atomic import FORMAT, FORMAT_KEY
from wqcast.tasks.store.tables import file_name

HOUR, DAY = pd.Timedelta(hours=1), pd.Timedelta(days=1)


@pytest.fixture
def night(tmp_path):
    return Night(tmp_path)


def outlook(status, station, parameter):
    return tuple(status.series.set_index(["station", "parameter"]).loc[(station, parameter), ["outlook", "why"]])


def findings(status):
    return [limit_finding(concern, Wording(status)) for concern in status.concerns]


def test_a_clean_night_needs_no_attention(night):
    status = current_status(night.publish(), MORNING)
    assert status.attention == []
    assert set(status.series.outlook) == {"clear"}
    assert "Nothing needs attention." in as_text(status)


def test_a_project_that_never_ran_needs_attention_and_nothing_is_written(night):
    status = current_status(night.project, MORNING)
    assert (status.attention, status.runs_failing) == (["never run"], True)
    assert json.loads(as_json(status))["run"] is None
    assert not night.project.output.exists()


@pytest.mark.parametrize(("outcome", "reason"), [("failed", "run failed"), ("partial", "run had problems")])
def test_a_bad_outcome_is_named_with_its_problems(night, outcome, reason):
    status = current_status(night.publish(outcome=outcome, problems=["source a: unreadable"]), MORNING)
    assert status.attention == [reason]
    assert "source a: unreadable" in as_text(status)


def test_a_run_is_overdue_two_hours_after_the_next_scheduled_start(night):
    project, due = night.publish(), STARTED + DAY + 2 * HOUR
    assert current_status(project, due).attention == []
    assert current_status(project, due + HOUR / 60).attention == ["run overdue"]


def test_overdue_follows_the_schedule(tmp_path):
    project = Night(tmp_path, settings='[operations]\nschedule = "0 2 * * 2"').publish()
    assert current_status(project, MORNING).due == STARTED + 7 * DAY + 2 * HOUR


def test_series_age_once_runs_stop(night):
    project = night.publish()
    assert outlook(current_status(project, STARTED + 27 * HOUR), "Weir", "do") == ("unknown", "run overdue")
    assert outlook(current_status(project, AS_OF + 4 * DAY), "Weir", "do") == ("unknown", "forecast has run out")
    later = current_status(project, AS_OF + 6 * DAY + HOUR)
    assert later.series.stale.all()
    assert later.attention == ["run overdue", "stale series"]


def test_a_good_run_on_old_data_is_stale_now(night):
    today = AS_OF + 400 * DAY
    assert current_status(night.publish(today, as_of=AS_OF), today + HOUR).attention == ["stale series"]


def test_series_do_not_go_stale_between_punctual_runs(tmp_path):
    project = Night(tmp_path, settings='stale_after = "6h"').publish()
    assert not current_status(project, STARTED + 23 * HOUR).series.stale.any()
    assert current_status(project, STARTED + 27 * HOUR).series.stale.all()


def test_alerts_say_which_limit_and_when_in_local_time(night):
    night.alert("Weir", "do", [7, 8, 9], suspect=True).alert("Weir", "do", [8], 0.996)
    night.alert("007", "ph", [3, 9], 0.55, note="a fallback").series("007", "ph", q05=5.5)
    status = current_status(night.publish(), MORNING)
    assert status.attention == ["alerts"]
    assert sorted(map(str, findings(status))) == [
        "007: pH below 6, 55% chance on Tue 10 Mar 12:00 to 16:00, at risk until Wed 11 Mar; "
        "last reading 7.5, Tue 10 Mar 01:00 (class III, mean; a fallback)",
        "Weir: DO below 5 mg/L, over 99% chance on Wed 11 Mar 08:00 to 12:00; "
        "rests on suspect readings; last reading 7 mg/L, Tue 10 Mar 01:00 (class III, mean)",
    ]
    alert = json.loads(as_json(status))["alerts"][1]
    assert (alert["time"], alert["lower"], alert["upper"]) == ("2026-03-10T20:00:00Z", 5, None)


def test_a_daily_limit_names_days(night):
    night.alert("Weir", "tp", [6], period="day", statistic="daily_mean", time_end=AS_OF + 2 * DAY)
    (line,) = findings(current_status(night.publish(), MORNING))
    assert (line.parameter, line.story) == ("TP daily mean", "80% chance on Wed 11 Mar")


def test_an_alert_on_a_band_names_the_side_at_risk(night):
    night.series("Weir", "ph", q05=5.2, q50=5.8, q95=6.6).alert("Weir", "ph", [4]).breach("007", "ph", 9.6, -4)
    assert [line.limit for line in findings(current_status(night.publish(), MORNING))] == ["above 9", "below 6"]


def test_a_permit_average_says_what_the_remaining_days_must_average(tmp_path):
    month = {"period": "month", "statistic": "monthly_mean", "measured": 1.4, "needed": 0.83, "days_left": 22}
    month |= {"time_end": AS_OF + 22 * DAY, "time": AS_OF - 9 * DAY}
    sections = []
    for days in (0, 1):
        night = Night(tmp_path, as_of=AS_OF + days * DAY).alert("Weir", "nh3n", [0], 0.9, **month)
        (line,) = findings(current_status(night.publish(), MORNING + days * DAY))
        sections.append(line.concern.section)
    assert line.brief.startswith("Weir: NH3-N monthly mean above 1 mg/L, 90% chance for Sun 1 Mar to Tue 31 Mar;")
    assert line.caveats == ["the mean so far is 1.4 mg/L", "the remaining 22 days must average at most 0.83 mg/L"]
    assert sections == ["new", "continuing"]


@pytest.mark.parametrize(
    ("usual", "words"),
    [(0.15, "raises the chance from 15%"), (0.78, "makes little difference"), (0.95, "lowers the chance from 95%")],
)
def test_an_alert_says_how_much_comes_from_the_weather(night, usual, words):
    night.alert("Weir", "do", [5], probability_usual_weather=usual)
    assert findings(current_status(night.publish(), MORNING))[0].caveats == [f"the weather forecast {words}"]


def test_the_days_and_steps_of_a_limit_make_one_alert(night):
    days = night.alert("Weir", "do", [7], 0.6).risks.query("station == 'Weir' and parameter == 'do'").iloc[::6]
    days = days.assign(period="day", time_end=days.time + DAY, probability=[1, 0.7, 0.1], alert=[True, True, False])
    night.risks = pd.concat([night.risks, days.assign(note=["already broken", None, "extrapolated"])])
    project = night.publish()
    stories = [
        [line.story for line in findings(current_status(project, AS_OF + hours * HOUR))] for hours in (8, 24, 29)
    ]
    assert stories == [
        ["already broken on Tue 10 Mar, at risk until Wed 11 Mar"],
        ["70% chance on Wed 11 Mar, likeliest from 04:00"],
        ["70% chance on Wed 11 Mar"],
    ]


@pytest.mark.parametrize(
    ("episode", "judged", "section"),
    [
        ({"began": 0}, ("alert", ""), "new"),
        ({"began": -200}, ("alert", ""), "continuing"),
        ({"began": -16, "ended": -8}, ("alert", ""), "new"),
        ({"began": -44, "ended": -36}, ("clear", ""), "ended"),
        ({"began": -100, "ended": -90}, ("clear", ""), None),
        ({"began": -200, "ended": -90, "ongoing": None}, ("unknown", "last seen in breach"), None),
    ],
)
def test_a_measured_breach_outranks_a_calm_forecast(night, episode, judged, section):
    status = current_status(night.breach("Weir", "nh3n", 9, **episode).publish(), MORNING)
    assert outlook(status, "Weir", "nh3n") == judged
    assert [concern.section for concern in status.concerns] == [section] * bool(section)
    assert ("worst 9 mg/L" in as_text(status)) == (judged[0] != "clear" or bool(section))
    assert bool(status.attention) == (judged[0] != "clear")


def test_a_breach_since_the_previous_run_is_current_however_long_ago_that_was(tmp_path):
    Night(tmp_path, as_of=AS_OF - 7 * DAY).publish()
    status = current_status(Night(tmp_path).breach("Weir", "nh3n", 9, -100, -90).publish(), MORNING)
    assert (outlook(status, "Weir", "nh3n"), status.concerns[0].section) == (("alert", ""), "new")


def test_a_breach_that_returns_each_night_is_continuing_and_told_as_one(night):
    for day in range(5, -1, -1):
        night.breach("Weir", "do", 4 + day / 10, -24 * day - 4, -24 * day)
    (line,) = findings(current_status(night.publish(), MORNING))
    assert line.concern.section == "continuing"
    assert line.story == "broken 3 times since Sat 7 Mar (12 h in all), worst 4 mg/L"


def test_what_is_new_comes_first_and_then_the_largest(tmp_path):
    night = Night(tmp_path, list("abcdefg"))
    night.breach("a", "nh3n", 1.5, -500).breach("b", "do", 1, -500).breach("c", "tp", 0.5, -500)
    night.alert("d", "do", [5]).breach("e", "nh3n", 1.1, 0).breach("f", "tp", 0.9, -8).watch("g", "do", [5])
    status = current_status(night.publish(), MORNING)
    assert "".join(line.station for line in findings(status)) == "fedgbca"
    counts = "28 series: 3 with a new alert, 3 still on alert, 1 to watch, 21 clear."
    headline, _, rows = attention_table(status)
    assert (headline, "".join(row[1] for row in rows)) == (counts, "fedgbca")
    assert counts in as_text(status)
    assert summary_lines(status)[:4] == [
        "Needs attention: breaches, alerts.",
        f"As of Tue 10 Mar 08:00, {counts}",
        "New alerts",
        "  f: TP above 0.2 mg/L, broken since Mon 9 Mar 16:00 (10 h), worst 0.9 mg/L; "
        "last reading 0.9 mg/L, Tue 10 Mar 01:00",
    ]


def test_a_watch_or_an_unusual_reading_is_said_but_is_no_alert(night):
    far = {"station": "007", "parameter": "nh3n", "time": AS_OF - 8 * HOUR, "unit": "mg/L"}
    night.anomalies += [far | {"reading": value, "q05": 0.2, "q50": 0.3, "q95": 0.4} for value in (0.7, 0.9)]
    status = current_status(night.watch("Weir", "do", [5]).publish(), MORNING)
    text = as_text(status)
    assert (status.attention, outlook(status, "Weir", "do")) == ([], ("clear", ""))
    assert "No alerts. Series to watch: 1, series with unusual readings: 1." in text
    assert "007: NH3-N 0.9 mg/L, Mon 9 Mar 16:00 (the forecast was 0.2 to 0.4 mg/L)" in text


def test_a_doubted_series_is_unknown_whatever_its_chances(night):
    night.series("Weir", "nh3n", doubt="impossible readings", doubt_value=180.0, doubt_since=AS_OF - DAY)
    status = current_status(night.publish(), MORNING)
    assert (status.attention, outlook(status, "Weir", "nh3n")) == (["risk unknown"], ("unknown", "impossible readings"))
    assert "Weir: NH3-N: impossible readings (180 mg/L) since Mon 9 Mar 00:00 (last reading 0.4" in as_text(status)


def test_a_group_that_the_last_run_did_not_reach_is_unknown(night):
    night.publish()
    status = current_status(night.record(STARTED + DAY, outcome="partial"), STARTED + DAY + HOUR / 2)
    assert set(status.series.outlook) == {"unknown"}


def test_the_leaderboard_has_the_skill_of_the_status(night):
    status = current_status(night.publish(), MORNING)
    assert "rivers DO: mean error 0.2 mg/L (25% smaller)" in as_text(status)
    weights = "pooled-mlp 60%, lightgbm 30%, persistence 10%"
    assert leaderboard_table(status)[1][0] == ("rivers", "DO", "0.2 mg/L", "25% smaller (issued)", "90%", weights)


def test_summer_time_moves_the_clock_but_not_the_days(tmp_path):
    night = Night(tmp_path, as_of=pd.Timestamp("2026-07-01", tz="UTC"))
    night.alert("Weir", "do", [3]).alert("007", "do", [6], period="day", time_end=night.as_of + 2 * DAY).publish()
    settings = tmp_path / "wqcast.toml"
    settings.write_text(settings.read_text().replace("Asia/Shanghai", "Europe/London"))
    lines = findings(current_status(Project.open(tmp_path), night.as_of))
    assert {line.story for line in lines} == {"80% chance on Wed 1 Jul 13:00 to 17:00", "80% chance on Thu 2 Jul"}


@pytest.mark.parametrize("change", [{"leads": [0, 1]}, {"preferred": False}, {"kind": "backfill"}])
def test_alerts_that_are_over_or_not_current_do_not_count(night, change):
    night.alert("Weir", "do", **{"leads": [5]} | change)
    assert current_status(night.publish(), MORNING).attention == []


def test_a_stale_series_is_unknown_whatever_an_earlier_run_said(night):
    status = current_status(night.alert("Weir", "do", [5]).stale("Weir", "do").stale("007", "tp").publish(), MORNING)
    assert status.attention == ["stale series"]
    assert outlook(status, "Weir", "do") == outlook(status, "007", "tp") == ("unknown", "stale")
    assert "007: TP: stale (last reading 0.1 mg/L, Mon 2 Mar 00:00)" in as_text(status)


def test_a_missing_probability_is_not_an_all_clear(night):
    status = current_status(night.alert("Weir", "do", [5], None, alert=False).publish(), MORNING)
    assert outlook(status, "Weir", "do") == ("unknown", "risk not assessed")
    assert "Nothing needs attention" not in as_text(status)


def test_risks_that_a_backfill_overwrote_are_unknown(night):
    night.risks["kind"] = "backfill"
    assert set(current_status(night.publish(), MORNING).series.outlook) == {"unknown"}


def test_a_series_without_a_limit_says_so(night):
    night.risks = night.risks[night.risks.parameter != "tp"]
    assert outlook(current_status(night.publish(), MORNING), "Weir", "tp") == ("no limit", "")


def test_a_limit_that_is_out_of_season_is_no_limit(night):
    night.risks = night.risks.head(0)
    night.publish()
    edit(night.project.folder, '"gb3838-iii"', '"gb3838-iii", season = ["06-01", "08-31"]')
    status = current_status(Project.open(night.project.folder), MORNING)
    assert (status.attention, set(status.series.outlook)) == ([], {"no limit"})


def test_retired_stations_drop_out_before_the_next_run(tmp_path):
    night = Night(tmp_path, settings="[stations.Weir]\nretired = true")
    status = current_status(night.alert("Weir", "do", [5]).fault("Weir", "do", "flat line").publish(), MORNING)
    assert (status.attention, len(status.visits)) == ([], 0)


def test_a_group_with_nothing_published_needs_attention(tmp_path):
    night = Night(tmp_path, settings='[groups.air]\ntargets = ["pm25"]\nstep = "1h"\nhorizon = "1d"')
    assert current_status(night.publish(), MORNING).attention == ["group not forecast"]


@pytest.mark.parametrize("later", [{"kind": "backfill"}, {"as_of": AS_OF - 5 * DAY}])
def test_backfills_and_late_runs_are_not_the_last_run(night, later):
    clean = night.quality
    night.fault("Weir", "ph", "flat line").publish(outcome="partial")
    status = current_status(night.record(STARTED + HOUR, clean, **later), MORNING)
    assert (status.run["outcome"], list(status.visits.station)) == ("partial", ["Weir"])


def test_a_failed_night_keeps_the_earlier_alerts_and_visits(night):
    night.alert("Weir", "do", [12]).fault("007", "ph", "flat line").publish()
    status = current_status(night.record(STARTED + DAY, as_of=None, outcome="failed"), MORNING + DAY)
    assert (status.attention, list(status.visits.station)) == (["run failed", "alerts"], ["007"])
    assert outlook(status, "007", "do") == ("unknown", "run failed")


def test_visits_are_for_recent_sensor_faults(night):
    night.fault("Weir", "ph", "flat line", days_ago=4).fault("Weir", "do", "spike").fault(
        "Weir", "tp", "physical range"
    )
    for parameter in ("do", "tp"):
        night.fault("007", parameter, "count", 0).fault("007", parameter, "freshness", 0)
    status = current_status(night.publish(), MORNING)
    assert [(line.station, line.what, line.when) for line in Wording(status).checks(status.visits)] == [
        ("007", "DO, TP: no recent readings", ""),
        ("Weir", "TP: impossible value", "Mon 9 Mar 14:00"),
    ]


def test_maintenance_answers_the_faults_before_it_and_explains_its_gap(tmp_path):
    log = '[[checks.maintenance]]\nstation = "Weir"\nfrom = 2026-03-02\nto = 2026-03-08'
    night = Night(tmp_path, settings=log).fault("Weir", "do", "count", 0).fault("Weir", "ph", "flat line", 2.5)
    status = current_status(night.fault("Weir", "tp", "error code", 0.5).publish(), MORNING)
    assert list(status.visits.parameter) == ["tp"]


def test_skill_pools_errors_rather_than_averaging_skills(tmp_path):
    night = Night(tmp_path, ["a", "b"])
    night.metrics.loc[night.metrics.station == "b", ["n", "mae", "skill", "coverage"]] = 30, 1.0, -1.0, 0.5
    skill = current_status(night.publish(), MORNING).skill.iloc[0]
    assert (skill.model, skill.n) == ("ensemble", 120)
    assert (skill.mae, skill.coverage) == pytest.approx((0.8, 0.6))
    assert skill.skill == pytest.approx(1 - (10 * 0.2 + 30) / (10 * 0.2 / 0.75 + 30 / 2))


def test_before_any_verification_skill_is_the_live_hindcast(night):
    night.metrics = night.metrics[night.metrics.model != "ensemble"].assign(basis="validation")
    night.publish()
    tonight = Night(night.project.folder, as_of=AS_OF + 2 * DAY)
    tonight.metrics = tonight.metrics.head(0)
    tonight.output.write("forecasts", file_name("rivers", AS_OF + DAY), pd.DataFrame(), {"kind": "backfill"})
    for basis in ("validation", "backfill"):
        rows = night.metrics.assign(skill=0.9, basis=basis, group="rivers")
        tonight.output.write("metrics", file_name("rivers", AS_OF + DAY, basis), rows)
    status = current_status(tonight.publish(), MORNING + 2 * DAY)
    assert list(status.skill.skill) == pytest.approx([0.2] * 4)
    assert "from a hindcast" in as_text(status)


def test_names_cannot_drive_the_terminal(tmp_path):
    name = "\x1b[2J[bold]a\nb\u202e 清水桥"
    status = current_status(Night(tmp_path, [name]).alert(name, "do", [5]).publish(), MORNING)
    assert r"  \x1b[2J[bold]a\nb\u202e 清水桥: DO below" in as_text(status)
    assert as_json(status).isascii()
    assert json.loads(as_json(status))["alerts"][0]["station"] == name


def test_a_damaged_file_is_named_and_a_newer_format_refused(night):
    path = night.publish().output / "risks" / file_name("rivers", AS_OF)
    table = pq.read_table(path)
    path.write_bytes(path.read_bytes()[:100])
    status = current_status(night.project, MORNING)
    assert (status.attention, set(status.series.outlook)) == (["damaged files", "risk unknown"], {"unknown"})
    pq.write_table(table.replace_schema_metadata({FORMAT_KEY: str(FORMAT + 1)}), path)
    with pytest.raises(UserError, match="Upgrade"):
        current_status(night.project, MORNING)


@pytest.mark.parametrize(("days", "named"), [(1, "Tue 10 Mar"), (7, "the week of Tue 10 Mar"), (31, "Mar 2026")])
def test_a_long_step_is_not_named_as_a_moment(night, days, named):
    night.latest["time_end"] = night.latest.time + days * DAY
    assert Wording(current_status(night.publish(), MORNING)).step("rivers", AS_OF) == named


def test_a_damaged_table_of_breaches_is_no_all_clear(night):
    path = night.breach("Weir", "nh3n", 9, -16, -8).publish().output / "breaches" / "rivers.parquet"
    path.write_bytes(b"half a file")
    assert outlook(current_status(night.project, MORNING), "Weir", "nh3n") == ("unknown", "risk not assessed")


def test_a_sonde_that_the_lab_contradicts_is_not_clear(night):
    night.fault("Weir", "do", "lab agreement", days_ago=9).fault("Weir", "tp", "lab agreement")
    night.breach("Weir", "tp", 1, 0)
    status = current_status(night.publish(), MORNING)
    assert outlook(status, "Weir", "do") == ("unknown", "disagrees with the lab")
    assert (outlook(status, "Weir", "tp")[0], outlook(status, "007", "do")[0]) == ("alert", "clear")
