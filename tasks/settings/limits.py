"""`[[groups.NAME.limits]]`: the limits that a group is warned about."""

from wqcast.tasks.settings.base import Table


class LimitSetting(Table):
    preset: str | None = None
