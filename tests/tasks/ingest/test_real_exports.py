"""The reference exports: each is read right, or refused with a cause and a setting that then reads it right."""

import json

import numpy as np
import pandas as pd
import pytest

from wqcast.tasks.ingest.errors import InputError

# What a user would answer to each refusal, and readings that must follow where the reference lists none.
ANSWERS = {
    "lab_stations_merged.csv": ({"station_columns": ["EMS_ID"]}, []),
    "aquarius_grade.csv": ({"flag_columns": ["Qualifiers", "Grade"], "marks": {"50": "ok", "-2": "fail"}}, []),
    "airkorea_cp949.csv": ({"encoding": "cp949"}, []),
    "cnemc_no_year.csv": ({"year": 2021}, [["严家村桥", "do", "2021-03-31 20:00", 6.46, ""]]),
    "fused_header.csv": (
        {"names": ["date", "class", "temp", "ph", "do", "codmn", "nh3n", "tp", "tn", "conductivity", "turbidity"]},
        [[None, "nh3n", "2020-12-31 16:00", 0.069, ""], [None, "turbidity", "2020-12-31 16:00", 20.3, ""]],
    ),
}


def assert_as_expected(readings, case):
    rows = readings.assign(time=pd.to_datetime(readings.start, unit="s"))
    for station, parameter, time, value, qualifier in case.get("has", []):
        at = rows[(rows.parameter == parameter) & (rows.time == time) & (rows.qualifier == qualifier)]
        stations = at.station[np.isclose(at.value, value, rtol=2e-3)]
        assert any((station or "") in name for name in stations), (parameter, time)
    for parameter, time in case.get("lacks", []):
        at = (rows.parameter == parameter) & (rows.qualifier == "") & (time is None or rows.time == time)
        assert not at.any(), (parameter, time)
    for parameter, count in case.get("at_least", {}).items():
        assert (rows.parameter == parameter).sum() >= count, parameter


@pytest.mark.parametrize("folder", ["exports", "exports/small"])
def test_each_real_export_is_read_right_or_refused_with_its_cause(read, reference_data, folder, subtests):
    for name, case in json.loads((reference_data / folder / "expected.json").read_text(encoding="utf-8")).items():
        with subtests.test(name):
            data = (reference_data / folder / name).read_bytes()
            try:
                readings = read(data, case["timezone"]).readings
            except InputError as error:
                refusal = error
            else:
                assert "refused" not in case
                assert_as_expected(readings, case)
                continue
            assert any(word in str(refusal).lower() for word in case.get("refused") or case.get("or_refused", []))
            if refusal.setting:
                answer, more = ANSWERS[name]
                assert refusal.setting in answer
                assert_as_expected(read(data, case["timezone"], **answer).readings, {"has": more} | case)
