"""Copies follow the local tables, whatever happens to either."""

import shutil
import signal
import socket
import subprocess
import sys
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from support.copies import S3_SECRET, DatabaseCopy, FolderCopy, assert_equal_to_local, local_table, s3_server
from support.projects import edit, write_project
from wqcast.tasks.deliver import database, deliver_to
from wqcast.tasks.errors import UserError
from wqcast.tasks.project import Project
from wqcast.tasks.settings.outputs import KEYS
from wqcast.tasks.store.schemas import SCHEMAS
from wqcast.tasks.store.tables import Output

TABLES = ["readings", "risks", "runs"]
STATIONS = ["007", "太湖 🌊", "x'); drop table readings; --"]
_numbers = count()


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("aws")) as server:
        yield server


class Site(SimpleNamespace):
    """A project with one output, whose tables the test writes itself."""

    def write(self, month, values, table="readings", **constants):
        times = pd.date_range(f"2024-{month:02d}-01", periods=len(values), freq="4h", tz="UTC", unit="us")
        rows = pd.DataFrame({"station": STATIONS}).merge(pd.DataFrame({"time": times, "value": values}), how="cross")
        self.output.write(table, f"rivers.2024-{month:02d}.parquet", rows, group="rivers", parameter="do", **constants)

    def deliver(self):
        project = Project.open(self.folder)
        return deliver_to(project, project.settings.outputs[0])

    def sync(self):
        """Deliver, check that the copy is equal, and return what was sent."""
        delivery = self.deliver()
        assert delivery.problem is None
        assert_equal_to_local(self.copy, self.folder, TABLES)
        return delivery.summary.rpartition(": ")[2]


def make_site(folder, keys, copy=None):
    write_project(folder, more=f"[[outputs]]\ntables = {TABLES}\n{keys}")
    site = Site(folder=Path(folder), copy=copy, output=Output(Project.open(folder)))
    site.output.prepare()
    site.write(1, [7.1, np.nan, 1e-300], n=1, filled=False)
    site.write(2, [8.0, 8.5])
    started = pd.Timestamp("2024-03-01 02:00:00.123456Z")
    run = pd.DataFrame({"problems": [["太湖: stale"]], "notices": [[]], "started_at": [started]})
    site.output.write("runs", "1.first.parquet", run, run_id="first")
    return site


def slow(*kinds):
    return [pytest.param(kind, marks=pytest.mark.slow) for kind in kinds]


DATABASES, FOLDERS = ["sqlite", *slow("postgres", "mariadb")], ["folder", *slow("s3")]
on_databases = pytest.mark.parametrize("site", DATABASES, indirect=True)
on_folders = pytest.mark.parametrize("site", FOLDERS, indirect=True)


@pytest.fixture(params=[*DATABASES, *FOLDERS])
def site(request, tmp_path, monkeypatch):
    kind, name = request.param, f"t{next(_numbers)}_"
    if kind in ("folder", "s3"):
        path = f"s3://{request.getfixturevalue('s3').bucket}/{name}" if kind == "s3" else (tmp_path / name).as_posix()
        return make_site(tmp_path / "project", f'path = "{path}"', FolderCopy(path))
    url = f"sqlite:///{tmp_path / 'copy.db'}" if kind == "sqlite" else request.getfixturevalue(kind).url
    monkeypatch.setenv("COPY_URL", url)
    site = make_site(tmp_path / "project", f'url_env = "COPY_URL"\nprefix = "{name}"', DatabaseCopy(url, prefix=name))
    site.readings = f"{name}readings"
    return site


def test_every_table_has_a_key_among_its_columns():
    assert set(KEYS) == set(SCHEMAS)
    assert all(set(key) <= set(SCHEMAS[table].names) for table, key in KEYS.items())


@on_databases
def test_only_rows_that_changed_are_sent(site):
    assert site.sync() == "16 rows written, 0 removed"
    site.write(2, [8.0, 8.5])
    assert site.sync() == "0 rows written, 0 removed"
    site.write(2, [8.0, 2.5, 3.0])
    assert site.sync() == "6 rows written, 0 removed"
    site.write(2, [8.0])
    site.output.remove(site.output.files("readings")[0])
    assert site.sync() == "0 rows written, 15 removed"


