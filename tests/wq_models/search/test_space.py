import math
from collections import Counter

import pytest

from wq_models.search import Choice, Integer, Log, Real


@pytest.mark.parametrize(
    ("dimension", "expected"),
    [
        (Real(-1, 3), [-1, 1, 3]),
        (Log(0.01, 100), [0.01, 1, 100]),
        (Integer(-2, 2), [-2, 0, 2]),
        (Choice([None, "a", 4]), [None, "a", 4]),
    ],
)
def test_the_unit_axis_spans_the_dimension(dimension, expected):
    assert [dimension.decode(position) for position in (0, 0.5, 1)] == pytest.approx(expected)
    assert [dimension.decode(dimension.encode(value)) for value in expected] == pytest.approx(expected)


def test_the_end_integers_are_as_likely_as_the_rest():
    assert Counter(Integer(1, 4).decode(step / 100) for step in range(100)) == dict.fromkeys([1, 2, 3, 4], 25)


@pytest.mark.parametrize(
    ("kind", "arguments"), [(Real, (0, math.inf)), (Integer, (2, 1)), (Log, (0, 1)), (Choice, ([],))]
)
def test_impossible_dimensions_are_refused(kind, arguments):
    with pytest.raises(ValueError, match="needs"):
        kind(*arguments)
