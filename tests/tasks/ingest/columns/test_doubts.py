"""What a table says of its stations, quality, detection limits or zone is understood, or put to the user."""

import pytest

from wq_models.flags import FAIL, PASS, SUSPECT
from wqcast.tasks.ingest.errors import InputError


def table(header, *rows):
    """A row a day from 1 July 2021 at noon, with the time in front."""
    return f"time,{header}\n" + "".join(f"2021-07-{day:02} 12:00,{row}\n" for day, row in enumerate(rows, 1))


def refusal(read, text, *zone, **layout):
    with pytest.raises(InputError) as raised:
        read(text, *zone, **layout)
    return raised.value


def marks(found):
    return list(zip(found.readings.qualifier, found.readings.source_flag, strict=True))


@pytest.mark.parametrize("name", ["Well", "SamplingSiteRef", "LIMS_ID", "监测站"])
def test_a_column_that_may_name_sites_is_asked_about(read, name):
    text = table(f"{name},do", "A1,8", "B2,2", "A1,9", "B2,3")
    error = refusal(read, text)
    assert error.setting == "station_columns"
    assert f'station_columns = ["{name}"]' in str(error)
    assert [row[::3] for row in read(text, station_columns=[name]).rows] == [("A1", 8), ("A1", 9), ("B2", 2), ("B2", 3)]
    assert [row[::3] for row in read(text, where={name: "B2"}).rows] == [("site", 2), ("site", 3)]
    assert {row[0] for row in read(text, ignore=[name]).rows} == {"site"}


def test_sites_within_one_station_are_asked_about(read):
    text = "station,time,Probe position,do\nLake,2021-07-01,top,8\nLake,2021-07-01,bottom,1\n"
    assert 'station_columns = ["station", "Probe position"]' in str(refusal(read, text))
    rows = read(text, station_columns=["station", "Probe position"]).rows
    assert [row[::3] for row in rows] == [("Lake-bottom", 1), ("Lake-top", 8)]


@pytest.mark.parametrize(("name", "cells"), [("Ouvrage", ["Nord", "Sud"] * 2), ("Well", ["A1"])])
def test_names_under_an_unknown_heading_and_a_lone_site_are_pointed_out(read, name, cells):
    text = table(f"{name},do", *(f"{cell},8" for cell in cells))
    (notice,) = read(text).read_log.notices
    assert notice.startswith(f"{name!r} is not used. If it names sites, set station_columns")
    assert not read(text, ignore=[name]).read_log.notices


@pytest.mark.parametrize("name", ["quality", "flag", "DO_qc", "status"])
@pytest.mark.parametrize(("good", "bad"), [("1", "0"), ("0", "1"), ("True", "False"), ("N", "Y")])
def test_codes_that_differ_between_systems_are_asked_about(read, name, good, bad):
    text = table(f"DO,{name}", f"8,{good}", f"0,{bad}")
    assert refusal(read, text).setting == "marks"
    assert marks(read(text, marks={good: "ok", bad: "fail"})) == [("", PASS), (bad, FAIL)]
    assert marks(read(text, ignore=[name])) == [("", PASS)] * 2


def test_a_night_of_one_code_is_asked_about_too(read):
    assert refusal(read, table("DO,quality", "0,1", "0,1")).setting == "marks"


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("do,is_valid", ["1", "0"], [("", PASS), ("0", FAIL)]),
        ("do,doFinalQF", ["0", "1"], [("", PASS), ("1", FAIL)]),
        ("do,qartod", ["1", "4"], [("", PASS), ("4", FAIL)]),
        ("do,数据标记", ["N", "C"], [("", PASS), ("C", FAIL)]),
        ("do,flag", ["A", "C"], [("", PASS), ("C", SUSPECT)]),
        ("do,flag", ["A", "R"], [("", PASS), ("R", FAIL)]),
        ("7_00300,7_00300_cd", ["A", "A:R"], [("", PASS), ("", PASS)]),
        ("tp,detect_flag", ["Y", "N"], [("", PASS), ("<", PASS)]),
        ("tp,tp_censored", ["FALSE", "TRUE"], [("", PASS), ("<", PASS)]),
    ],
)
def test_a_mark_means_what_its_column_s_convention_says(read, header, cells, expected):
    assert marks(read(table(header, *(f"1,{cell}" for cell in cells)))) == expected


def test_a_historian_s_own_codes_are_known_by_its_header(read):
    text = table("TagName,Value,Quality,QualityDetail", "T1.DO,2,0,192", "T1.DO,0,1,24")
    assert marks(read(text)) == [("", PASS), ("1", FAIL)]


@pytest.mark.parametrize(
    ("name", "good", "bad"), [("Grade", "30", "-2"), ("Sonde status", "OK", "E17"), ("notes", "", "calibration")]
)
def test_an_unused_column_of_codes_is_asked_about(read, name, good, bad):
    text = table(f"DO,{name}", f"8,{good}", f"0,{bad}")
    assert f'flag_columns = ["{name}"]' in str(refusal(read, text))
    assert marks(read(text, flag_columns=[name], marks={good: "ok", bad: "fail"})) == [("", PASS), (bad, FAIL)]
    assert len(read(text, ignore=[f"{name[:3]}*"]).rows) == 2