@on_folders
def test_only_files_that_changed_are_sent(site):
    assert site.sync() == "4 files written, 0 removed"
    site.write(2, [8.0, 8.5])
    assert site.sync() == "0 files written, 0 removed"
    site.write(2, [8.0, 2.5, 3.0])
    site.output.remove(site.output.files("readings")[0])
    assert site.sync() == "1 file written, 1 removed"


@on_databases
def test_rows_that_share_a_key_are_all_kept(site):
    site.output.write("risks", "rivers.1.parquet", pd.DataFrame({"probability": [0.1, 0.2, 0.2]}), station="A")
    site.sync()


@on_databases
def test_a_column_that_a_later_release_adds_appears(site, monkeypatch):
    site.sync()
    monkeypatch.setitem(SCHEMAS, "readings", SCHEMAS["readings"].append(pa.field("order", pa.float64())))
    site.write(3, [9.0], order=0.5)
    assert site.sync() == "3 rows written, 0 removed"


def test_what_was_deleted_from_the_copy_is_sent_again(site):
    site.sync()
    if isinstance(site.copy, FolderCopy):
        site.copy.files.rm_file(f"{site.copy.root}/readings/rivers.2024-02.parquet")
    else:
        site.copy.execute(f"delete from {site.readings} where value = 8.5")
        assert site.sync() == "3 rows written, 0 removed"
        site.copy.execute(f"drop table {site.readings}")
    site.sync()


def test_a_backup_restored_to_the_same_path_goes_on_delivering(site, tmp_path):
    site.sync()
    backup = shutil.copytree(site.folder / "output", tmp_path / "backup")
    site.write(3, [9.0])
    site.sync()
    shutil.rmtree(site.folder / "output")
    shutil.copytree(backup, site.folder / "output")
    assert site.sync() in ("0 rows written, 3 removed", "0 files written, 1 removed")


def test_a_project_whose_output_was_deleted_does_not_erase_the_copy(site):
    site.sync()
    held = site.copy.table("readings")
    shutil.rmtree(site.output.folder)
    site.output.prepare()
    delivery = site.deliver()
    assert "another project, or" in delivery.problem and not delivery.retry
    pd.testing.assert_frame_equal(site.copy.table("readings"), held)


def test_a_damaged_local_file_is_named_and_its_copy_is_kept(site):
    site.sync()
    site.output.files("readings")[0].write_bytes(b"PAR1")
    site.write(3, [9.0])
    assert "readings/rivers.2024-01.parquet" in site.deliver().problem
    assert len(site.copy.table("readings")) == 18


# Delivers, and is killed once it has sent two files.
KILLED = """
import itertools, os, signal, sys
from wqcast.tasks.deliver import database, deliver_to, folder
from wqcast.tasks.project import Project

calls = itertools.count(1)
for kind, name in ((database._TableUpdate, "_upsert"), (folder.Store, "write"), (folder.Folder, "write")):
    def dying(self, file, data, write=getattr(kind, name)):
        if file.endswith(".parquet") and next(calls) == 3:
            os.kill(os.getpid(), signal.SIGKILL)
        write(self, file, data)
    setattr(kind, name, dying)
project = Project.open(sys.argv[1])
deliver_to(project, project.settings.outputs[0])
"""


@pytest.mark.slow
@pytest.mark.parametrize("site", ["postgres", "s3", "folder"], indirect=True)
def test_a_kill_in_mid_delivery_is_made_good(site):
    site.sync()
    before = site.copy.table("readings")
    for month in (2, 3, 4):
        site.write(month, [1.0, 2.0])
    assert subprocess.run([sys.executable, "-c", KILLED, site.folder]).returncode == -signal.SIGKILL
    if isinstance(site.copy, DatabaseCopy):
        pd.testing.assert_frame_equal(site.copy.table("readings"), before)
    else:
        assert len(site.copy.table("readings")) == len(before) + 6
    # What the killed delivery sent is meanwhile undone.
    site.write(2, [8.0, 8.5])
    site.write(3, [])
    site.sync()


