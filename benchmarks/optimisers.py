"""Compare each optimiser with random search at equal evaluations: `python benchmarks/optimisers.py`."""

import numpy as np
from numpy.typing import NDArray

from wq_models.search import OPTIMISERS, Real, Space, make_optimiser, minimise

# Name: (half-width of the usual domain, function with a least value of zero at the origin).
FUNCTIONS = {
    "sphere": (5.12, lambda x: x @ x),
    "rosenbrock": (2.048, lambda x: np.sum(100 * (x[1:] + 1 - (x[:-1] + 1) ** 2) ** 2 + x[:-1] ** 2)),
    "rastrigin": (5.12, lambda x: np.sum(x**2 + 10 - 10 * np.cos(2 * np.pi * x))),
    "ackley": (
        32.768,
        lambda x: 20 + np.e - 20 * np.exp(-0.2 * np.sqrt(np.mean(x**2))) - np.exp(np.mean(np.cos(2 * np.pi * x))),
    ),
    "griewank": (600, lambda x: 1 + x @ x / 4000 - np.prod(np.cos(x / np.sqrt(np.arange(1, len(x) + 1))))),
}
DIMENSIONS = 5
BUDGETS = ((6, 4), (10, 20), (20, 50))  # population, generations
SEEDS = 30


def best_score(name: str, function: str, population: int, generations: int, seed: int) -> float:
    """One search. The optimum moves with the seed, so that a taste for the domain's centre earns nothing."""
    width, formula = FUNCTIONS[function]
    optimum = np.random.default_rng([seed, 1]).uniform(-0.8 * width, 0.8 * width, DIMENSIONS)
    space: Space = {f"x{axis}": Real(-width, width) for axis in range(DIMENSIONS)}
    optimiser = make_optimiser(name, space, seed=seed, population=population, generations=generations)
    return minimise(lambda candidate: formula(np.array([*candidate.values()]) - optimum), optimiser).score


def best_scores(function: str, population: int, generations: int, seeds: int) -> dict[str, NDArray[np.float64]]:
    """Each optimiser's best score for each seed."""
    return {
        name: np.array([best_score(name, function, population, generations, seed) for seed in range(seeds)])
        for name in OPTIMISERS
    }


def main() -> None:
    print(f"Median best score in {DIMENSIONS} dimensions (and seeds of {SEEDS} on which it beat random search)\n")
    print(f"| Evaluations | Function | {' | '.join(OPTIMISERS)} |\n|{'---|' * (len(OPTIMISERS) + 2)}")
    for population, generations in BUDGETS:
        for function in FUNCTIONS:
            scores = best_scores(function, population, generations, SEEDS)
            cells = [
                f"{np.median(found):.3g}" + ("" if name == "random" else f" ({np.sum(found < scores['random'])})")
                for name, found in scores.items()
            ]
            print(f"| {population} × {generations} | {function} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
