"""`wqcast.toml`: its schema, and reading it."""

import re
import tomllib
from collections.abc import Iterable
from dataclasses import replace
from datetime import tzinfo
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import Field, ValidationError, model_validator

from wq_models.parameters import FIXED_UNIT, PARAMETERS, Parameter, starting_point
from wq_models.station_names import spellings_of, station_key
from wq_models.timegrid import Grid, standard_offset, zone
from wqcast.tasks.errors import UserError
from wqcast.tasks.settings.base import Table, ZoneName, unknown
from wqcast.tasks.settings.checks import Checks
from wqcast.tasks.settings.groups import DeclaredParameter, Group, Station, Training
from wqcast.tasks.settings.operations import Operations
from wqcast.tasks.settings.outputs import Destination
from wqcast.tasks.settings.sources import Source

AnyTable = TypeVar("AnyTable", bound=Table)


class Settings(Table):
    timezone: ZoneName
    title: str = ""
    sources: list[Source] = Field(min_length=1)
    groups: dict[str, Group] = Field(min_length=1)
    stations: dict[str, Station] = {}
    parameters: dict[str, DeclaredParameter] = {}
    checks: Checks = Checks()
    training: Training = Training()
    operations: Operations = Operations()
    outputs: list[Destination] = []

    @cached_property
    def glossary(self) -> dict[str, Parameter]:
        """The standard parameters and the declared ones. Declaring a standard one changes only the keys given."""
        glossary = dict(PARAMETERS)
        for name, declared in self.parameters.items():
            given = declared.model_dump(exclude_unset=True)
            if "high" in given:
                given["high_at"] = {}
            glossary[name] = replace(starting_point(name, declared.unit), **given)
        return glossary

    @property
    def zone(self) -> tzinfo:
        return zone(self.timezone)

    @property
    def retired(self) -> set[str]:
        """The names of the retired stations."""
        return {name for name, station in self.stations.items() if station.retired}

    def sources_of(self, group: Group) -> list[Source]:
        """The sources that a group reads: those that it lists, or all."""
        return [source for source in self.sources if not group.sources or source.name in group.sources]

    def grid(self, group: Group) -> Grid:
        return Grid(group.step, standard_offset(self.timezone))

    def kind_of(self, station: str, group: Group | None = None) -> str:
        """A station's own kind, else that of `group`, of the first group to list it, or of one with no list."""
        if station in self.stations and (kind := self.stations[station].kind):
            return kind
        listing = [other for other in self.groups.values() if station in other.stations]
        open_to_any = [other for other in self.groups.values() if not other.stations]
        return next((other.kind for other in [group, *listing, *open_to_any] if other), "river")

    @cached_property
    def _station_names(self) -> dict[str, str]:
        """By its `station_key`, the name of each station that the settings list, or give an alias."""
        listed = [
            *self.stations,
            *(name for group in self.groups.values() for name in group.stations),
            *(name for source in self.sources for name in source.serves),
        ]
        aliases = {station_key(alias): name for name, station in self.stations.items() for alias in station.aliases}
        return {station_key(name): name for name in reversed(listed)} | aliases

    def station_name(self, name: str) -> str:
        """The name under which a station is shown, given an alias or any spelling. One that is not listed stays."""
        return self._station_names.get(station_key(name), name)

    def stations_meant(self, asked: Iterable[str], published: Iterable[str]) -> list[str]:
        """Those of the `published` names that are one of the stations `asked` for, by any spelling or alias."""
        return spellings_of(asked, published, self.station_name)

    @model_validator(mode="after")
    def _one_name_per_station(self) -> Self:
        """Replace aliases and other spellings wherever the settings name a station."""

        def renamed(table: AnyTable, key: str, **more: object) -> AnyTable:
            names = dict.fromkeys(map(self.station_name, getattr(table, key)))
            return table.model_copy(update={key: list(names), **more})

        groups = {
            name: renamed(group, "stations", limits=[renamed(entry, "stations") for entry in group.limits])
            for name, group in self.groups.items()
        }
        log = [job.model_copy(update={"station": self.station_name(job.station)}) for job in self.checks.maintenance]
        expectations = [renamed(entry, "stations") for entry in self.checks.expectations]
        checks = self.checks.model_copy(update={"maintenance": log, "expectations": expectations})
        sources = [renamed(source, "serves") for source in self.sources]
        return self.model_copy(update={"groups": groups, "checks": checks, "sources": sources})

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        sources = [source.name for source in self.sources]
        if repeated := {name for name in sources if sources.count(name) > 1}:
            raise ValueError(f"two sources are named {min(repeated)!r}; give each its own name")
        for name, declared in self.parameters.items():
            if name in FIXED_UNIT and declared.unit not in ("", FIXED_UNIT[name].unit):
                raise ValueError(f"parameters.{name}: its unit is always {PARAMETERS[name].unit}; remove `unit`")
        for name, group in self.groups.items():
            # The name becomes part of file names, on systems that ignore case too.
            if not re.fullmatch(r"[\w-]{1,60}", name) or name != name.lower():
                raise ValueError(f"group name {name!r} may hold only lower-case letters, digits, - and _")
            for target in set(group.targets) - set(self.glossary):
                raise unknown(f"target in groups.{name}", target, self.glossary)
            for target in (target for target in group.targets if self.glossary[target].average == "direction"):
                raise ValueError(f"groups.{name}: {target} is a direction, so only an input; remove it from targets")
            for source in set(group.sources) - set(sources):
                raise unknown(f"source in groups.{name}", source, sources)
        self.checks.check_against(self.glossary, sources, self.timezone)
        return self


def parse_settings(given: dict[str, Any], where: object) -> Settings:
    """Check settings, naming `where` they came from and the first key at fault."""
    try:
        return Settings.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in first["loc"]).lstrip(".")
        message = "this key is required" if first["type"] == "missing" else first["msg"].removeprefix("Value error, ")
        raise UserError(": ".join(part for part in (str(where), key, message) if part)) from None


def load_settings(path: Path) -> Settings:
    try:
        return parse_settings(tomllib.loads(path.read_text(encoding="utf-8-sig")), path)
    except (FileNotFoundError, NotADirectoryError):
        raise UserError(f"{path} does not exist. Make a project with `wqcast init`.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, OSError) as error:
        raise UserError(f"{path}: {error}") from None