def test_a_table_that_wqcast_did_not_make_is_left_alone_and_the_remedy_works(tmp_path):
    copy = DatabaseCopy(url := f"sqlite:///{tmp_path / 'lab.db'}")
    copy.execute("create table readings as select 7 as value")
    site = make_site(tmp_path, 'url = "sqlite:///lab.db"', DatabaseCopy(url, prefix="wq_"))
    assert 'readings that wqcast did not make; set prefix = "wq_"' in site.deliver().problem
    edit(tmp_path, 'lab.db"', 'lab.db"\nprefix = "wq_"')
    site.sync()
    assert copy.execute("select * from readings") == [{"value": 7}]


def test_another_projects_output_folder_is_not_overwritten(tmp_path):
    other = make_site(tmp_path / "other", 'path = "copy"')
    other.write(2, [1.0])
    before = local_table(other.folder, "readings")
    assert "was not delivered there" in make_site(tmp_path / "this", 'path = "../other/output"').deliver().problem
    pd.testing.assert_frame_equal(local_table(other.folder, "readings"), before)


def test_a_copied_project_delivers_nothing_until_it_is_said_to_have_moved(tmp_path):
    site = make_site(tmp_path / "project", 'path = "../share"', FolderCopy(str(tmp_path / "share")))
    site.sync()
    folder = shutil.copytree(site.folder, tmp_path / "trial")
    trial = Site(folder=folder, copy=site.copy, output=Output(Project.open(folder)))
    trial.write(2, [1.0])
    assert "If this project is a copy" in trial.deliver().problem
    assert site.sync() == "0 files written, 0 removed"
    (folder / "output" / ".delivered-from").unlink()
    assert trial.sync() == "1 file written, 0 removed"


@pytest.mark.slow
def test_a_schema_is_made_on_first_use(tmp_path, postgres, monkeypatch):
    monkeypatch.setenv("COPY_URL", postgres.url)
    make_site(tmp_path, 'url_env = "COPY_URL"\nschema = "Water"', DatabaseCopy(postgres.url, "Water")).sync()


def test_a_server_that_never_answers_is_given_up_and_its_password_not_shown(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "SILENT_SECONDS", 0)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("COPY_URL", f"postgresql://writer:not-to-be-shown@127.0.0.1:{silent.getsockname()[1]}/db")
        problem = make_site(tmp_path, 'url_env = "COPY_URL"').deliver().problem
    assert "gave no answer" in problem and "not-to-be-shown" not in problem


@pytest.mark.slow
def test_a_bucket_that_does_not_exist_is_named(tmp_path, s3):
    delivery = make_site(tmp_path, 'path = "s3://misspelt/wq"').deliver()
    assert "bucket does not exist" in delivery.problem and not delivery.retry and S3_SECRET not in delivery.problem


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('url_env = "WQCAST_UNSET"', "WQCAST_UNSET is not set"),
        ('path = "output/copy"', "inside the project's own"),
        ('path = "readings.csv"', "cannot be written to"),
    ],
)
def test_a_place_that_cannot_be_used_is_a_problem_that_a_retry_will_not_cure(tmp_path, keys, message):
    delivery = make_site(tmp_path, keys).deliver()
    assert message in delivery.problem and not delivery.retry


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("", "exactly one of"),
        ('path = "copy"\ntables = ["forecast"]', "did you mean 'forecasts'"),
        ('path = "postgresql://127.0.0.1/db"', "give a database as url"),
        ('path = "copy"\nprefix = "wq_"', "for databases"),
        ('url = "sqlite:///copy.db"\nprefix = "a b"', "lower-case letters"),
        ('url = "postgresql://writer:not-to-be-shown@127.0.0.1/db"', "url_env"),
        ('url_env = "postgresql://writer:not-to-be-shown@127.0.0.1/db"', "name of an environment variable"),
    ],
)
def test_wrong_settings_are_refused_without_repeating_a_secret(tmp_path, keys, message):
    with pytest.raises(UserError, match=message) as error:
        Project.open(write_project(tmp_path, more=f"[[outputs]]\n{keys}"))
    assert "not-to-be-shown" not in str(error.value)
