"""On SQLite, and on real PostgreSQL and MariaDB servers."""

import socket
import threading
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa
from sqlalchemy.dialects import mssql

from support.databases import PASSWORD
from support.processes import until
from wqcast.tasks.errors import UserError
from wqcast.tasks.ingest import ingest_source
from wqcast.tasks.ingest.sources.database import table
from wqcast.tasks.settings.sources import Layout
from wqcast.tasks.store.load import load_driver_forecasts

RESULTS = sa.Table(
    "results",
    sa.MetaData(),
    sa.Column("station", sa.String(20)),
    sa.Column("time", sa.DateTime),
    sa.Column("do", sa.Numeric(6, 2, asdecimal=False)),
    sa.Column("changed", sa.DateTime),
    sa.Column("serial", sa.Numeric(20, 0, asdecimal=False)),
)
DAYS = [datetime(2024, 1, 1, 8) + timedelta(days=day) for day in range(100)]
TABLE = 'url_env = "LAB_URL"\ntable = "results"\n'
SERVERS = [pytest.param(name, marks=pytest.mark.slow) for name in ("postgres", "mariadb")]


@pytest.fixture(params=["sqlite", *SERVERS])
def server(request):
    return None if request.param == "sqlite" else request.getfixturevalue(request.param)


@pytest.fixture
def execute(server, space, monkeypatch):
    monkeypatch.setenv("LAB_URL", url := server.url if server else f"sqlite:///{space.folder / 'lab.db'}")
    engine = server.engine if server else sa.create_engine(url, poolclass=sa.NullPool)
    RESULTS.drop(engine, checkfirst=True)
    RESULTS.create(engine)

    def execute(statement):
        with engine.begin() as connection:
            connection.execute(statement)

    execute(insert([("007", day, 7.25, day, serial) for serial, day in enumerate(DAYS)]))
    return execute


def insert(rows):
    return RESULTS.insert().values([dict(zip(RESULTS.columns.keys(), row, strict=False)) for row in rows])


def correct(time, **values):
    return RESULTS.update().where(RESULTS.c.time == time).values(**values)


def test_only_recent_rows_are_read_again_and_late_ones_among_them_arrive(space, execute):
    space.configure(TABLE + 'lookback = "7d"')
    assert space.ingest().added == 100
    execute(RESULTS.insert().values(station="late", time=datetime(2024, 4, 5), do=1))
    result = space.ingest()
    assert (result.problems, result.added, result.counts["rows fetched"]) == ([], 1, 9)
    assert space.load().groupby("station").value.sum().to_dict() == {"007": 725, "late": 1}


def test_rows_older_than_lookback_are_found_by_their_counts(space, execute):
    execute(RESULTS.delete().where(RESULTS.c.time.between(DAYS[35], DAYS[44])))
    space.configure(TABLE + 'lookback = "7d"')
    assert space.ingest().added == 90
    execute(insert([("007", day, 7.25) for day in DAYS[35:45]]))
    result = space.ingest()
    assert (result.added, result.counts["rows fetched"]) == (10, 29 + 8)
    execute(insert([("new", day, 3) for day in DAYS]))
    assert space.ingest().added == 100
    # The day's count stays the same.
    execute(correct(DAYS[0], station="moved").where(RESULTS.c.station == "new"))
    assert space.ingest().added == 1
    assert space.ingest().counts["rows fetched"] == 16


def test_reread_finds_an_old_correction_that_counts_cannot(space, execute):
    space.configure(TABLE)
    space.ingest()
    execute(correct(DAYS[0], do=2))
    assert space.ingest().added == 0
    ingest_source(space.project, space.project.settings.sources[0], datetime(2024, 6, 2, tzinfo=UTC), reread=True)
    assert space.values()[:2] == [2, 7.25]


@pytest.mark.parametrize("column", ["changed", "serial"])
def test_updated_column_finds_a_correction_of_any_age(space, execute, column):
    space.configure(TABLE + f'updated_column = "{column}"')
    space.ingest("2024-05-01")
    execute(correct(DAYS[0], do=2, changed=datetime(2024, 5, 2), serial=100))
    result = space.ingest("2024-05-03")
    assert result.counts["corrected"] == 1 and result.counts["rows fetched"] <= 5
    assert (space.values()[0], space.values("2024-05-02")[0]) == (2, 7.25)


