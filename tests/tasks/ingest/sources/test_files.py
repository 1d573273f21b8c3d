import os
import shutil
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

from wqcast.tasks.errors import UserError
from wqcast.tasks.ingest.formats import limits
from wqcast.tasks.ingest.sources import files
from wqcast.tasks.store.atomic import FORMAT_KEY
from wqcast.tasks.store.load import load_driver_forecasts


def table(*values, day="2024-05-01", station="A"):
    return "station,time,do\n" + "".join(f"{station},{day} {hour:02}:00,{value}\n" for hour, value in enumerate(values))


def test_empty_store_has_the_columns_of_a_full_one(space):
    empty = space.load()
    space.write("a.csv", table(1))
    space.ingest()
    assert empty.empty
    assert empty.dtypes.astype(str).to_dict() == space.load().dtypes.astype(str).to_dict()


def test_unchanged_file_is_not_opened_again_even_after_a_move(space, monkeypatch, tmp_path):
    space.write("a.csv", table(1, 2))
    assert space.ingest().added == 2
    space.folder = Path(shutil.move(space.folder, tmp_path / "moved"))
    monkeypatch.setattr(files, "read_bytes", pytest.fail)
    assert (space.ingest().added, space.values()) == (0, [1, 2])
    assert len(list(space.folder.glob("state/raw/*/*"))) == 1


def test_history_outlives_a_rolling_or_deleted_file(space):
    space.write("a.csv", table(1, 2))
    space.ingest()
    path = space.write("a.csv", table(3, day="2024-05-02"))
    space.ingest()
    path.unlink()
    assert (space.ingest().problems, space.values()) == ([], [1, 2, 3])


@pytest.mark.parametrize(
    ("path", "removed", "is_problem"),
    [
        ("data/a.csv", "data/a.csv", True),
        ("data/a.csv", "data", True),
        ("data", "data", True),
        ("data/*.csv", "data", True),
        ("data", "data/a.csv", False),
        ("data/*.csv", "data/a.csv", False),
    ],
)
def test_what_a_path_names_must_be_there_but_a_drop_folder_may_be_tidied(space, path, removed, is_problem):
    space.configure(f'path = "{path}"')
    space.write("a.csv", table(1, 2))
    space.ingest()
    (space.folder / removed).rename(space.folder / "away")
    for _ in range(2):
        assert [path in problem for problem in space.ingest().problems] == [True] * is_problem
    (space.folder / "away").rename(space.folder / removed)
    assert (space.ingest().problems, space.values()) == ([], [1, 2])


def test_a_missing_file_is_named_without_the_others_of_its_source(space):
    space.configure('path = ["data/a.csv", "data/b.csv"]')
    space.write("a.csv", table(1))
    path = space.write("b.csv", table(2, station="B"))
    space.ingest()
    path.unlink()
    (problem,) = space.ingest().problems
    assert "b.csv" in problem and "a.csv" not in problem


@pytest.mark.parametrize(
    ("before", "name", "is_problem"),
    [(table(1, 2, 3), "a.csv", True), (table(1), "a.csv", False), (table(1, 2, 3), "next-day.csv", False)],
    ids=["a logger's export", "a lab's day without samples", "a quiet day in a drop folder"],
)
def test_an_export_with_only_a_header_is_a_problem_only_where_rows_were_expected(space, before, name, is_problem):
    space.write("a.csv", before)
    space.ingest()
    space.write(name, table())
    for _ in range(2):
        result = space.ingest()
        (message,) = result.problems + result.notices
        assert message.startswith(f"data/{name}: it has a header but no rows") and bool(result.problems) == is_problem


def test_late_and_corrected_results_are_known_when_they_came(space):
    space.configure('path = "data"\ndelay = "2h"')
    space.write("a.csv", table(1, "", 3))
    space.ingest("2024-05-02")
    space.write("b.csv", table(1.5, 2, 3))
    result = space.ingest("2024-05-09")
    assert (result.added, result.counts) == (2, {"duplicates": 1, "corrected": 1})
    assert space.values() == space.values("2024-05-09") == [1.5, 2, 3]
    assert space.values("2024-05-08") == [1, 3]
    assert space.values("2024-05-01 03:00") == [1]


def test_reading_is_available_after_its_delay_or_when_stored_if_sooner(space):
    space.configure('path = "data"\ndelay = "2h"')
    space.write("a.csv", table(1, 2, 3, 4))
    space.ingest("2024-05-01 02:30")
    assert space.load().available_at.dt.strftime("%H:%M").tolist() == ["02:00", "02:30", "02:30", "03:00"]


def test_growing_file_does_not_undo_a_correction(space):
    space.write("a.csv", table(1))
    space.ingest()
    space.write("fix.csv", table(9))
    space.ingest()
    space.write("a.csv", table(1, 2))
    assert (space.ingest().added, space.values()) == (1, [9, 2])


def test_newest_file_of_one_run_wins(space):
    os.utime(space.write("z.csv", table(1)), (1e9, 1e9))
    space.write("a.csv", table(2))
    space.ingest()
    assert space.values() == [2]


