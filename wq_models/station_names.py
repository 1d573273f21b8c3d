"""Station names that differ only in case or white space are one station."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from unicodedata import normalize


@lru_cache(maxsize=65536)
def station_key(name: str) -> str:
    """What all spellings of one station's name have in common."""
    return "".join(normalize("NFKC", name).casefold().split())


def spellings_of(asked: Iterable[str], names: Iterable[str], own_name: Callable[[str], str] = str) -> list[str]:
    """Those of the `names` that are one of the stations `asked` for. `own_name` turns an alias into its station."""
    keys = {station_key(own_name(name)) for name in asked}
    return [name for name in names if station_key(own_name(name)) in keys]


def first_spellings(names: Iterable[str]) -> dict[str, str]:
    """For each name, the first of the names that are the same station."""
    first: dict[str, str] = {}
    return {name: first.setdefault(station_key(name), name) for name in names}
