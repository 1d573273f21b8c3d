"""Columns that are named like a parameter, but that the rest of their table shows to be something else."""

import re
from collections.abc import Mapping

from wqcast.tasks.ingest.parse.labels import TEMPERATURE, Match
from wqcast.tasks.ingest.vocabulary import WORDS, base_name, fold, without_serials

Matches = Mapping[str, Match]


def _columns_of(matches: Matches, *parameters: str) -> list[str]:
    return [name for name, match in matches.items() if match.parameter in parameters]


def _depths(matches: Matches) -> list[str]:
    """Pressure columns of a water sonde, which measure its depth and not the air's pressure."""
    if not _columns_of(matches, "do", "ph", "conductivity"):
        return []
    return [
        name for name, match in matches.items() if base_name(name) == "pressure" and match.unit in WORDS["depth_units"]
    ]


def _free_ammonia(matches: Matches, wide: bool) -> list[str]:
    """NH3 that is the un-ionised part of a sonde's ammonium, or a gas."""
    ammonia = _columns_of(matches, "nh3n")
    free = [name for name in ammonia if re.search(WORDS["free_ammonia"], without_serials(name))]
    if wide and any(re.search(WORDS["ammonium"], without_serials(name)) for name in ammonia if name not in free):
        return free
    return [name for name in free if _columns_of(matches, "pm25", "pm10") and "/l" not in without_serials(name)]


def _barometer_temperatures(matches: Matches) -> list[str]:
    """Of several temperatures, those with the serial number of a barometer, which is out of the water."""

    def serials(name: str) -> set[str]:
        return set(re.findall(r"\d{5,}", fold(name)))

    barometers = {serial for name in matches if base_name(name).startswith("baro") for serial in serials(name)}
    temperatures = _columns_of(matches, TEMPERATURE)
    dry = [name for name in temperatures if serials(name) & barometers]
    return dry if len(dry) < len(temperatures) else []


def _dissolved_gases(matches: Matches) -> list[str]:
    """Among water readings NO2 is nitrite, and O3 is ozone in the water."""
    in_water = _columns_of(matches, "do", "ph", "nh3n", "tp", "nitrate") and not _columns_of(matches, "pm25", "pm10")
    return [name for name in _columns_of(matches, "no2", "o3") if in_water and "/m" not in fold(matches[name].unit)]


def _alkalinities(matches: Matches) -> list[str]:
    """Beside pH, TA and TAC are a laboratory's total alkalinity."""
    names = _columns_of(matches, "air_temp") if _columns_of(matches, "ph") else []
    return [name for name in names if re.search(WORDS["alkalinity"], name)]


def false_matches(matches: Matches, wide: bool) -> list[str]:
    """The columns whose names match a parameter that they do not hold."""
    return [
        *_depths(matches),
        *_free_ammonia(matches, wide),
        *_barometer_temperatures(matches),
        *_dissolved_gases(matches),
        *_alkalinities(matches),
    ]
