import math

import pytest

from wq_models.search import OPTIMISERS, Integer, Real, SearchError, make_optimiser, minimise, race

LINE = {"x": Real(0, 1)}


def optimiser(space=LINE, name="pso", population=6, generations=2):
    return make_optimiser(name, space, seed=0, population=population, generations=generations)


class Training:
    def __init__(self, candidate):
        self.x = candidate["x"]
        self.efforts = []

    def __call__(self, effort):
        self.efforts.append(effort)
        return self.x + 1 - effort


def test_repeated_candidates_are_evaluated_once():
    seen = []
    search = minimise(lambda c: seen.append(c["n"]) or c["n"], optimiser({"n": Integer(1, 3)}, "random", 10))
    assert sorted(seen) == [1, 2, 3]
    assert (search.best, search.score) == ({"n": 1}, 1.0)
    assert sorted(trial.status for trial in search.trials) == ["cached"] * 17 + ["complete"] * 3
    assert sum(trial.effort for trial in search.trials) == 3
    assert [trial.generation for trial in search.trials] == [0] * 10 + [1] * 10


@pytest.mark.parametrize("name", OPTIMISERS)
@pytest.mark.parametrize("failure", [lambda: math.nan, lambda: -math.inf, lambda: 1 / 0])
def test_a_failed_trial_never_wins(name, failure):
    search = minimise(lambda c: failure() if c["x"] < 0.5 else c["x"], optimiser(name=name, generations=5))
    assert search.score == search.best["x"] >= 0.5
    assert {trial.status for trial in search.trials if trial.parameters["x"] < 0.5} == {"failed"}


def test_when_all_fail_the_error_names_the_cause():
    with pytest.raises(SearchError, match=r"All 12 candidates .*division by zero") as caught:
        minimise(lambda c: 1 / 0, optimiser())
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_an_objective_cannot_alter_the_record():
    search = minimise(lambda c: c.pop("x"), optimiser())
    assert search.best == {"x": search.score}


def test_a_race_resumes_only_the_best():
    search = race(Training, optimiser(name="random"))
    ranked = sorted(search.trials, key=lambda trial: trial.parameters["x"])
    assert [(trial.status, trial.effort) for trial in ranked] == [
        ("complete", 1.0),
        ("stopped", 1 / 3),
        *[("stopped", 1 / 12)] * 10,
    ]
    assert search.winner.efforts == [1 / 12, 1 / 3, 1.0]
    assert search.best == ranked[0].parameters == {"x": search.winner.x}
    assert search.score == pytest.approx(search.winner.x)


def test_a_later_rung_can_overturn_the_first():
    search = race(lambda c: lambda effort: c["x"] if effort < 0.1 else -c["x"], optimiser(name="random"))
    assert search.best["x"] == sorted(trial.parameters["x"] for trial in search.trials)[1]


def test_reserves_replace_finalists_that_diverge():
    search = race(lambda c: lambda e: math.nan if e == 1 and c["x"] < 0.5 else c["x"], optimiser(name="random"))
    assert search.best["x"] == min(x for trial in search.trials if (x := trial.parameters["x"]) >= 0.5)
    assert [trial.status for trial in search.trials].count("complete") == 1


@pytest.mark.parametrize("rungs", [(), ((1.0, None), (0.5, 1)), ((0.5, None), (1.0, 0))])
def test_impossible_rungs_are_refused(rungs):
    with pytest.raises(ValueError, match="rising efforts"):
        race(Training, optimiser(), rungs)