@pytest.mark.parametrize("column", ["changed", "serial"])
def test_one_row_updated_in_2072_stops_nothing(space, execute, column):
    space.configure(TABLE + f'updated_column = "{column}"')
    execute(correct(DAYS[5], changed=datetime(2072, 1, 1), serial=10**17))
    first = space.ingest("2024-04-10")
    assert column == "serial" or "'changed' in the future" in first.notices[0]
    execute(insert([("007", datetime(2024, 4, 10, 8), 5, datetime(2024, 4, 10, 9), 100)]))
    assert space.ingest("2024-04-11").added == 1
    execute(correct(DAYS[5], changed=DAYS[5], serial=5))
    execute(correct(DAYS[0], do=2, changed=datetime(2024, 4, 11, 9), serial=101))
    space.ingest("2024-04-12")
    assert (space.values()[0], space.values()[-1]) == (2, 5)


def test_late_row_that_was_never_updated_arrives(space, execute):
    space.configure(TABLE + 'updated_column = "changed"')
    space.ingest()
    execute(RESULTS.insert().values(station="late", time=DAYS[80], do=1))
    assert space.ingest().added == 1


def test_changed_replicate_is_read_with_the_other(space, execute):
    space.configure(TABLE + 'updated_column = "changed"')
    space.ingest()
    execute(insert([("007", DAYS[0], 8, datetime(2024, 5, 2))]))
    space.ingest()
    assert sorted(space.values()[:2]) == [7.25, 8]


def test_pieces_give_the_same_readings_also_when_settings_move_them(space, execute, monkeypatch):
    monkeypatch.setattr(table, "PIECE_CELLS", 200)
    monkeypatch.setattr(table, "MAX_CELLS", 500)
    execute(insert([("007", day + timedelta(hours=12), 1) for day in DAYS[::10]]))
    monkeypatch.setattr(table, "_SAMPLE_ROWS", 10)
    space.configure(TABLE)
    assert space.ingest().added == 110
    before = space.load().start
    space.configure(TABLE + 'timezone = "-12:00"')
    assert space.ingest().problems == []
    assert space.load().start.tolist() == (before + timedelta(hours=12)).tolist()


@pytest.mark.parametrize("server", SERVERS, indirect=True)
def test_outage_is_a_problem_and_the_next_run_makes_up_for_it(space, execute, server):
    space.configure(TABLE + 'lookback = "1d"')
    space.ingest()
    execute(insert([("007", DAYS[-1] + timedelta(days=day), 5) for day in range(1, 11)]))
    server.stop()
    down = space.ingest()
    server.start()
    assert down.retry and "cannot be reached" in down.problems[0] and PASSWORD not in down.problems[0]
    space.configure(TABLE + 'lookback = "1d"\ntimeout = "1s"')
    with server.frozen():
        assert "no answer within 1s" in space.ingest().problems[0]
    space.configure(TABLE + 'lookback = "1d"')
    back = space.ingest()
    assert (back.problems, back.added, len(space.values())) == ([], 10, 110)


def test_endless_query_times_out(space, execute):
    query = (
        "select a.* from results a, results b, results c, results d, results e where a.do + b.do + c.do < d.do - e.do"
    )
    space.configure(f'url_env = "LAB_URL"\nquery = "{query}"\ntimeout = "1s"')
    threads = threading.active_count()
    assert "no answer within 1s" in space.ingest().problems[0]
    # The server stops the query too, which ends the thread that was left waiting.
    until(lambda: threading.active_count() <= threads)


def test_emptied_table_is_a_problem(space, execute):
    space.configure(TABLE)
    space.ingest()
    execute(RESULTS.delete())
    assert "no rows" in space.ingest().problems[0]
    assert len(space.values()) == 100


def test_query_of_a_days_samples_may_have_none(space, execute):
    space.configure('url_env = "LAB_URL"\nquery = "select * from results where serial = 99"')
    space.ingest()
    execute(RESULTS.delete())
    result = space.ingest()
    assert (result.problems, len(result.notices)) == ([], 1)


def test_query_is_sent_as_written_and_a_changed_mapping_reads_everything(space, execute):
    query = (
        """query = '''select station, r.time, r.do as probe from results r where station not like ' :x%' -- note'''"""
    )
    space.configure(f'url_env = "LAB_URL"\n{query}\ncolumns = {{ probe = "do" }}')
    assert [space.ingest().added, space.ingest().added] == [100, 0]
    space.configure(f'url_env = "LAB_URL"\n{query}\ncolumns = {{ probe = "ph" }}')
    space.ingest()
    assert space.load().parameter.tolist() == ["ph"] * 100


