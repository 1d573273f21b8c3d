"""Published tables as CSV or as a workbook, in local time, for people who work in Excel."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta, timezone
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow.csv import WriteOptions, write_csv

from wqcast.tasks.common.text import escape_formula
from wqcast.tasks.deliver.sql_tables import with_lists_as_text
from wqcast.tasks.errors import UserError
from wqcast.tasks.project import Project
from wqcast.tasks.store.schemas import NUMBER, SCHEMAS, TEXT, TIME, YES_NO
from wqcast.tasks.store.selection import Selection, main_time, selected_rows

# The tables that staff read. The others describe the models.
WORKBOOK_TABLES = ("latest", "risks", "breaches", "classes", "forecasts", "verified", "readings", "metrics", "runs")
SHEET_ROWS = 1_048_575  # Excel's limit, less the header
OFFSET = "utc_offset"
TIME_WIDTH, TEXT_WIDTH, NUMBER_WIDTH = 17, 18, 11  # characters; Excel shows #### in a column too narrow for a time
# What Excel takes for a number or a date when it opens a CSV file, such as 007, 1-2, 3/4 or 5E3.
_LIKE_A_NUMBER = re.compile(r"\d[\d.,:/ -]*([eE]\d+)?%?")


@dataclass
class Export:
    """The rows written of each table, the files that hold them, and what the user should know."""

    rows: dict[str, int] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


def export_tables(project: Project, path: Path, tables: list[str], selection: Selection) -> Export:
    """Write a workbook or CSV, as the name's ending says. With no `tables`, the usual ones."""
    if (kind := path.suffix.lower()) not in (".xlsx", ".csv"):
        raise UserError(f"{path}: end the name with .xlsx for a workbook, or with .csv.")
    if not (project.output / "runs").is_dir():
        raise UserError(f"Nothing is published in {project.output} yet. Run `wqcast run` first.")
    folder = path.resolve().parent
    if folder.is_relative_to(project.output) and folder != project.output:
        raise UserError(f"{path}: another file in a table's folder would make it unreadable. Choose another folder.")
    if not tables:
        tables = list(WORKBOOK_TABLES) if kind == ".xlsx" else [path.stem if path.stem in SCHEMAS else "latest"]
    _refuse_unknown_stations(project, tables, selection)
    try:
        return (_workbook if kind == ".xlsx" else _csv_files)(project, path, tables, selection)
    except PermissionError:
        raise UserError(f"{path} cannot be written. Close it if it is open in Excel, or choose another.") from None
    except OSError as error:
        raise UserError(f"{path} cannot be written: {error.strerror}.") from None


def _refuse_unknown_stations(project: Project, tables: list[str], selection: Selection) -> None:
    """A misspelt name would give empty tables, which look like no alerts."""
    searched = [table for table in ("latest", *tables) if "station" in SCHEMAS[table].names]
    for name in selection.stations:
        if not any(any(selected_rows(project, table, Selection(stations=[name]), ["station"])) for table in searched):
            raise UserError(f"--station: there are no rows of station {name!r}. `wqcast status` lists the stations.")


@contextmanager
def _written_whole(path: Path) -> Iterator[Path]:
    """Yield a path to write, in a temporary folder. An earlier export stays until the new one is complete."""
    with TemporaryDirectory(prefix=".wqcast-", dir=path.parent) as folder:
        yield (staged := Path(folder) / path.name)
        staged.replace(path)


def _header(table: str) -> list[str]:
    return [*SCHEMAS[table].names, OFFSET]


def _local_frames(project: Project, table: str, selection: Selection) -> Iterator[pd.DataFrame]:
    """The rows, a file at a time, on the local clock. The offset tells apart the hour that autumn repeats."""
    zone = project.settings.zone
    for rows in selected_rows(project, table, selection):
        frame = with_lists_as_text(rows).to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
        universal = frame[main_time(table)].dt.tz_localize(None)
        for name in (each.name for each in SCHEMAS[table] if each.type == TIME):
            frame[name] = frame[name].dt.tz_convert(zone).dt.tz_localize(None).dt.floor("s").dt.as_unit("s")
        offsets = (frame[main_time(table)] - universal.dt.floor("s")).dt.total_seconds()
        names = {seconds: str(timezone(timedelta(seconds=seconds))) for seconds in offsets.dropna().unique()}
        yield frame.assign(**{OFFSET: offsets.astype("category").map(names)})


