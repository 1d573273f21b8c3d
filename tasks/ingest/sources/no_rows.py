"""Telling a quiet day from a broken export, when a file or query has no rows."""

from typing import Any

import numpy as np
import pandas as pd

from wqcast.tasks.ingest.batch import PendingBatch
from wqcast.tasks.store.frames import series_numbers

# The key in an input's manifest entry that says whether it held a run of readings.
CONTINUOUS = "continuous"
_RUN_OF_READINGS = 3


def is_continuous(readings: pd.DataFrame) -> bool:
    """Whether some series has several readings, as a logger's export has and a day's lab results have not."""
    return bool(np.bincount(series_numbers(readings)).max(initial=0) >= _RUN_OF_READINGS)


def report_no_rows(where: str, previous: dict[str, Any] | None, is_all_there_is: bool, batch: PendingBatch) -> None:
    """A quiet day is a notice. It is a problem if the input used to be continuous, or its source has never had rows."""
    message = f"{where}: it has a header but no rows"
    if previous.get(CONTINUOUS, True) if previous else is_all_there_is:
        batch.result.problems.append(f"{message}; check the export or logger that fills it")
    else:
        batch.result.notices.append(message)
