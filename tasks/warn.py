"""Limit warnings and quality classes at one origin."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from wq_models.results import State
from wqcast.tasks.forecast import Forecast
from wqcast.tasks.origin import Origin


@dataclass(frozen=True)
class Warnings:
    """`rows` are by table, and `metrics` by the name that sets their file apart."""

    rows: dict[str, pd.DataFrame] = field(default_factory=dict)
    metrics: dict[str, pd.DataFrame] = field(default_factory=dict)
    states: dict[str, State] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


def plan_classifiers(origin: Origin) -> list[Any]:
    return []


def warn(origin: Origin, forecast: Forecast, results: list[Any]) -> Warnings:
    return Warnings()


def unknown_risks(origin: Origin) -> pd.DataFrame:
    return pd.DataFrame()
