"""Frames of raw readings, in which times are whole seconds since 1970 UTC and names are categorical."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from pandas.api.types import union_categoricals

COLUMNS = {
    "station": "category",
    "parameter": "category",
    "start": "int64",
    "end": "int64",
    "value": "float64",
    "qualifier": "category",
    "source_flag": "int8",
}
# The qualifier of a number that stands for a fault, such as -9999. It is stored with a failing `source_flag`.
ERROR_CODE = "error code"
# Readings are dated from 1800 to 2200. Adding this many seconds (272 years) makes every time positive,
_TIME_OFFSET = 1 << 33
# and the sum fits in this many bits, so a series number can be packed above it in one int64.
TIME_BITS = 35
# The least that is read to get at one row of a file.
_ROW_GROUP = 1 << 17


def empty_readings(*extra: str) -> pd.DataFrame:
    """An empty frame of readings, with any `extra` integer columns."""
    text = pd.CategoricalDtype(pd.Index([], dtype="str"))
    kinds = COLUMNS | dict.fromkeys(extra, "int64")
    return pd.DataFrame({name: pd.Series(dtype=text if kind == "category" else kind) for name, kind in kinds.items()})


def _concat_categoricals(columns: list[pd.Categorical]) -> pd.Categorical:
    if len(columns) == 1 and columns[0].categories.is_monotonic_increasing:
        return columns[0]
    return union_categoricals(columns, sort_categories=True)


def concat_readings(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate frames with the same columns, sorting the categories alphabetically."""
    frames = [frame for frame in frames if len(frame)] or frames[:1] or [empty_readings()]
    columns = {
        name: _concat_categoricals([frame[name].array for frame in frames])
        if isinstance(kind, pd.CategoricalDtype)
        else pd.concat([frame[name] for frame in frames], ignore_index=True).array
        for name, kind in frames[0].dtypes.items()
    }
    return pd.DataFrame(columns, copy=False)


def take(frame: pd.DataFrame, rows: NDArray[np.integer] | NDArray[np.bool_]) -> pd.DataFrame:
    """Select rows by position or mask, with a new index. A mask that keeps every row returns the frame itself."""
    if rows.dtype == bool and rows.all():
        return frame
    return pd.DataFrame({name: column.array[rows] for name, column in frame.items()}, copy=False)


def text_column(text: str, size: int) -> pd.Categorical:
    return pd.Categorical.from_codes(np.zeros(size, np.int8), pd.Index([text], dtype="str"))


def write_frame(frame: pd.DataFrame, metadata: Mapping[str, str] | None = None) -> bytes:
    """A frame as Parquet. Times are stored as differences, which are nearly all alike and so take no room."""
    table = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata(metadata)
    times = [field.name for field in table.schema if pa.types.is_int64(field.type) or pa.types.is_timestamp(field.type)]
    pq.write_table(
        table,
        sink := pa.BufferOutputStream(),
        row_group_size=_ROW_GROUP,
        compression="zstd",
        write_statistics=[name for name in ("start", "issued") if name in times],  # by which rows are chosen
        use_dictionary=[name for name in table.column_names if name not in times],
        column_encoding=dict.fromkeys(times, "DELTA_BINARY_PACKED"),
    )
    return sink.getvalue().to_pybytes()


def series_numbers(frame: pd.DataFrame) -> NDArray[np.int64]:
    """For each reading, a number that stands for its station and parameter, and sorts by them."""
    station, parameter = frame["station"].array, frame["parameter"].array
    return station.codes.astype(np.int64) * len(parameter.categories) + parameter.codes


def reading_keys(frame: pd.DataFrame) -> NDArray[np.int64]:
    """One integer per reading, which sorts by station, parameter, issue time and start."""
    series = series_numbers(frame)
    if "issued" in frame:
        series = pd.factorize((series << TIME_BITS) + frame["issued"].to_numpy() + _TIME_OFFSET, sort=True)[0]
    start = frame["start"].to_numpy()
    # The lowest bit tells a period from an instant with the same start.
    return (series << (TIME_BITS + 1)) + ((start + _TIME_OFFSET) << 1) + (frame["end"].to_numpy() > start)


def run_starts(ordered: NDArray[np.int64]) -> NDArray[np.bool_]:
    """A mask of the first element of each run of equal values."""
    first = np.ones(len(ordered), bool)
    first[1:] = ordered[1:] != ordered[:-1]
    return first


def argmin_by_key(key: NDArray[np.int64], score: NDArray[np.int64]) -> NDArray[np.int64]:
    """The positions of the rows with the lowest score for their key, ties included, sorted by key."""
    order = np.argsort(key, kind="stable")
    first = run_starts(key[order])
    if first.all():
        return order
    best = np.minimum.reduceat(score[order], np.flatnonzero(first))
    return order[score[order] == best[np.cumsum(first) - 1]]
