"""Readings that one input gives more than once."""

import numpy as np
import pandas as pd

from wqcast.tasks.common.times import stamp
from wqcast.tasks.ingest.read_log import ReadLog
from wqcast.tasks.store.frames import ERROR_CODE, argmin_by_key, concat_readings, reading_keys, run_starts, take


def without_duplicates(
    parts: list[pd.DataFrame], ranks: list[int], totals: list[str], read_log: ReadLog
) -> pd.DataFrame:
    """Join one file's columns, resolving readings that share a station, parameter and time.

    Any value is preferred to an error code, and then the column with the lowest rank wins. Equal values become one
    reading. Unequal values are kept as replicates, except for totals: those would be added up later, so only the
    largest is kept. `parts` is emptied, so that a large file's readings are not held three times over.
    """
    by_parameter: dict[str, list[tuple[pd.DataFrame, int]]] = {}
    for rank in ranks:
        part = parts.pop(0)
        by_parameter.setdefault(part["parameter"].cat.categories[0], []).append((part, rank))
    return concat_readings([_one_parameter(by_parameter.pop(name), totals, read_log) for name in list(by_parameter)])


def _note_replicates(further: pd.DataFrame, totals: list[str], read_log: ReadLog) -> None:
    """`further` has one parameter's values beyond the first for their station and time."""
    if len(further):
        first = further.iloc[0]
        kept = "the largest is kept" if first["parameter"] in totals else "all are kept as replicates, and averaged"
        where = f"at {first['station']}, {stamp(first['start']):%Y-%m-%d %H:%M} UTC"
        notice = f"some rows have different values for one time, such as {first['parameter']} {where}; {kept}"
        read_log.count("replicates", len(further), "" if read_log.counts["replicates"] else notice)


def _one_parameter(ranked: list[tuple[pd.DataFrame, int]], totals: list[str], read_log: ReadLog) -> pd.DataFrame:
    parts, ranks = zip(*ranked, strict=True)
    # The usual case is one column, whose times rise within each station.
    if len(parts) == 1 and np.all(np.diff(reading_keys(parts[0])) > 0):
        return parts[0]
    frame = concat_readings(parts)
    key = reading_keys(frame)
    rank = np.repeat(np.array(ranks, np.int64), [len(part) for part in parts])
    order = argmin_by_key(key, rank + (max(ranks) + 1) * (frame["qualifier"] == ERROR_CODE).to_numpy())
    read_log.count("readings also in a preferred column", len(frame) - len(order))
    key = key[order]
    first = run_starts(key)
    if not first.all():
        shared = np.flatnonzero(~first | np.append(~first[1:], False))
        rows = take(frame, order[shared]).assign(key=key[shared])
        rows = rows.sort_values(["key", "value", "source_flag", "qualifier"], kind="stable")
        order[shared] = order[shared][rows.index]
        same = rows.duplicated().to_numpy()
        read_log.count("duplicates", same.sum())
        distinct_keys = rows["key"].where(~same, -1)
        _note_replicates(rows[~same & distinct_keys.duplicated()], totals, read_log)
        smaller = distinct_keys.duplicated(keep="last") & rows["parameter"].isin(totals)
        order = np.delete(order, shared[same | smaller.to_numpy()])
    return take(frame, order)
