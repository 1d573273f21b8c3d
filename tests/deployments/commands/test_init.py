import pandas as pd
import pytest

from wqcast.deployments.commands.add import add
from wqcast.deployments.commands.init import init
from wqcast.tasks.errors import UserError
from wqcast.tasks.ingest import ingest_source
from wqcast.tasks.ingest.options import ReadOptions
from wqcast.tasks.ingest.read import read_file
from wqcast.tasks.onboarding import sample
from wqcast.tasks.project import Project
from wqcast.tasks.store.load import load_readings


def export(path, every, start="2021-01-01", **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame({"time": pd.date_range(start, periods=24, freq=every), **columns}).to_csv(path, index=False)
    return path


def ingested(folder):
    project = Project.open(folder)
    for source in project.settings.sources:
        assert ingest_source(project, source, pd.Timestamp.now("UTC")).problems == []
    return load_readings(project)


def test_groups_follow_kind_and_cadence(tmp_path, capsys):
    files = [
        export(tmp_path / "sonde.csv", "h", station="A", do=8, tp=[0.1, None, None, None] * 6, battery=12),
        export(tmp_path / "lab.csv", "7D", station="A", tp=0.2),
        export(tmp_path / "roof.csv", "h", pm25=20),
        export(tmp_path / "works.csv", "D", influent_cod=400, cod=20),
        export(tmp_path / "weather.csv", "D", rain=1),
    ]
    init(tmp_path, files, "Asia/Shanghai")
    settings = Project.open(tmp_path).settings
    assert {
        name: (group.targets, str(group.step), group.stations, group.sources) for name, group in settings.groups.items()
    } == {
        "air": (["pm25"], "1h", ["roof"], []),
        "plant": (["cod"], "1d", ["works"], []),
        "rivers-4h": (["do", "tp"], "4h", ["A"], ["sonde", "weather"]),
        "rivers-1w": (["tp"], "1w", ["A"], ["lab", "weather"]),
    }
    assert [(source.path, source.rank, source.serves) for source in settings.sources[1::3]] == [
        (["lab.csv"], 1, []),
        (["weather.csv"], 0, ["*"]),
    ]
    assert "# Ignored: 'battery'" in (tmp_path / "wqcast.toml").read_text(encoding="utf-8")
    assert capsys.readouterr().out.endswith("--as-of latest\n")


def test_step_makes_one_group_and_an_unknown_target_is_declared(tmp_path):
    file = export(tmp_path / "a.csv", "h", do=8, **{"Phycocyanin (ug/L)": 3})
    init(tmp_path / "p", [file], "UTC", "4h", "2d", "DO,phycocyanin")
    settings = Project.open(tmp_path / "p").settings
    (group,) = settings.groups.values()
    assert (group.targets, group.leads, group.stations) == (["do", "phycocyanin"], 12, [])
    assert settings.glossary["phycocyanin"].unit.lower() == "ug/l"
    assert len(ingested(tmp_path / "p")) == 48


def test_date_order_is_settled_by_one_file_for_all_later_ones(tmp_path):
    (drop := tmp_path / "drop").mkdir()
    (drop / "a.csv").write_text("time,do\n02/01/2021 00:00,1\n")
    (drop / "b.csv").write_text("time,do\n13/01/2021 00:00,2\n")
    init(tmp_path, [drop], "UTC")
    (drop / "c.csv").write_text("TIME;DO\n01/02/2021 00:00;3,5\n")
    assert ingested(tmp_path).start.dt.strftime("%m-%d").tolist() == ["01-02", "01-13", "02-01"]


def test_loggers_in_one_folder_are_not_merged(tmp_path):
    export(tmp_path / "drop/north.csv", "h", do=8)
    export(tmp_path / "drop/south.csv", "h", do=5)
    init(tmp_path, [tmp_path / "drop/*.csv"], "UTC")
    assert ingested(tmp_path).groupby("station").value.mean().to_dict() == {"north": 8, "south": 5}


def test_months_of_one_feed_are_one_source(tmp_path):
    init(
        tmp_path,
        [export(tmp_path / f"{month}.csv", "h", f"2021-0{month}-01", station="A", do=8) for month in (1, 2)],
        "UTC",
    )
    assert [source.path for source in Project.open(tmp_path).settings.sources] == [["1.csv", "2.csv"]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"targets": "tp"}, "no readings of 'tp'"),
        ({"step": "5h"}, "divide a day"),
        ({"step": "soon"}, "not a duration"),
        ({"step": "4h", "horizon": "6h"}, "whole number"),
    ],
)
def test_failure_creates_nothing(tmp_path, arguments, message):
    with pytest.raises(UserError, match=message):
        init(tmp_path / "p", [export(tmp_path / "a.csv", "h", do=8)], "UTC", **arguments)
    assert not (tmp_path / "p").exists()