def test_rows_with_an_issue_time_are_stored_as_forecasts(space, execute):
    space.configure(
        """url_env = "LAB_URL"\nquery = 'select changed as issued_at, r.time, r.do as rain from results r'"""
    )
    space.ingest()
    assert (len(load_driver_forecasts(space.project)), len(space.load())) == (100, 0)


def test_wrong_table_is_a_problem_that_a_retry_will_not_cure(space, execute):
    space.configure('url_env = "LAB_URL"\ntable = "results; drop table results"')
    result = space.ingest()
    assert "refused the query" in result.problems[0] and not result.retry
    space.configure('url_env = "LAB_URL"\ntable = "results"')
    assert space.ingest().added == 100


def test_database_that_is_down_is_retried_and_its_password_not_shown(space, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("LAB_URL", f"postgresql://reader:{PASSWORD}@127.0.0.1:{closed.getsockname()[1]}/lab")
        space.configure('url_env = "LAB_URL"\ntable = "results"')
        result = space.ingest()
    assert result.retry and "cannot be reached" in result.problems[0] and PASSWORD not in result.problems[0]


def test_password_written_as_the_variables_name_is_not_shown(space):
    space.configure('url_env = "hunter2"\ntable = "results"')
    (problem,) = space.ingest().problems
    assert "url_env" in problem and "hunter2" not in problem


def test_missing_sqlite_file_is_not_created(space):
    space.configure('url = "sqlite:///lab.db"\ntable = "results"')
    assert "no SQLite file" in space.ingest().problems[0]
    assert not (space.folder / "lab.db").exists()


@pytest.fixture
def lab(space):
    """Run statements on the project's SQLite file."""
    engine = sa.create_engine(f"sqlite:///{space.folder / 'lab.db'}", poolclass=sa.NullPool)

    def run(*statements):
        with engine.begin() as connection:
            for statement in statements:
                connection.exec_driver_sql(statement)

    return run


@pytest.mark.parametrize(
    ("time", "in_full"),
    [("unixepoch({})", False), ("unixepoch({}) * 1000", False), ("strftime('%d.%m.%Y %H:%M', {})", True)],
)
def test_lookback_works_on_unix_times_but_day_first_text_is_read_in_full(space, lab, time, in_full):
    rows = ", ".join(f"({time.format(repr(str(day)))}, 7)" for day in DAYS)
    lab("create table results (time, do)", f"insert into results values {rows}")
    space.configure('url = "sqlite:///lab.db"\ntable = "results"\nlookback = "7d"')
    first = space.ingest()
    assert (first.added, any("all its rows" in notice for notice in first.notices)) == (100, in_full)
    assert space.ingest().counts["rows fetched"] == (100 if in_full else 8)


def test_row_whose_time_is_no_date_is_still_named(space, lab):
    rows = ", ".join(f"('{day}', 7)" for day in [*DAYS, "2024-13-45 08:00"])
    lab("create table results (time, do)", f"insert into results values {rows}")
    space.configure('url = "sqlite:///lab.db"\ntable = "results"')
    result = space.ingest()
    assert (result.added, result.counts["unreadable times"]) == (100, 1)


def test_updated_column_that_the_query_leaves_out_is_named(space, lab):
    lab("create table results (time, do, changed)", f"insert into results values ('{DAYS[0]}', 7, 1)")
    space.configure('url = "sqlite:///lab.db"\nquery = "select time, do from results"\nupdated_column = "changed"')
    assert space.ingest().problems == ["database: updated_column must be one of its columns, which are 'time', 'do'"]


def test_rowversion_is_a_cursor(space, lab):
    rows = ", ".join(f"('{day}', 7, x'{version:016x}')" for version, day in enumerate(DAYS, 200))
    lab("create table results (time, do, rv)", f"insert into results values {rows}")
    space.configure('url = "sqlite:///lab.db"\ntable = "results"\nupdated_column = "rv"')
    space.ingest()
    lab(f"update results set do = 2, rv = x'{300:016x}' where rowid = 1")
    assert space.ingest().counts == {"rows fetched": 4, "corrected": 1}


@pytest.mark.parametrize(
    ("query", "allowed"),
    [
        ("select * from results", True),
        ("SELECT * FROM results ORDER\nBY time", False),
        ("select top 100 * from results order by time", True),
        ("select * from results order by time offset 0 rows", True),
        ("select (select top 1 name from sites) as site, * from results order by time", False),
        ("select *, row_number() over (order by time) as n from results", True),
        ("select [order by], 'order by' as x from results -- order by time", True),
        ("/* the lab's */ WITH r AS (select * from results) select * from r", False),
        ("select * from results with (nolock)", True),
        ("select * from results option (maxdop 1)", False),
        ("exec dbo.export_results", False),
    ],
)
def test_sql_server_takes_only_a_plain_select_as_a_subquery(query, allowed):
    assert table.can_be_subquery(query, "mssql") == allowed
    assert table.can_be_subquery(query, "postgresql")


def test_query_that_cannot_be_a_subquery_is_sent_as_it_is(space, lab, monkeypatch):
    lab("create table results (time, do)", f"insert into results values ('{DAYS[0]}', 7)")
    rule, sent = table.can_be_subquery, []
    monkeypatch.setattr(table, "can_be_subquery", lambda query, _: rule(query, "mssql"))
    query = "with r as (select * from results) select * from r order by time"
    space.configure(f'url = "sqlite:///lab.db"\nquery = "{query};"\nupdated_column = "time"')

    def note(connection, cursor, statement, *_):
        sent.append(statement.strip())

    sa.event.listen(sa.Engine, "before_cursor_execute", note)
    try:
        assert [space.ingest().added, space.ingest().added] == [1, 0]
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", note)
    assert [statement for statement in sent if "results" in statement] == [query, query]


def test_days_are_counted_on_sql_server_without_bound_parameters(space, lab, monkeypatch):
    lab("create table results (station, time, do)", f"insert into results values ('A', '{DAYS[0]}', 7)")
    space.configure('url = "sqlite:///lab.db"\nquery = "select * from results"')
    rows = table.SourceTable(space.project.settings.sources[0], space.folder, [Layout()])
    sent = []
    monkeypatch.setattr(table.Database, "run", lambda _, statement, collect: sent.append(statement))
    rows.count_days(table.DayColumn.of("time", [DAYS[0].replace(tzinfo=UTC)], "mssql"))
    counting = sent[0].compile(dialect=mssql.dialect())
    # SQL Server refuses to group by an expression with parameters.
    assert "GROUP BY DATEPART(year, CAST(time AS DATETIME2))" in str(counting) and not counting.params


@pytest.mark.parametrize(
    "source",
    [
        f'url = "postgresql://reader:{PASSWORD}@localhost/lab"',
        f'url = "mssql+pyodbc:///?odbc_connect=UID%3Dsa%3BPWD%3D{PASSWORD}"',
        f'url_env = "postgresql://reader:{PASSWORD}@localhost/lab"',
        f'path = "postgresql://reader:{PASSWORD}@localhost/lab"',
        f'url_env = ["postgresql://reader:{PASSWORD}@localhost/lab"]',
        f'serves = ["*"]\nopen_meteo = {{ latitude = 1, longitude = 1, api_key_env = "{PASSWORD}" }}',
    ],
)
def test_secret_in_settings_is_refused_without_repeating_it(space, source):
    space.configure(f'table = "results"\n{source}')
    with pytest.raises(UserError, match="_env") as error:
        space.ingest()
    assert PASSWORD not in f"{error.value} {error.value.__context__}"


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://reader:x@{secret}@127.0.0.1:{port}/lab",
        "postgresql://reader:x@{secret}/x@127.0.0.1:{port}/lab",
        "postgresql://reader:{secret}@127.0.0.1:{port}/lab?colour=blue",
        "mariadb://reader@127.0.0.1:{port}/lab?password={secret}&colour=blue",
        "postgre://reader:{secret}@127.0.0.1:{port}/lab",
        "host=127.0.0.1 password={secret}",
    ],
)
def test_mistaken_url_is_a_problem_that_does_not_show_its_password(space, monkeypatch, url):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("LAB_URL", url.format(secret=PASSWORD, port=closed.getsockname()[1]))
        space.configure(TABLE)
        (problem,) = space.ingest().problems
    assert PASSWORD not in problem
