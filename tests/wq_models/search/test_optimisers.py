import json
import math
import runpy
from pathlib import Path

import numpy as np
import pytest

from wq_models.search import OPTIMISERS, Choice, Integer, Log, Real, make_optimiser, minimise

BENCHMARK = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "optimisers.py"))
SPACE = {"units": Integer(8, 64), "dropout": Real(0, 0.5), "rate": Log(1e-4, 1), "wavelet": Choice(("haar", "db2"))}
EACH = pytest.mark.parametrize("name", OPTIMISERS)


def tried(name, space=SPACE, **settings):
    optimiser = make_optimiser(name, space, **{"seed": 0, "population": 5, "generations": 6} | settings)
    return [trial.parameters for trial in minimise(lambda c: -c.get("dropout", 0), optimiser).trials]


@pytest.mark.parametrize("function", BENCHMARK["FUNCTIONS"])
def test_each_optimiser_beats_random_search_at_equal_evaluations(function):
    scores = BENCHMARK["best_scores"](function, population=10, generations=30, seeds=10)
    yardstick = scores.pop("random")
    for name, found in scores.items():
        assert np.median(found) < np.median(yardstick), name
        assert np.sum(found < yardstick) >= 7, name


@EACH
def test_candidates_are_plain_values_inside_the_space(name):
    candidates = tried(name)
    assert json.loads(json.dumps(candidates)) == candidates
    for candidate in candidates:
        assert [type(value) for value in candidate.values()] == [int, float, float, str]
        assert all(SPACE[key].nearest(value) == value for key, value in candidate.items())


@EACH
def test_the_seed_alone_sets_the_search(name):
    assert tried(name) == tried(name) != tried(name, seed=1)


@EACH
def test_the_start_is_exactly_the_first_candidate(name):
    start = {"units": 33, "dropout": 0.1, "rate": 0.003, "wavelet": "db2"}
    assert tried(name, start=start)[0] == start


def test_a_start_from_another_space_is_brought_inside():
    first = tried("pso", start={"units": 500, "wavelet": "sym4", "layers": 2})[0]
    assert (list(first), first["units"], first["wavelet"]) == (list(SPACE), 64, "haar")


@EACH
def test_the_smallest_searches_run(name):
    assert tried(name, {}, population=1, generations=2) == [{}, {}]
    fixed = {"a": Integer(3, 3), "b": Log(2, 2), "c": Real(1, 1)}
    assert tried(name, fixed, start={"a": 3, "b": 2, "c": 1})[-1] == {"a": 3, "b": 2, "c": 1}


@EACH
def test_a_generation_that_all_failed_is_drawn_afresh(name):
    optimiser = make_optimiser(name, SPACE, seed=0, population=3, generations=2)
    failed = optimiser.ask()
    optimiser.tell([math.nan] * 3)
    assert not any(candidate in failed for candidate in optimiser.ask())


def test_awpso_slows_the_fit_and_speeds_the_rest():
    swarm = make_optimiser("awpso", SPACE, seed=0, population=4, generations=5)
    fit, average, unfit, failed = swarm._inertia(np.array([1, 2, 3, np.inf]))
    assert fit < average == 0.9 < unfit == failed


def test_an_unknown_optimiser_lists_the_known():
    with pytest.raises(ValueError, match="pso, awpso, qpso, ga, random"):
        tried("swarm")
