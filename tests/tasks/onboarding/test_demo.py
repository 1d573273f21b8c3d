import pandas as pd
import pytest

from wq_models.parameters import DEFAULT_TARGETS
from wqcast.tasks.errors import UserError
from wqcast.tasks.ingest import ingest_source
from wqcast.tasks.onboarding.demo import ZONE, simulate, write_demo
from wqcast.tasks.project import Project
from wqcast.tasks.store.load import load_readings
from wqcast.tasks.validate import validate


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_demo_is_a_fresh_project_with_one_stuck_sensor_and_one_wild_value(tmp_path):
    write_demo(tmp_path)
    project, now = Project.open(tmp_path), pd.Timestamp.now("UTC")
    groups = project.settings.groups.values()
    assert "simulated" in project.settings.title
    assert set(DEFAULT_TARGETS) <= {target for group in groups for target in group.targets}
    assert not any("chronos-2" in group.models for group in groups)
    assert [ingest_source(project, source, now).problems for source in project.settings.sources] == [[]] * 4
    readings, quality = validate(load_readings(project), project.settings, now)
    assert {"007", "清水桥"} < set(readings["station"])
    assert {"influent_cod", "flow", "rain"} < set(readings["parameter"])
    assert readings["end"].max() <= now
    failed = quality[~quality["success"]]
    assert set(zip(failed["expectation"], failed["station"], failed["parameter"], strict=True)) == {
        ("flat line", "007", "ph"),
        ("physical range", "Upper Weir", "nh3n"),
    }
    assert (failed["last_failed"] > now - pd.Timedelta("2D")).all()


@pytest.mark.parametrize("local", ["2025-01-15 00:00", "2025-04-15 07:59", "2025-07-15 12:30", "2025-10-15 23:59"])
def test_in_any_season_the_data_is_repeatable_ends_now_and_breaks_some_limits(local):
    now = pd.Timestamp(local, tz=ZONE)
    tables = simulate(now)
    for name, table in simulate(now).items():
        pd.testing.assert_frame_equal(table, tables[name])
        assert pd.Timedelta(0) <= pd.Timestamp(local) - table["time"].max() < pd.Timedelta("2D")
        assert table.isna().any(axis=None)
    for broken in (tables["rivers"]["do"] < 5, tables["air"]["pm25"] > 75, tables["plant"]["tp"] > 0.5):
        assert 0.02 < broken.mean() < 0.4


def test_a_second_demo_replaces_the_first_and_its_results(tmp_path):
    write_demo(tmp_path)
    old, kept = tmp_path / "output/forecasts/old.parquet", tmp_path / "output/notes.txt"
    old.parent.mkdir(parents=True)
    for path in (old, kept):
        path.write_text("x")
    (tmp_path / "data/air.csv").unlink()
    write_demo(tmp_path)
    assert (old.exists(), kept.exists(), (tmp_path / "data/air.csv").exists()) == (False, True, True)


@pytest.mark.parametrize("after_a_demo", [False, True])
@pytest.mark.parametrize("name", ["notes.txt", "wqcast.toml", "data/rivers.csv", "data/mine.csv"])
def test_the_files_of_a_user_are_never_replaced(tmp_path, name, after_a_demo):
    if after_a_demo:
        write_demo(tmp_path)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(UserError, match="new or empty folder"):
        write_demo(tmp_path)
    assert contents(tmp_path) == before


def test_a_file_given_as_the_folder_is_refused(tmp_path):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(UserError, match="Cannot write the demo"):
        write_demo(tmp_path / "file")
