"""`[operations]`: the schedule, the workers, notifications and retention."""

from pydantic import Field

from wq_models.timegrid import Duration
from wqcast.tasks.settings.base import Span, Table


class Operations(Table):
    keep_members: Span = Duration(30, "d")
    keep_trials: Span = Duration(365, "d")
    keep_backfill_state: Span = Duration(90, "d")
    keep_checkpoints: int = Field(7, ge=2)