def test_settings_are_never_overwritten(tmp_path):
    (tmp_path / "wqcast.toml").write_text("mine")
    with pytest.raises(UserError, match="already exists"):
        init(tmp_path, [export(tmp_path / "a.csv", "h", do=8)], "UTC")
    assert (tmp_path / "wqcast.toml").read_text() == "mine"


def test_written_settings_read_real_exports_as_inference_does(tmp_path, reference_data):
    for name in (
        "station_report.xlsx",
        "usgs_lab.rdb",
        "usgs_samples.csv",
        "hobo_do.csv",
        "ysi_sonde.csv",
        "epa_aqs_daily.csv",
        "openaq.csv",
    ):
        path = reference_data / "exports" / name
        init(tmp_path / name, [path], "America/Chicago")
        inferred = read_file(path.read_bytes(), name, ReadOptions(name=path.stem, timezone="America/Chicago")).readings
        stored = ingested(tmp_path / name)
        assert sorted(
            zip(stored.start.dt.as_unit("s").astype("int64"), stored.value, stored.qualifier, strict=True)
        ) == sorted(zip(inferred.start, inferred.value, inferred.qualifier, strict=True))


def test_column_that_only_later_files_have_is_read(tmp_path):
    export(tmp_path / "drop/1.csv", "h", do=8)
    export(tmp_path / "drop/2.csv", "h", "2021-02-01", do=8, ph=7)
    init(tmp_path, [tmp_path / "drop"], "UTC")
    assert ingested(tmp_path).groupby("parameter").size().to_dict() == {"do": 48, "ph": 24}


def test_long_history_is_sampled_and_still_counted_and_told_apart(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sample, "MAX_READINGS", 100)
    for station, value in (("north", 8), ("south", 5)):
        days = pd.date_range("2021-01-01 09:00", periods=400)
        pd.DataFrame({"time": days, "do": value}).to_csv(tmp_path / f"{station}.csv", index=False)
    init(tmp_path, [tmp_path / "*.csv"], "UTC")
    output = capsys.readouterr().out
    assert "800 values from 5 to 8, median about" in output and "to 2022-02-04" in output and "every 1d" in output
    assert ingested(tmp_path).groupby("station").size().to_dict() == {"north": 400, "south": 400}


@pytest.mark.parametrize(
    ("zone", "presets"),
    [("Asia/Shanghai", ["gb3095", "gb3838-iii"]), ("Europe/London", []), ("UTC", []), ("+08:00", [])],
)
def test_chinese_limits_are_written_only_in_china(tmp_path, capsys, zone, presets):
    init(tmp_path, [export(tmp_path / "sonde.csv", "h", station="A", do=8)], zone)
    add(tmp_path, export(tmp_path / "roof.csv", "h", pm25=20))
    groups = Project.open(tmp_path).settings.groups
    assert len(groups) == 2 and sorted(limit.preset for group in groups.values() for limit in group.limits) == presets
    assert capsys.readouterr().out.count("limits: none") == 2 - len(presets)
