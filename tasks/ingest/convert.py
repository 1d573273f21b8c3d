"""Converting a sheet to readings."""

import re
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wq_models.flags import FAIL, PASS
from wq_models.parameters import PARAMETERS
from wqcast.tasks.ingest.cadence import regular_period
from wqcast.tasks.ingest.columns.doubts import ReadRows, refuse_doubtful_columns
from wqcast.tasks.ingest.columns.last_row import cut_short
from wqcast.tasks.ingest.columns.mapping import Mapping, map_columns, role_columns
from wqcast.tasks.ingest.columns.stations import read_stations
from wqcast.tasks.ingest.columns.structure import filter_rows, infer_structure, is_ignored, station_in_title
from wqcast.tasks.ingest.columns.time_columns import RepeatedTimes, Times, read_times
from wqcast.tasks.ingest.columns.value_column import Rows, ValueReader
from wqcast.tasks.ingest.errors import InputError, NoRows
from wqcast.tasks.ingest.formats.sheet import Sheet, map_cells
from wqcast.tasks.ingest.options import ReadOptions
from wqcast.tasks.ingest.parse.dates import NO_TIME
from wqcast.tasks.ingest.parse.numbers import choose_decimal
from wqcast.tasks.ingest.read_log import ReadLog
from wqcast.tasks.ingest.vocabulary import MARKS, WORDS, fold
from wqcast.tasks.settings.sources import Column, Layout
from wqcast.tasks.store.frames import TIME_BITS

# Water does not hold 40 mg/L of oxygen, so a median between these is a saturation in per cent.
_SATURATION_LOW, _SATURATION_HIGH = 40, 200
_SAMPLE_SIZE = 500  # values enough to find a column's median, however long the column
# A few unreadable times are typing errors. More than both of these suggest a format that is not understood.
_BAD_TIMES_ALLOWED, _BAD_TIMES_SHARE = 2, 0.1


@dataclass
class ConvertedSheet:
    """The readings of one sheet.

    `parts` has a frame for each value column, preferred columns first. `layout` includes all that was inferred.
    """

    parts: list[pd.DataFrame]
    layout: Layout
    ignored: dict[str, str]
    names_stations: bool
    repeated: RepeatedTimes = field(default_factory=dict)


def _has_numbers(sheet: Sheet, names: list[str], rows: Rows) -> NDArray[np.bool_]:
    found = np.zeros(len(rows), bool)
    for name in names if len(rows) else ():
        found |= np.asarray(sheet[name].categories.str.contains(r"^\W?\d"))[sheet[name].codes[rows]]
    return found


def _width(sheet: Sheet) -> int:
    """The number of columns up to the last one that has a name."""
    return max((at for at, name in enumerate(sheet.names, 1) if name != f"#{at}"), default=0)


def _refuse_long_rows(sheet: Sheet, layout: Layout) -> None:
    """Refuse values beyond the header's last name, since a missing name shifts the later ones to wrong columns."""
    for name in sheet.names[(width := _width(sheet)) :]:
        dated = map_cells(sheet[layout.time_columns[0]], lambda text: any(map(str.isdigit, text)))
        beyond = dated & map_cells(sheet[name], lambda text: bool(re.fullmatch(r"[-+<]?[\d.,]+", text)))
        if beyond.any() and name not in (*layout.columns, *role_columns(layout)) and not is_ignored(name, layout):
            raise InputError(
                f"row {sheet.lines[beyond.argmax()]} has more values than the header has names ({width}), so the "
                "header may be shifted or two names fused. Correct the row, or name every column with names = [...]",
                setting="names",
            )


def _check_short_rows(sheet: Sheet, layout: Layout, dated: NDArray[np.bool_], read_log: ReadLog) -> None:
    width = _width(sheet)
    if sheet.widths is not None and (short := dated & (sheet.widths < width)).any():
        if short.sum() == dated.sum() > 2 and sheet.names[width - 1] in layout.columns:
            raise InputError(
                f"its header has {width} names but no row has as many values, so the header may be shifted. "
                "Give the name of each column that the rows have with names = [...]",
                setting="names",
            )
        notice = (
            f"some rows are shorter than the header, such as row {sheet.lines[short.argmax()]}; "
            "their last cells count as empty"
        )
        read_log.count("short rows", short.sum(), notice)