def test_corrected_mapping_supersedes_what_it_misread_also_in_a_renamed_file(space):
    path = space.write("a.csv", "station,time,probe\nA,2024-05-01 12:00,7\n")
    space.configure('path = "data"\ncolumns = { probe = "do" }')
    space.ingest("2024-05-02")
    path.rename(path.with_name("b.csv"))
    assert space.ingest("2024-05-02").added == 0
    space.configure('path = "data"\ncolumns = { probe = "ph" }\ntimezone = "+08:00"')
    assert space.ingest("2024-05-05").counts == {"superseded": 1}
    assert [(row.parameter, row.start.hour) for row in space.load().itertuples()] == [("ph", 4)]
    assert space.load("2024-05-03").parameter.tolist() == ["do"]
    space.configure('path = "data"\ncolumns = { probe = "do" }')
    space.ingest("2024-05-06")
    assert [(row.parameter, row.start.hour) for row in space.load().itertuples()] == [("do", 12)]


def test_declared_parameter_is_read_from_then_on(space):
    space.write("a.csv", "time,do,Phycocyanin (mg/L)\n2024-05-01,7,0.002\n")
    space.configure(source := 'path = "data"\ncolumns = { do = "do" }')
    space.ingest()
    space.configure(source, '[parameters.phycocyanin]\nunit = "µg/L"')
    space.ingest()
    assert space.values() == [7, 2]


def test_renamed_station_keeps_its_history(space):
    space.write("a.csv", table(1, 2, station="Old"))
    space.ingest()
    space.write("b.csv", table("", 2, 3, station="New"))
    space.configure(more='[stations.New]\naliases = ["Old"]')
    space.ingest()
    assert (space.values(), space.load().station.cat.categories.tolist()) == ([1, 2, 3], ["New"])


def test_lab_and_sensor_both_stay_with_their_ranks(space):
    space.write("a.csv", table(1))
    space.write("b.csv", table(2))
    space.configure('path = "data/a.csv"', '[[sources]]\nname = "lab"\npath = "data/b*.csv"\nrank = -1')
    space.ingest(), space.ingest(index=1)
    assert space.load()[["source", "value", "rank"]].to_numpy().tolist() == [["feed", 1, 0], ["lab", 2, -1]]


def test_bad_file_costs_only_itself_and_is_tried_again(space):
    space.write("good.csv", table(1))
    space.write("bad.csv", table(2, 3, station="B")[:-3])
    space.write("quiet.csv", table())
    space.write("upload.csv.part", b"\0")
    for _ in range(2):
        (problem,) = space.ingest().problems
        assert problem.startswith("data/bad.csv: it stops in the middle")
    space.write("bad.csv", table(2, 3, station="B"))
    assert (space.ingest().problems, space.values()) == ([], [1, 2, 3])


def test_locked_file_asks_for_a_retry(space, monkeypatch):
    def locked(path):
        raise PermissionError(13, "Permission denied")

    space.write("a.csv", table(1))
    with monkeypatch.context() as patch:
        patch.setattr(Path, "read_bytes", locked)
        assert space.ingest().retry
    assert space.ingest().added == 1


def test_oversized_file_is_refused_unread(space, monkeypatch):
    with space.write("a.csv", "").open("r+b") as file:
        file.truncate(limits.MAX_BYTES + 1)
    read_bytes = Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: pytest.fail() if path.name == "a.csv" else read_bytes(path))
    assert "over the limit" in space.ingest().problems[0]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("time,do (mg/L)\n2024-05-01,7\n", "time,do (%)\n2024-05-02,70\n"),
        ("time,parameter,value,unit\n2024-05-01,do,7,mg/L\n", "time,parameter,value,unit\n2024-05-02,do,70,%\n"),
    ],
)
def test_changed_unit_is_refused_by_name(space, before, after):
    space.configure('path = "data"\ncolumns = { "do (mg/L)" = "do" }')
    space.write("a.csv", before)
    space.write("b.csv", after)
    (problem,) = space.ingest().problems
    assert problem.startswith("data/b.csv") and "wqcast add" in problem
    assert space.values() == [7]


def test_forecasts_are_kept_by_issue_time_and_apart_from_readings(space):
    rows = "".join(f"2024-05-0{day} 06:00,2024-05-03 0{hour}:00,{day + hour}\n" for day in (1, 2) for hour in (0, 3))
    space.write("a.csv", "issued_at,time,rain\n" + rows)
    space.ingest()
    driver_forecasts = load_driver_forecasts(space.project)
    assert space.load().empty
    assert list(zip(driver_forecasts.issued_at.dt.day, driver_forecasts.value, strict=True)) == [
        (1, 1),
        (1, 4),
        (2, 2),
        (2, 5),
    ]
    assert (driver_forecasts.end - driver_forecasts.start == pd.Timedelta("3h")).all()


def test_newer_store_is_refused(space):
    space.write("a.csv", table(1))
    space.ingest()
    (path,) = space.folder.glob("state/raw/*/*")
    pq.write_table(pq.read_table(path).replace_schema_metadata({FORMAT_KEY: "99"}), path.with_name("00000009.parquet"))
    for action in (space.ingest, space.load):
        with pytest.raises(UserError, match="Upgrade"):
            action()
