"""The words, units, marks and formats known from exports (the TOML files here), and matching names to them."""

import re
import tomllib
import unicodedata
from functools import lru_cache
from importlib.resources import files
from typing import Any


def _load(name: str) -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath(f"{name}.toml").read_text(encoding="utf-8"))


WORDS, UNITS, MARKS, FORMATS = _load("words"), _load("units"), _load("marks"), _load("formats")["formats"]
BRACKETS = r"[(\[{【][^)\]}】]*[)\]}】]"
ZONE_IN_NAME = re.compile(
    r"(?<![a-z])(?:utc|gmt)[ _]?[+-]? ?\d{1,2}(?::?\d\d)?|(?<=\()[+-]\d\d:?\d\d|(?<=\()[a-z]+/[a-z_]{4,}(?=\))"
    rf"|(?:utc|gmt)(?![a-z])|(?<![a-z])lst(?![a-z])"
    rf"|(?<![a-z])(?:{'|'.join(name for name in WORDS['zones'] if name != 'z')})(?![a-z])"
)
# PM1.0 and PM10.0. Merely dropping their points would make them PM10 and PM100.
# Names that end in "atm" are left alone, since some loggers write those without the point: pm10_atm is their PM1.0.
_WHOLE_PARTICLE_SIZE = re.compile(r"(pm[\W_]*10?)[._, ]0(?!\d|[\W_]*atm)")


def fold(text: str) -> str:
    """Lower case, with one spelling for full-width letters, superscripts, the micro sign, dashes and spaces."""
    text = unicodedata.normalize("NFKC", text.replace("º", "°")).lower().replace("μ", "u").replace("−", "-")
    return " ".join(text.replace("\ufeff", "").split())


def compact(text: str) -> str:
    """A name without case, spaces and punctuation."""
    return re.sub(r"[^\w%]|_", "", _WHOLE_PARTICLE_SIZE.sub(r"\1", fold(text)))


def spaced(name: str) -> str:
    """A name as lower-case words, whether it joins them with punctuation or with capitals."""
    return " ".join(
        re.findall(r"[^\W_]+", fold(re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)))
    )


def without_serials(name: str) -> str:
    """A header without the serial numbers that change with the instrument."""
    return re.sub(WORDS["serials"], " ", fold(name))


@lru_cache(maxsize=65536)
def column_identity(name: str) -> str:
    """A header reduced to what identifies its column across files: no serial numbers, and no zone for a time."""
    return compact(
        ZONE_IN_NAME.sub("", without_serials(name)) if role_rank(name, "time") is not None else without_serials(name)
    ) or compact(name)


@lru_cache(maxsize=65536)
def base_name(name: str) -> str:
    """A compact header without its bracketed parts."""
    return compact(re.sub(BRACKETS, "", without_serials(name)))


def split_scripts(text: str) -> list[str]:
    """The Chinese and the other part of a bilingual name."""
    return [re.sub(r"[^\u3400-\u9fff]", "", text), re.sub(r"[\u3400-\u9fff]", "", text)]


_ROLES = {
    role: {compact(name): index for index, name in enumerate(names.split("|"))}
    for role, names in WORDS["roles"].items()
}


@lru_cache(maxsize=65536)
def _spellings(name: str) -> tuple[str, ...]:
    bare = re.sub(BRACKETS, "", without_serials(name))
    return compact(name), compact(bare), compact(ZONE_IN_NAME.sub("", bare))


def role_rank(name: str, role: str) -> int | None:
    """How well a header names a role such as `time` or `station`: 0 is best, and None is not at all."""
    names, spellings = _ROLES[role], _spellings(name)
    found = next((names[spelling] for spelling in spellings if spelling in names), None)
    if found is None and "/" in name and all(parts := split_scripts(spellings[1])):
        return names.get(parts[1])
    return found


def columns_with_role(names: list[str], role: str) -> list[str]:
    """The headers that name a role, best first."""
    return sorted(
        (name for name in names if role_rank(name, role) is not None), key=lambda name: role_rank(name, role) or 0
    )


def has_role(name: str) -> bool:
    """Whether a header names any role."""
    return any(spelling in names for spelling in _spellings(name) for names in _ROLES.values()) or (
        "/" in name and any(role_rank(name, role) is not None for role in _ROLES)
    )