def _check_undated_rows(
    sheet: Sheet, layout: Layout, values: list[str], dated: NDArray[np.bool_], read_log: ReadLog
) -> None:
    """Count the rows without a time, such as titles and totals. Refuse the sheet if many times are unreadable."""
    undated = np.flatnonzero(~dated)
    undated = undated[_has_numbers(sheet, values, undated)]
    cells = sheet[layout.time_columns[0]][undated]
    broken = undated[map_cells(cells, lambda text: bool(re.search(r"\d", text)))] if len(undated) else undated
    read_log.count("rows without a time", len(undated) - len(broken))
    if len(broken) or not dated.any():
        row = int(broken[0]) if len(broken) else 0
        text = " ".join(sheet[name][row] for name in layout.time_columns)[:60]
        fault = f"row {sheet.lines[row]}: {text!r} is not a time that can be read"
        if not dated.any() or len(broken) > max(_BAD_TIMES_ALLOWED, _BAD_TIMES_SHARE * dated.sum()):
            raise InputError(f"{fault}. Correct it, or give its strftime pattern as time_format", setting="time_format")
        read_log.count("unreadable times", len(broken), f"{fault}; such rows are skipped until they are corrected")


def _count_unread_rows(sheet: Sheet, layout: Layout, values: list[str], unread: Rows, read_log: ReadLog) -> None:
    """Count a long table's rows whose label is not read. A value with no label may be a target's, so it is named."""
    unlabelled = unread[np.asarray(sheet[layout.label_columns[0]][unread] == "")]
    unlabelled = unlabelled[_has_numbers(sheet, values, unlabelled)]
    read_log.count("rows of other parameters", len(unread) - len(unlabelled))
    if len(unlabelled):
        notice = f"rows that name no parameter are skipped, such as row {sheet.lines[unlabelled.min()]}"
        read_log.count("rows without a parameter", len(unlabelled), notice)


