"""Headers that look like one parameter and mean another."""

import pytest

from wqcast.tasks.ingest.errors import InputError


def table(header):
    """One row, in which each column's value is its place in the header."""
    return f"{header}\n2021-07-01 12:00," + ",".join(str(at) for at in range(1, header.count(",") + 1)) + "\n"


def values(found):
    return {parameter: value for _, parameter, _, value, _ in found.rows}


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("time,PM1.0,PM2.5,PM10", {"pm25": 2, "pm10": 3}),
        ("time,PM1.0 (µg/m³),PM2.5 (µg/m³)", {"pm25": 2}),
        ("time,pm1_0,pm2_5,pm10_0", {"pm25": 2, "pm10": 3}),
        ("time,PM 1.0 ug/m3,PM 2.5 ug/m3,PM 10.0 ug/m3", {"pm25": 2, "pm10": 3}),
        ("time,PM<sub>1.0</sub>,PM<sub>2.5</sub>", {"pm25": 2}),
        ("time,pm1.0_atm,pm2.5_atm,pm10.0_atm", {"pm25": 2, "pm10": 3}),
        ("time,pm10_atm,pm25_atm,pm100_atm", {"pm25": 2, "pm10": 3}),
        ("time,Roof.PM1.0.PV,Roof.PM2.5.PV", {"pm25": 2}),
        ("time,pH,TA,TAC (°f)", {"ph": 1}),
        ("time,pH,TA (°C)", {"ph": 1, "air_temp": 2}),
        ("time,pH,Ta", {"ph": 1, "air_temp": 2}),
        ("time,RH,TA", {"humidity": 1, "air_temp": 2}),
        ("date,rain,TN,TX", {"rain": 1}),
        ("date,rain,TN,TP", {"rain": 1, "tn": 2, "tp": 3}),
    ],
)
def test_a_name_is_read_as_what_it_means_in_its_table(read, header, expected):
    assert values(read(table(header))) == expected


def test_pm1_does_not_stand_in_for_a_listed_pm10(read):
    assert values(read(table("time,PM1.0,pm 10"), columns={"PM10": "pm10"})) == {"pm10": 2}


def test_a_weather_grid_s_tp_is_rain_in_a_unit_that_must_be_given(read):
    text = "valid_time,tp,latitude,longitude\n2021-07-01 12:00,0.0004,50,4\n"
    with pytest.raises(InputError, match="'tp' looks like rain, but states no unit"):
        read(text)
    assert values(read(text, columns={"tp": {"parameter": "rain", "unit": "m"}})) == {"rain": 0.4}


def test_the_dutch_weather_service_s_rh_is_not_taken_for_humidity(read):
    text = "# STN,YYYYMMDD,   TN,   TX,   RH\n  260,20210713,   34,  125,   12\n  260,20210714,   40,  130,   12\n"
    with pytest.raises(InputError, match="RH is rain"):
        read(text)
    assert values(read(text, columns={"RH": {"parameter": "rain", "unit": "0.1mm"}})) == {"rain": 1.2}


@pytest.mark.parametrize("listed", [{}, {"columns": {"pH": "ph"}}])
def test_a_value_without_a_label_is_named(read, listed):
    rows = ["pH,7", "Colour,3", ",", ",8"]
    found = read("time,parameter,value\n" + "".join(f"2021-07-01 12:00,{row}\n" for row in rows), **listed)
    assert values(found) == {"ph": 7}
    assert found.read_log.notices == ["rows that name no parameter are skipped, such as row 5"]


@pytest.mark.parametrize("cell", ["(1.7)", "1.7-"])
def test_an_accountant_s_negative_number_is_named_with_its_remedy(read, cell):
    found = read(f"time,Air temperature (°C)\n2021-01-01 12:00,2.5\n2021-01-01 13:00,{cell}\n")
    (notice,) = found.read_log.notices
    assert values(found) == {"air_temp": 2.5}
    assert f"{cell!r} in row 3" in notice
    assert "as in -1.7" in notice