def test_signs_in_a_long_table_are_understood_under_any_name(read):
    assert marks(read(table("analyte,op,result", "TP,=,0.3", "TP,<,0.01"))) == [("", PASS), ("<", PASS)]


def test_signs_in_a_wide_table_are_asked_about_and_stay_with_their_column(read):
    text = table("pH,x,TP", "7,<,0.01")
    assert refusal(read, text).setting == "columns"
    found = read(text, columns={"pH": "ph", "TP": {"parameter": "tp", "flag_columns": ["x"]}})
    assert [row[1:2] + row[3:] for row in found.rows] == [("ph", 7, ""), ("tp", 0.01, "<")]


def test_results_as_text_beside_the_numbers_are_asked_about(read):
    text = table("analyte,value,reported", "TP,0.01,<0.01", "TP,0.3,0.3")
    assert 'value_column = "reported"' in str(refusal(read, text))
    assert marks(read(text, value_column="reported")) == [("<", PASS), ("", PASS)]


def test_an_ordinary_file_needs_no_question(read):
    text = table(
        "Sample ID,pH,DO (mg/L),Lead (ug/L),Lead flag,Operator,Weather,Water quality class,Battery (V),Comments",
        "S1,7.1,8.2,<1,U,day shift,sunny,II,12.1,",
        "S2,7.2,8.3,2,,night shift,rain,III,12.0,high water",
        "S3,7.3,8.4,<1,U,day shift,sunny,II,11.9,",
        "S4,7.4,8.5,3,,night shift,rain,III,11.8,",
    )
    found = read(text)
    assert (marks(found), found.read_log.notices) == ([("", PASS)] * 8, [])


@pytest.mark.parametrize(
    ("above", "below", "utc"),
    [
        ("All times are shown in UTC\n", "", "12:00"),
        ("Logger clock = UTC+2\n", "", "10:00"),
        ("Times in EST\n", "", "17:00"),
        ("Local Standard Time\n", "", "18:00"),
        ("Time zone: (GMT-08:00) Pacific\n", "", "20:00"),
        ("", "Times are GMT,\n", "12:00"),
        ("", "# UTC\n", "12:00"),
        ("Printed 2021-08-01 09:00 UTC\n", "", "17:00"),
        ("WEST weir, est. 1990\nTime zone: local\n", "", "17:00"),
    ],
)
def test_a_zone_in_a_note_is_used_where_it_is_that_of_the_readings(read, above, below, utc):
    assert read(above + table("ph", "7") + below, "America/Chicago").rows[0][2].endswith(utc)


@pytest.mark.parametrize(
    "text",
    [
        "Time zone: Eastern\n" + table("ph", "7"),
        "Mountain Standard Time\n" + table("ph", "7"),
        "Logged in UTC\nShown in CET\n" + table("ph", "7"),
        "station,valid,tmpf\nABC,2021-07-01 12:00,50\n",
    ],
)
def test_a_zone_in_doubt_is_asked_about(read, text):
    assert refusal(read, text, "America/Chicago").setting == "timezone"
    assert read(text, "America/Chicago", timezone="-07:00").rows[0][2].endswith("19:00")


def test_a_column_of_zones_is_used_unless_the_time_s_header_states_one(read):
    text = table("basis,ph", "EDT,7")
    assert read(text).rows[0][2].endswith("16:00")
    assert read(text.replace("time,basis", "time (UTC),timezone")).rows[0][2].endswith("12:00")


def test_hours_01_to_24_end_their_periods_unless_settings_say_otherwise(read):
    text = "date,hour,pm25\n2021-07-01,1,5\n2021-07-01,24,6\n"
    found = read(text)
    assert [row[2] for row in found.rows] == ["2021-07-01 00:00", "2021-07-01 23:00"]
    assert (found.readings.end - found.readings.start).tolist() == [3600] * 2
    saved = found.layouts[0].model_dump(exclude_defaults=True)
    assert read("date,hour,pm25\n2021-07-02,1,5\n", **saved).rows[0][2] == "2021-07-02 00:00"
    assert read(text, stamps="start").rows[0][2] == "2021-07-01 01:00"


@pytest.mark.parametrize(
    "text", ["date, pm25, o3\n2021/7/1, 120, 30\n", "Daily AQI by pollutant\ndate,pm25\n2021-07-01,120\n"]
)
def test_an_index_is_not_taken_for_a_concentration(read, text):
    assert "AQI" in str(refusal(read, text))
    assert read(text, columns={"pm25": {"parameter": "pm25", "unit": "µg/m³"}}).rows[0][3] == 120
    assert read("date,pm25,o3\n2021-07-01,120,30\n").rows[0][3] == 120
