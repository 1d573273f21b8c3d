"""What `quality` needs to know of a span's readings and failures, in a form that adds up over spans."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from wqcast.tasks.common.times import seconds
from wqcast.tasks.store.frames import ERROR_CODE, concat_readings, take
from wqcast.tasks.validate.indexed import KEYS, IndexedReadings

PAIR = ["station", "parameter"]
# How each column adds up. Times are seconds, and `last_accepted` is -inf in a series with no accepted reading.
_TOTALS = {
    "n": "sum",
    "measured": "sum",
    "compared": "sum",
    "first_start": "min",
    "first_end": "min",
    "last_start": "max",
    "last_end": "max",
    "last_accepted": "max",
}
_REDUCERS = {"sum": np.add, "min": np.minimum, "max": np.maximum}


def count_readings(indexed: IndexedReadings) -> pd.DataFrame:
    """A row per series. `measured` readings are no error code, and `compared` ones are accepted and no duplicate."""
    readings, firsts, accepted = indexed.readings, np.flatnonzero(indexed.first), indexed.accepted
    start, end = seconds(readings["start"]), seconds(readings["end"])
    columns = {
        "n": np.ones(len(readings), np.int64),
        "measured": (readings["qualifier"] != ERROR_CODE).to_numpy(np.int64),
        "compared": (accepted & ~indexed.repeated).astype(np.int64),
        "first_start": start,
        "first_end": end,
        "last_start": start,
        "last_end": end,
        "last_accepted": np.where(accepted, end, -np.inf),
    }
    totals = {name: _REDUCERS[how].reduceat(columns[name], firsts) for name, how in _TOTALS.items()}
    return take(readings[KEYS], firsts).assign(**totals)


def total_counts(parts: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """The sum of several results of `count_readings`, with names as text."""
    if not (filled := [part for part in parts if len(part)]):
        return pd.DataFrame({name: pd.Series(dtype="str" if name in KEYS else "int64") for name in [*KEYS, *_TOTALS]})
    totals = concat_readings(filled).groupby(KEYS, observed=True, as_index=False).agg(_TOTALS)
    return totals.astype(dict.fromkeys(KEYS, "str"))


def count_failures(failures: pd.DataFrame) -> pd.DataFrame:
    """For each check, station and parameter: the newest failure, with the sum of the column `failed`."""
    keys = ["check", *PAIR]
    failures = failures.sort_values(["start", "source", "end"], kind="stable")
    total = failures.groupby(keys, observed=True)["failed"].transform("sum")
    return failures.assign(failed=total).drop_duplicates(keys, keep="last").reset_index(drop=True)
