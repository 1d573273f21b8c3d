import numpy as np
import pytest

from wq_models.decomposition import emd_windows

WINDOWS = np.random.default_rng(0).normal(size=(6, 96)).cumsum(axis=1).astype(np.float32)
BOTH = pytest.mark.parametrize("ensemble", [0, 4])


@pytest.mark.parametrize("unit", [1e-5, 1, 1e5])
def test_separates_a_trend_and_two_tones_in_any_units(unit):
    time = np.arange(400)
    parts = np.array([5 + time / 100, np.sin(time / 9), np.sin(time / 1.5)])
    found = emd_windows(unit * parts.sum(axis=0)[None], 3)[0] / unit
    np.testing.assert_allclose(found[:, 100:-100], parts[:, 100:-100], atol=0.1)


@BOTH
@pytest.mark.parametrize("modes", [1, 2, 5, 12])
def test_gives_exactly_the_rows_asked_for_and_they_sum_to_the_window(modes, ensemble):
    found = emd_windows(WINDOWS, modes, ensemble)
    assert (found.shape, found.dtype) == ((6, modes, 96), np.float32)
    np.testing.assert_allclose(found.sum(axis=1), WINDOWS, atol=1e-5)


def test_spare_rows_are_zero_and_come_after_the_trend():
    found = emd_windows(WINDOWS, 12)
    assert not found[:, 1:4].any()
    np.testing.assert_allclose(found[:, -1], emd_windows(WINDOWS, 2)[:, -1], atol=1e-6)


@BOTH
def test_a_window_does_not_depend_on_its_batch(ensemble):
    np.testing.assert_array_equal(emd_windows(WINDOWS[4:5], 4, ensemble)[0], emd_windows(WINDOWS, 4, ensemble)[4])


def test_the_seed_sets_the_ensemble_noise():
    assert np.abs(emd_windows(WINDOWS, 4, 4, seed=1) - emd_windows(WINDOWS, 4, 4, seed=2)).max() > 0.01


@BOTH
@pytest.mark.parametrize("length", [1, 2, 50])
def test_a_constant_is_its_trend(length, ensemble):
    found = emd_windows(np.full((1, length), 7.5), 3, ensemble)[0]
    np.testing.assert_array_equal(found, np.outer([7.5, 0, 0], np.ones(length)))


def test_a_gap_is_refused():
    with pytest.raises(ValueError, match=r"NaN .*\[1, 0\]"):
        emd_windows([[1, 2], [np.nan, 3]], 2)
