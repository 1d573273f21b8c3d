"""A project that an earlier release stored opens whole, and its nights go on."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from fixtures.make_stored_project import CORRECTED, export

from support.projects import table
from wqcast.flows import stages
from wqcast.flows.nightly import nightly
from wqcast.tasks.project import Project
from wqcast.tasks.report import write_report
from wqcast.tasks.train import plan_members

ARCHIVES = sorted(Path(__file__).with_name("fixtures").glob("format-*.zip"))
NEXT_NIGHT = "2024-03-01T02:00"


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.stem)
def folder(request, tmp_path, prefect_server):
    shutil.unpack_archive(request.param, folder := tmp_path / request.param.stem)
    return folder


def assert_kept(before, after):
    """Every earlier row is still there, with the same values in the columns that it had."""
    assert len(before)
    assert len(before.merge(after[before.columns].drop_duplicates())) == len(before)


def test_the_next_night_keeps_what_was_issued_and_weights_by_the_stored_record(folder, monkeypatch):
    planned = []
    monkeypatch.setattr(stages, "plan_members", lambda origin: planned.extend(plan_members(origin)) or planned)
    before = {name: table(folder, name) for name in ("forecasts", "risks", "classes", "weights", "verified")}
    export(folder, NEXT_NIGHT, corrected=True)
    run = nightly(str(folder), NEXT_NIGHT)

    assert (run.outcome, run.origins) == ("ok", 1)
    # The first release's models had other inputs, so only those are trained afresh.
    assert {job.action for job in planned} == {"search" if folder.name == "format-1" else "continue"}
    for name, rows in before.items():
        assert_kept(rows, table(folder, name))
    tonight = table(folder, "forecasts").as_of.max()
    assert tonight == pd.Timestamp("2024-03-01", tz="Europe/Berlin")
    # The weights rest on the stored archive of past forecasts.
    assert (table(folder, "weights").query("as_of == @tonight").n > 0).all()
    assert len(table(folder, "runs")) == 5
    assert set(table(folder, "status").station) == set(before["forecasts"].station)


def test_the_stored_readings_stay_when_their_files_hold_only_new_ones(folder):
    before = table(folder, "readings")
    export(folder, NEXT_NIGHT, corrected=True)
    sondes = pd.read_csv(folder / "sondes.csv", dtype=str)
    sondes[sondes.time >= "2024-02-29"].to_csv(folder / "sondes.csv", index=False)
    nightly(str(folder), NEXT_NIGHT, ["persistence"])

    after = table(folder, "readings")
    assert_kept(before, after)
    corrected = after[(after.time == CORRECTED.tz_localize("Europe/Berlin")) & (after.parameter == "do")]
    assert corrected.query("station == 'Weir'").value.item() == 7.77


def test_the_page_is_drawn_from_the_stored_tables_without_a_new_run(folder):
    page = write_report(Project.open(folder), pd.Timestamp("2024-02-29 08:00", tz="Europe/Berlin"))
    assert "Weir" in page.read_text(encoding="utf-8")
