"""The warn stage: the chance of breaking each limit, and of each quality class, at one origin."""

from dataclasses import dataclass, field

import pandas as pd

from wq_models.classifiers.job import ClassifierResult
from wq_models.classifiers.questions import Exceedance, Grade, Question
from wq_models.compliance.days import Days
from wq_models.results import State
from wqcast.tasks.common.frames import concat_frames
from wqcast.tasks.common.text import counted, short_list
from wqcast.tasks.forecast import Forecast
from wqcast.tasks.interpolate.origin import Origin
from wqcast.tasks.settings.limits import group_limits
from wqcast.tasks.train import finding_rows, trial_rows
from wqcast.tasks.warn.from_classifiers import (
    CLASSIFIER_STATE,
    classifier_probabilities,
    classifier_state,
    plan_classifiers,
)
from wqcast.tasks.warn.from_forecast import class_probabilities_of, forecast_chances, limit_probabilities
from wqcast.tasks.warn.rows import Probabilities, class_rows, risk_rows
from wqcast.tasks.warn.scoring import PROBABILITY_ARCHIVE, archive_and_score, mark_preferred, metric_rows

__all__ = ["Warnings", "make_warnings", "plan_classifiers", "unknown_risks"]


@dataclass(frozen=True)
class Warnings:
    """The stage's results: `rows` by table, `metrics` by the suffix of their file, and `states` to checkpoint."""

    rows: dict[str, pd.DataFrame] = field(default_factory=dict)
    metrics: dict[str, pd.DataFrame] = field(default_factory=dict)
    states: dict[str, State] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


def make_warnings(origin: Origin, forecast: Forecast, results: list[ClassifierResult]) -> Warnings:
    """Gather probabilities from the forecast and the classifiers, score earlier ones, and mark the preferred."""
    verifiable, limits = Days.of(origin.steps, origin.unfinished), group_limits(origin.group)
    days = verifiable.with_long_readings()
    found = forecast_chances(origin, days, limits, forecast.published)
    risks = {limit: limit_probabilities(origin, days, limit, found[limit.parameter]) for limit in limits}
    # A permit average has no next day to score, and so no classifier.
    predictions: dict[Question, list[Probabilities]] = {
        Exceedance(limit): own for limit, own in risks.items() if not limit.period
    }
    if graded := class_probabilities_of(origin, days, found):
        predictions[Grade()] = [graded]
    answers = [(result.model, answer) for result in results for answer in result.answers]
    for model, answer in answers:
        predictions[answer.question].append(classifier_probabilities(origin, days, model, answer))

    archive, verified = archive_and_score(origin, verifiable, predictions)
    predictions = {question: mark_preferred(days, own, verified[question]) for question, own in predictions.items()}
    risks |= {question.limit: own for question, own in predictions.items() if isinstance(question, Exceedance)}
    rows = {
        "risks": risk_rows(origin, days, risks),
        "classes": class_rows(origin, predictions.get(Grade(), [])),
        "trials": concat_frames(trial_rows(model, a.question.parameter, a.trials) for model, a in answers if a.trials),
        "learned": concat_frames(finding_rows(model, a.question.parameter, a.findings) for model, a in answers),
    }
    scored = [(question, origin.kind, scores) for question, scores in verified.items()]
    scored += [(answer.question, "validation", answer.scores) for _, answer in answers]
    states = {
        PROBABILITY_ARCHIVE: archive.to_state(str(origin.history.grid)),
        CLASSIFIER_STATE: classifier_state(origin, list(predictions), answers),
    }
    problems = [result.failure for result in results if result.failure]
    return Warnings(rows, {"warnings": metric_rows(days, scored)}, states, problems, _unmatched_stations(origin))


def unknown_risks(origin: Origin) -> pd.DataFrame:
    """The `risks` of a group that is too stale to forecast."""
    days = Days.of(origin.steps, origin.unfinished).with_long_readings()
    return risk_rows(
        origin, days, {each: limit_probabilities(origin, days, each, None) for each in group_limits(origin.group)}
    )


def _unmatched_stations(origin: Origin) -> list[str]:
    """A notice about stations that a limit names but that have no readings, as with a misspelt name."""
    named = dict.fromkeys(station for entry in origin.group.limits for station in entry.stations)
    present = set(origin.project.settings.stations_meant(origin.history.stations, named))
    if not (absent := [station for station in named if station not in present]):
        return []
    which = counted(len(absent), "station that has", "stations that have")
    return [f"the limits in wqcast.toml name {which} no readings here: {short_list(absent)}. Check the spelling."]
