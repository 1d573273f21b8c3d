import numpy as np
import pytest

from wq_models.parameters import PARAMETERS, Parameter
from wq_models.preprocessing.sensor_checks import Thresholds, flat_line, jumps

HOUR = 3600
LIMITS = Thresholds(spike=8, rate_of_change=15, flat_line=24 * HOUR, memory=720 * HOUR, reach=12 * HOUR)
CALM = 60


def after_calm(level, tail, hours=1):
    """Sixty readings within 2% of a level, then `tail`."""
    values = np.append(level * (1 + 0.02 * np.sin(np.arange(CALM))), tail)
    return np.arange(len(values)) * float(hours * HOUR), values


def marked(found):
    return [int(row) - CALM for row in np.flatnonzero(found.score > 1)]


@pytest.mark.parametrize(
    ("name", "level", "tail", "spikes", "sudden"),
    [
        ("ph", 7.0, [7, 11, 7, 7.1], [1], [1]),
        ("ph", 7.0, [7, 8.2, 7, 7.1], [1], []),
        ("ph", 7.0, [7, 11, 11.1, 11], [], [1]),
        ("ph", 7.0, [7, 11], [], [1]),
        ("ph", 7.0, [7, 7.9, 7], [], []),
        ("do", 8.0, [7, 5.5, 4, 2.5, 1, 0.2, 0.3], [], []),
        ("nh3n", 0.5, [0.5, 5, 0.5], [1], [1]),
        ("nh3n", 0.5, [0.5, 1, 2, 4, 8, 4], [], []),
        ("nh3n", 0.01, [0.01, 0.06, 0.01], [], []),
    ],
)
def test_spikes_and_sudden_changes_are_marked_but_gradual_ones_are_not(name, level, tail, spikes, sudden):
    spike, rate = jumps(*after_calm(level, tail), PARAMETERS[name], LIMITS)
    assert (marked(spike), marked(rate)) == (spikes, sudden)


def test_a_spike_is_decided_by_the_next_reading_and_a_sudden_change_at_once():
    spike, rate = jumps(*after_calm(7, [11, 7]), PARAMETERS["ph"], LIMITS)
    assert (spike.decided[CALM], rate.decided[CALM]) == (CALM + 1, CALM)


def test_readings_far_apart_are_not_compared():
    assert not any(map(marked, jumps(*after_calm(7, [11, 7], hours=168), PARAMETERS["ph"], LIMITS)))
    times, values = after_calm(7, [11, 11.1])
    times[CALM:] += 48 * HOUR
    assert not any(map(marked, jumps(times, values, PARAMETERS["ph"], LIMITS)))


def test_one_tick_of_a_coarse_sensor_is_no_jump():
    values = np.where(np.arange(600) % 30 == 0, 6.0, 5.0)
    assert not any(map(marked, jumps(np.arange(600.0) * HOUR, values, Parameter("level", "m"), LIMITS)))


@pytest.mark.parametrize(("hours", "repeats"), [(0.25, 96), (1, 24), (4, 6), (24, 5)])
def test_a_flat_line_is_a_duration_at_any_cadence(hours, repeats):
    assert marked(flat_line(*after_calm(7, [7.3] * repeats, hours), PARAMETERS["ph"], LIMITS)) == []
    found = flat_line(*after_calm(7, [7.3] * (repeats + 2), hours), PARAMETERS["ph"], LIMITS)
    assert marked(found) == list(range(1, repeats + 2))
    assert list(found.decided[CALM + 1 :] - CALM) == [repeats] * repeats + [repeats + 1]


@pytest.mark.parametrize(
    ("name", "level", "resting", "stuck"),
    [
        ("nh3n", 0.05, 0.025, False),
        ("nh3n", 2, 0.025, True),
        ("nh3n", 0.05, 0, True),
        ("nh3n", 2, -0.02, True),
        ("pm25", 30, 0, True),
        ("flow", 3, 0, False),
        ("nh3n", 0.2, 0.2, True),
        ("nh3n", 0.2, np.nan, False),
        ("rain", 1, 0, False),
        ("rain", 1, 1.2, True),
        ("do", 2, 0.1, False),
        ("do", 8, 0, True),
        ("do", 8, 5, True),
        ("humidity", 90, 100, False),
        ("water_temp", 2, 0.1, False),
    ],
)
def test_a_stuck_sensor_is_told_from_one_at_rest(name, level, resting, stuck):
    assert bool(marked(flat_line(*after_calm(level, [resting] * 72), PARAMETERS[name], LIMITS))) == stuck


@pytest.mark.parametrize(
    ("floor", "before", "stuck"),
    [
        (0.025, [0.025, 2], False),
        (0, [0, 0, 2, 0, 0, 2], False),
        (0, [0, 2, 0, 2, 0, 2], True),
        (0, [0] * 30 + [2], True),
    ],
)
def test_a_floor_is_believed_once_the_series_has_rested_there_before(floor, before, stuck):
    found = flat_line(*after_calm(2, before + [floor] * 96), PARAMETERS["nh3n"], LIMITS)
    assert (found.score[-1] > 1) == stuck


def test_a_coarse_sensor_that_often_repeats_is_not_stuck():
    values = np.append(np.tile([7.1] * 5 + [7.2] * 5, 20), [7.3] * 20)
    assert marked(flat_line(np.arange(len(values)) * 4.0 * HOUR, values, PARAMETERS["ph"], LIMITS)) == []
