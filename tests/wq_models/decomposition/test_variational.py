import numpy as np
import pytest
from scipy.fft import dct
from vmdpy import VMD

from wq_models.decomposition import envelope_entropy, vmd, vmd_windows
from wq_models.decomposition.sweeps import sweep


def tones(length, frequencies=(0.02, 0.11, 0.31)):
    return np.cos(2 * np.pi * np.outer(frequencies, np.arange(length) + 0.5))


def walks(count, length):
    rng = np.random.default_rng(0)
    return (0.3 * rng.normal(size=(count, length)).cumsum(axis=1) + rng.normal(size=(count, length))).astype("f4")


@pytest.mark.parametrize(("length", "modes", "alpha"), [(100, 3, 500), (256, 5, 2100), (1000, 5, 2100)])
def test_agrees_with_vmdpy_in_modes_and_sweeps(length, modes, alpha):
    signal = walks(1, length)[0].astype(float)
    signal /= signal.std()
    expected, _, centres = VMD(signal, alpha, 0, modes, 0, 1, 1e-7)
    difference = vmd(signal, modes, alpha) - expected[centres[-1].argsort()]
    assert np.abs(difference).max() < 0.01
    # vmdpy copies a neighbour into the Nyquist bin, which is zero for a mirrored signal. Adjacent samples cancel that.
    assert np.abs(difference[:, 1:] + difference[:, :-1]).max() < 1e-4
    assert sweep(dct(signal[None]), modes, float(alpha), 1e-7, 499)[1] == len(centres)


@pytest.mark.parametrize("length", [300, 301])
def test_separates_tones_in_order(length):
    parts = tones(length)
    np.testing.assert_allclose(vmd(parts.sum(axis=0), 3)[:, 50:-50], parts[:, 50:-50], atol=0.05)


def test_the_newest_sample_of_an_odd_length_counts():
    signal = tones(101).sum(axis=0)
    bumped = np.r_[signal[:-1], signal[-1] + 1]
    assert (vmd(bumped, 3) - vmd(signal, 3))[:, -1].sum() > 0.2


@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_units_do_not_matter(unit):
    signal = walks(1, 128)[0].astype(float)
    np.testing.assert_allclose(vmd(signal * unit) / unit, vmd(signal), atol=1e-5)


@pytest.mark.parametrize("length", [100, 300])
def test_a_small_swing_on_a_high_level_survives(length):
    signal = tones(length).sum(axis=0)
    high, low = vmd(signal + 1e7, 4), vmd(signal + 1e3, 4)
    high[0] -= 1e7 - 1e3
    np.testing.assert_allclose(high, low, atol=1e-3)


@pytest.mark.parametrize("length", [1, 2, 3, 63, 1001])
@pytest.mark.parametrize("level", [0, 7.3])
def test_a_constant_is_its_first_mode(length, level):
    expected = np.zeros((5, length))
    expected[0] = level
    np.testing.assert_allclose(vmd(np.full(length, level)), expected, atol=1e-9)
    np.testing.assert_allclose(vmd_windows(np.full((1, length), level), 5, 2100)[0], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, np.nan, 2],), r"NaN .*\[1\]"),
        (([1, np.inf],), "infinite"),
        (([],), "shape"),
        (([[1, 2]],), "1-D"),
        (([1, 2], 0), "modes"),
        (([1, 2], 2, -1), "alpha"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        vmd(*arguments)


@pytest.mark.parametrize("length", [64, 97, 256])
def test_windows_match_single_signals_in_their_own_units(length):
    windows = 1000 + 5 * walks(20, length)
    found = vmd_windows(windows, 4, 1500)
    assert found.dtype == np.float32
    for window, parts in zip(windows.astype(float), found, strict=True):
        expected = vmd(window - window.mean(), 4, 1500)
        expected[0] += window.mean()
        np.testing.assert_allclose(parts, expected, atol=1e-3 * window.std())


@pytest.mark.parametrize("length", [64, 97])
def test_a_window_does_not_depend_on_its_batch(length):
    windows = np.lib.stride_tricks.sliding_window_view(walks(1, 700)[0], length)
    together = vmd_windows(windows, 5, 2100)
    for row in (0, 1, 337, 512, len(windows) - 1):
        np.testing.assert_array_equal(vmd_windows(windows[row : row + 1], 5, 2100)[0], together[row])
    assert vmd_windows(windows[:0], 5, 2100).shape == (0, 5, length)


def test_envelope_entropy_is_that_of_the_most_peaked_mode():
    carrier = tones(128, [0.25])[0]
    envelope = 1 + 0.9 * tones(128, [1 / 64])[0]
    share = envelope / envelope.sum()
    found = envelope_entropy([[carrier, carrier], [carrier, envelope * carrier], [0 * carrier, carrier]])
    np.testing.assert_allclose(found, [np.log(128), -(share * np.log(share)).sum(), np.log(128)])
