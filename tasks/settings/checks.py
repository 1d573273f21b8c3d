"""`[checks]`: sensor checks, the maintenance log and users' own expectations."""

from wqcast.tasks.settings.base import Table


class Checks(Table):
    pass
