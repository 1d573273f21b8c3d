"""Setting an input's rows against what its source has stored: which are new, and which must not take effect."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wqcast.tasks.store.batches import INPUT_ID
from wqcast.tasks.store.frames import concat_readings, reading_keys, take
from wqcast.tasks.store.versions import rows_in_force

Mask = NDArray[np.bool_]
_CONTENT = ["value", "source_flag"]


class Comparison(NamedTuple):
    """For each new row: whether it is `duplicate` of what is in force, or `differs` from it.

    `replaced` marks those that differ and have a value which was in force earlier. `modified` and `batch` are those of
    the row in force, and `own` says whether the new row's input has given this reading before.
    """

    duplicate: Mask
    differs: Mask
    replaced: Mask
    own: Mask
    modified: NDArray[np.int64]
    batch: NDArray[np.int64]


def compare(stored: pd.DataFrame, new: pd.DataFrame, input_id: int) -> Comparison:
    """`stored` has every input's versions. A withdrawal among the `new` rows is neither a duplicate nor different."""
    if not stored.empty:
        stored = take(stored, stored["start"].isin(new["start"].unique()).to_numpy())
    if stored.empty:
        nowhere, zeros = np.zeros(len(new), bool), np.zeros(len(new), np.int64)
        return Comparison(nowhere, nowhere, nowhere, nowhere, zeros, zeros)
    both = concat_readings([stored[new.columns], new])
    keys = reading_keys(both)
    contents = pd.util.hash_pandas_object(both[_CONTENT].assign(key=keys), index=False).to_numpy()
    (old_key, key), (old_content, content) = (np.split(each, [len(stored)]) for each in (keys, contents))
    in_force, given = rows_in_force(stored, old_key), new["value"].notna().to_numpy()
    duplicate = given & pd.Index(content).isin(old_content[in_force])
    differs = given & ~duplicate & pd.Index(key).isin(old_key[in_force])
    rival = np.append(in_force, 0)[np.searchsorted(old_key[in_force], key)]
    return Comparison(
        duplicate,
        differs,
        differs & pd.Index(content).isin(old_content),
        pd.Index(key).isin(old_key[stored[INPUT_ID].to_numpy() == input_id]),
        stored["modified"].to_numpy()[rival],
        stored["batch"].to_numpy()[rival],
    )


def in_second_hour(stored: pd.DataFrame, rows: pd.DataFrame, shift: int, input_id: int, modified: int) -> Mask:
    """Which rows belong `shift` seconds later, of those whose clock time occurs twice as daylight saving ends.

    A station's rows do if it has other values for the first time and none for the second, provided that those values
    came from another input, or from this file as it was an hour before it was `modified`. They also do if this input
    has given the second time before.
    """
    later = rows.assign(start=rows["start"] + shift, end=rows["end"] + shift)
    first, second = compare(stored, rows, input_id), compare(stored, later, input_id)
    free = ~(second.duplicate | second.differs)
    # A file that is overwritten each hour. One that is rewritten sooner or much later has been corrected.
    age = modified - first.modified
    overwritten = (modified >= later["start"].to_numpy()) & (age > shift // 2) & (age < 2 * shift)
    moves = (first.differs & free & (~first.own | overwritten)) | (second.own & ~(first.own & first.duplicate))
    return rows["station"].isin(rows["station"][moves]).to_numpy()
