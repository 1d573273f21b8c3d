"""`[[sources]]`: where readings come from, and how they are read."""

from wqcast.tasks.settings.base import Span, Table


class Source(Table):
    name: str
    delay: Span | None = None
    # Stations that get this source's weather, or ["*"] for all. Empty: its readings name their own stations.
    serves: list[str] = []
