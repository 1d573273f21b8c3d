import numpy as np

from wq_models.compliance.episodes import complying
from wq_models.timegrid import DAY, MONTH

NAN = np.nan


def test_a_series_is_complying_after_three_days_without_a_breach():
    assert complying(np.array([[0, 1, 0, 0, 0, 1, 0.0]]), DAY)[0].tolist() == [0, 1, 0, 0, 0, 1, 0]
    assert complying(np.array([[1, 0, 0, 0, 0.0]]), DAY)[0].tolist() == [False] * 4 + [True]


def test_days_without_readings_neither_end_a_breach_nor_start_one():
    outcomes = np.array([[1, NAN, NAN, NAN, NAN, 1], [0, NAN, NAN, NAN, NAN, 1], [NAN] * 5 + [1]])
    assert complying(outcomes, DAY)[:, -1].tolist() == [False, True, False]


def test_one_long_step_without_a_breach_is_enough():
    assert complying(np.array([[1, 0, 1.0]]), MONTH)[0].tolist() == [False, False, True]
