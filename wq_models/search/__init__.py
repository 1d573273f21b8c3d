"""Hyperparameter search: typed spaces, swarm and genetic optimisers, and the loops that run them."""

from wq_models.search.driver import RUNGS, Search, SearchError, minimise, race
from wq_models.search.optimisers import OPTIMISERS, Optimiser, make_optimiser
from wq_models.search.space import Candidate, Choice, Dimension, Integer, Log, Real, Space

__all__ = [
    "OPTIMISERS",
    "RUNGS",
    "Candidate",
    "Choice",
    "Dimension",
    "Integer",
    "Log",
    "Optimiser",
    "Real",
    "Search",
    "SearchError",
    "Space",
    "make_optimiser",
    "minimise",
    "race",
]