def _check_median(
    label: str, column: Column, value: NDArray[np.float64], read_options: ReadOptions, read_log: ReadLog
) -> None:
    """Note a column whose median is physically impossible, which suggests a wrong unit."""
    known = PARAMETERS.get(column.parameter)
    if (
        known
        and known.unit == read_options.units[known.name]
        and len(value)
        and not known.low - known.slack <= (usual := np.median(value[:: len(value) // _SAMPLE_SIZE + 1])) <= known.high
    ):
        read_log.note(f"{label!r} is typically {usual:g} {known.unit}, which {known.name} cannot be; check its unit")


def _detect_do_saturation(sheet: Sheet, mapping: Mapping, read_log: ReadLog) -> None:
    """Read a "DO" column with no unit as saturation if its values are too high for mg/L."""
    for label, column in mapping.columns.items():
        if (
            column.parameter == "do"
            and mapping.labels is None
            and not column.unit_column
            and not re.search("mg|ppm|毫克", fold(label))
        ):
            usual = pd.to_numeric(
                pd.Series(sheet[label][:: len(sheet) // _SAMPLE_SIZE + 1], dtype="str"), errors="coerce"
            )
            if usual.count() >= 3 and _SATURATION_LOW < usual.median() < _SATURATION_HIGH:
                mapping.columns[label] = column.model_copy(update={"parameter": "do_saturation", "unit": "%"})
                read_log.note(f"{label!r} states no unit and is too high for mg/L, so it is read as % saturation")


def convert(sheet: Sheet, given: Layout, read_options: ReadOptions, read_log: ReadLog) -> ConvertedSheet:
    """Convert a sheet, inferring whatever the `given` layout leaves open."""
    if not len(sheet):
        raise NoRows("it has a header but no rows")
    layout = infer_structure(sheet, given, read_log)
    sheet = filter_rows(sheet, layout, read_log)
    if not len(sheet):
        return ConvertedSheet([], layout, {}, True)
    _refuse_long_rows(sheet, layout)
    layout, mapping = map_columns(sheet, layout, read_options, read_log)
    if not given.columns:
        _detect_do_saturation(sheet, mapping, read_log)
    labels = mapping.labels
    values = [layout.value_column] if labels is not None and layout.value_column else list(mapping.columns)
    decimal = choose_decimal((sheet[name].categories for name in values), layout.decimal, sheet.typed)
    layout = layout.model_copy(update={"decimal": decimal})

    stations = read_stations(sheet, layout, read_options, read_log)
    series = stations.codes.astype(np.int64)
    if labels is not None:
        series = labels.codes.astype(np.int64) * len(stations.categories) + series
    issued = None
    if layout.issued_column:
        row_numbers = np.arange(len(sheet))  # many rows share an issue time, which says nothing about a repeated hour
        issued = read_times(sheet, [layout.issued_column], layout, read_options.timezone, row_numbers, ReadLog()).end
        series = pd.MultiIndex.from_arrays([series, issued]).factorize(sort=True)[0]
    times = read_times(sheet, layout.time_columns, layout, read_options.timezone, series, read_log)
    dated = (times.start != NO_TIME) & (issued is None or issued != NO_TIME)
    _check_short_rows(sheet, layout, dated, read_log)
    _check_undated_rows(sheet, layout, values, dated, read_log)
    layout = _with_hour_ending(layout, times, read_log)
    if layout.end_column:
        ends = read_times(sheet, [layout.end_column], layout, read_options.timezone, series, ReadLog())
        times.end = np.maximum(times.end, np.where(times.end > times.start, ends.end, ends.start))
    nameless = dated & np.asarray(stations == "")
    notice = f"rows that name no station are skipped, such as row {sheet.lines[nameless.argmax()]}"
    read_log.count("rows without a station", nameless.sum(), notice)

    order = np.flatnonzero(dated & ~nameless & ~cut_short(sheet, layout, values, labels, read_options, read_log))
    order = order[np.argsort((series[order] << TIME_BITS) + times.start[order], kind="stable")]
    if labels is not None:
        _count_unread_rows(sheet, layout, values, order[~labels[order].isin(list(mapping.columns))], read_log)
    by_label = {} if labels is None else _rows_by_label(labels, order)
    reader = ValueReader(sheet, layout, read_log)
    parts = []
    plain = np.zeros(len(sheet), bool)
    repeated: RepeatedTimes = {}
    for label, column in mapping.columns.items():
        rows = by_label.get(label, order)
        if not column.period and _covers_period(label, column, layout, read_options, times, rows):
            column = mapping.columns[label] = column.model_copy(
                update={"period": regular_period(times.start[rows], series[rows])}
            )
        part, plain_rows = _column_readings(label, column, rows, reader, read_options, times, stations, issued)
        parts.append(part)
        plain[plain_rows] = True
        repeated |= times.repeated_starts(column.period or layout.period, layout.stamps)
    refuse_doubtful_columns(ReadRows(sheet, layout, mapping, plain, series, times.start), read_log)
    complete = layout.model_copy(update={"columns": mapping.columns, "date_order": times.order or layout.date_order})
    names_stations = bool(
        layout.station_columns or station_in_title(sheet) or all(c.station for c in mapping.columns.values())
    )
    blank = [name for name in mapping.ignored if name.startswith("#") and sheet[name].isin(MARKS["blank"]).all()]
    ignored = {name: why for name, why in mapping.ignored.items() if name not in blank}
    return ConvertedSheet(parts, complete, ignored, names_stations, repeated)


def _with_hour_ending(layout: Layout, times: Times, read_log: ReadLog) -> Layout:
    """Read clocks that run to 24:00 as the ends of periods, unless settings say that they are starts."""
    says_start = "stamps" in layout.model_fields_set and layout.stamps == "start"
    if not times.ending or says_start or layout.end_column or (layout.stamps == "end" and layout.period):
        return layout
    period = layout.period or times.ending
    read_log.note(
        f"its clock runs to 24:00 and never shows 00:00, so each time ends a period "
        f'(stamps = "end", period = "{period}")'
    )
    return layout.model_copy(update={"stamps": "end", "period": period})


def _rows_by_label(labels: pd.Categorical, order: Rows) -> dict[str, Rows]:
    """Split row numbers by label. `order` must be sorted by label."""
    cuts = np.searchsorted(labels.codes[order], np.arange(1, len(labels.categories)))
    return dict(zip(labels.categories, np.split(order, cuts), strict=True))


def _covers_period(
    label: str, column: Column, layout: Layout, read_options: ReadOptions, times: Times, rows: Rows
) -> bool:
    """Whether a column's values are totals or means over the time between rows, though its times are instants."""
    summed = column.parameter in read_options.totals or (
        layout.stamps == "end" and (column.parameter == "radiation" or re.search(WORDS["means"], fold(label)))
    )
    return bool(summed and not layout.period and (times.end[rows] == times.start[rows]).all())


def _column_readings(
    label: str,
    column: Column,
    rows: Rows,
    reader: ValueReader,
    read_options: ReadOptions,
    times: Times,
    stations: pd.Categorical,
    issued: NDArray[np.int64] | None,
) -> tuple[pd.DataFrame, Rows]:
    """The readings of one value column, or of one label of a long table, and the rows of those that have no mark."""
    values = reader.read(label, column, read_options.units[column.parameter], rows)
    present = ~np.isnan(values.value)
    rows, value = rows[present], values.value[present]
    _check_median(label, column, value[values.flag[present] != FAIL], read_options, reader.read_log)
    start, end = times.covering(rows, column.period or reader.layout.period, reader.layout.stamps)
    zeros = np.zeros(len(rows), np.int8)
    columns = {
        "station": pd.Categorical.from_codes(zeros, [column.station]) if column.station else stations[rows],
        "parameter": pd.Categorical.from_codes(zeros, [column.parameter], validate=False),
        "start": start,
        "end": end,
        "value": value,
        "qualifier": pd.Categorical.from_codes(values.qualifier[present], list(reader.qualifiers), validate=False),
        "source_flag": values.flag[present],
    }
    plain = (values.qualifier[present] == 0) & (values.flag[present] == PASS)
    return pd.DataFrame(columns if issued is None else columns | {"issued": issued[rows]}, copy=False), rows[plain]