def _csv_rows(frame: pd.DataFrame, table: str) -> pa.Table:
    """The rows, with no text that a spreadsheet would run."""
    texts = [each.name for each in SCHEMAS[table] if each.type == TEXT]
    escaped = {name: frame[name].astype("category").map(escape_formula, na_action="ignore") for name in texts}
    return pa.Table.from_pandas(frame.assign(**escaped), preserve_index=False)


def _csv_files(project: Project, path: Path, tables: list[str], selection: Selection) -> Export:
    export, numeric = Export(), set()
    for table in tables:
        file = path if len(tables) == 1 else path.with_stem(f"{path.stem}-{table}")
        export.rows[table] = 0
        with _written_whole(file) as staged, staged.open("wb") as stream:
            # Without the byte-order mark, Excel reads the file in the system's own encoding.
            stream.write(f"{','.join(_header(table))}\n".encode("utf-8-sig"))
            for frame in _local_frames(project, table, selection):
                if "station" in frame:
                    numeric |= set(filter(_LIKE_A_NUMBER.fullmatch, frame.station.dropna().unique()))
                write_csv(_csv_rows(frame, table), stream, WriteOptions(include_header=False))
                export.rows[table] += len(frame)
        export.files.append(file)
        if export.rows[table] > SHEET_ROWS:
            export.notices.append(f"{file} has more rows than Excel opens. Narrow it with --from, --to or --station.")
    if numeric:
        export.notices.append(
            f"Excel reads station {min(numeric)!r} in CSV as a number or date. A .xlsx keeps it text."
        )
    return export


def _refuse_long_table(project: Project, table: str, selection: Selection) -> None:
    count = 0
    for rows in selected_rows(project, table, selection, [main_time(table)]):
        if (count := count + len(rows)) > SHEET_ROWS:
            raise UserError(
                f"{table} has more than the {SHEET_ROWS:,} rows that a sheet holds. Narrow it with --from, --to or "
                "--station, leave it out with --tables, or export it to a .csv file."
            )


def _workbook(project: Project, path: Path, tables: list[str], selection: Selection) -> Export:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    for table in tables:
        _refuse_long_table(project, table, selection)
    export = Export(files=[path])
    with _written_whole(path) as staged:
        options = {"constant_memory": True, "tmpdir": staged.parent, "nan_inf_to_errors": True, "use_zip64": True}
        try:
            with Workbook(os.fspath(staged), options) as book:
                for table in tables:
                    export.rows[table] = _sheet(book, table, _local_frames(project, table, selection))
        except FileCreateError as error:
            raise error.args[0] from None
    return export


def _sheet(book: Any, table: str, frames: Iterator[pd.DataFrame]) -> int:
    """Write a table's sheet, and return its number of rows. Each cell is written as its column's type."""
    sheet, header = book.add_worksheet(table), _header(table)
    as_time = partial(sheet.write_datetime, cell_format=book.add_format({"num_format": "yyyy-mm-dd hh:mm"}))
    by_type: dict[pa.DataType, tuple[Callable[..., int], int]] = {
        TIME: (as_time, TIME_WIDTH),
        NUMBER: (sheet.write_number, NUMBER_WIDTH),
        pa.int64(): (sheet.write_number, NUMBER_WIDTH),
        YES_NO: (sheet.write_boolean, NUMBER_WIDTH),
    }
    writers = []
    for column, kind in enumerate([*SCHEMAS[table].types, TEXT]):
        writer, width = by_type.get(kind, (sheet.write_string, TEXT_WIDTH))
        sheet.set_column(column, column, max(width, len(header[column]) + 3))  # 3 for the filter's button
        writers.append(writer)
    sheet.write_row(0, 0, header, book.add_format({"bold": True}))
    sheet.freeze_panes(1, 0)
    row = 0
    for frame in frames:
        for cells in zip(*(pa.array(frame[name]).to_pylist() for name in header), strict=True):
            row += 1
            for column, cell in enumerate(cells):
                if cell is not None:
                    writers[column](row, column, cell)
    sheet.autofilter(0, 0, row, len(header) - 1)
    return row
