import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wq_models.parameters import PARAMETERS
from wqcast.tasks.ingest.parse.labels import recognise
from wqcast.tasks.ingest.parse.numbers import parse_numbers
from wqcast.tasks.ingest.vocabulary import compact
from wqcast.tasks.settings.sources import Layout

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


@seeded
@given(
    st.integers(-(10**9), 10**9),
    st.integers(0, 4),
    st.sampled_from([(".", ""), (".", ","), (".", " "), (",", ""), (",", "."), (",", "\xa0")]),
    st.sampled_from([("", ""), ("<", ""), ("> ", ""), ("", "L"), ("", " hd")]),
)
def test_any_spelling_gives_the_number_and_mark_back(digits, places, marks, around):
    number = digits / 10**places
    text = f"{number:,.{places}f}".translate({ord("."): marks[0], ord(","): marks[1]})
    parsed = parse_numbers(pd.Index([around[0] + text + around[1]]), Layout(decimal=marks[0]))
    assert (parsed.value[0], parsed.mark[0]) == (pytest.approx(number, rel=1e-12), "".join(around).strip())


@seeded
@given(st.text("0123456789.,-+e<L /:", max_size=8))
def test_no_number_is_made_up(text):
    value = parse_numbers(pd.Index([text], dtype="str"), Layout()).value[0]
    assert np.isnan(value) or (np.isfinite(value) and any(map(str.isdigit, text)))


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("<0.01", [(0.01, "<", 1)]),
        ("＜０.０１", [(0.01, "<", 1)]),
        ("0.01L", [(0.01, "<", 1)]),
        ("ND(0.01)", [(0.01, "<", 1)]),
        (">5", [(5, ">", 1)]),
        ("0.5 mg/L", [(0.5, "", 1)]),
        ("1.5e-2", [(0.015, "", 1)]),
        ("0.5J", [(0.5, "J", 3)]),
        ("0.000F", [(0, "F", 4)]),
        *((cell, [(-9999, "error code", 4)]) for cell in ["-9999", "Bad", "inf"]),
        ("-0.02", [(-0.02, "", 1)]),
        *((cell, []) for cell in ["ND", "(0.5)", "6-9", "1.2.3", "12:30", "1/2", "--", "#DIV/0!"]),
    ],
)
def test_a_cell_gives_its_value_qualifier_and_flag_or_no_reading(read, cell, expected):
    rows = read(f"time,tp\n2021-01-01,{cell}\n").readings
    assert list(zip(rows.value, rows.qualifier, rows.source_flag, strict=True)) == expected


def test_error_codes_are_found_before_conversion_and_only_where_impossible(read):
    found = read(
        "time,air temp (°F),pressure,conductivity (mS/cm),ph\n2021-01-01,9999.9,999.9,-999,0.5\n", missing=[0.5]
    )
    assert [(row[1], *row[3:]) for row in found.rows] == [
        ("air_temp", 9999.9, "error code"),
        ("conductivity", -999, "error code"),
        ("pressure", 999.9, ""),
    ]
    assert found.readings.query("qualifier != ''").source_flag.tolist() == [4, 4]


def test_an_error_code_never_displaces_a_value(read):
    found = read("time,rain,precip,ph\n2021-01-01,9999,2,99.99\n2021-01-01,-999,2,7\n")
    assert [(row[1], *row[3:]) for row in found.rows] == [("ph", 7, ""), ("rain", 2, "")]


def test_marks_can_be_given_a_meaning(read):
    text = "time,ph,flag\n2021-01-01,7,K\n"
    assert read(text).readings.source_flag.tolist() == [3]
    assert read(text, marks={"k": "fail"}).readings.source_flag.tolist() == [4]


def test_no_alias_names_two_parameters():
    names = {(compact(name), known.name) for known in PARAMETERS.values() for name in (known.name, *known.aliases)}
    assert len(dict(names)) == len(names)


@pytest.mark.parametrize(
    "label",
    [
        "Dissolved phosphorus",
        "Total Kjeldahl Nitrogen",
        "DO setpoint",
        "PM2.5 AQI",
        "累计流量",
        "AirT_Max",
        "Battery Temp",
        "Total Solids",
        "Wind gust",
    ],
)
def test_look_alike_is_not_recognised(label):
    assert recognise(label) is None
