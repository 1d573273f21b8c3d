import numpy as np
import pytest
import pywt

from wq_models.decomposition import modwt, modwt_boundary

SIGNAL = np.random.default_rng(0).normal(size=256).cumsum()


@pytest.mark.parametrize("wavelet", ["haar", "db2", "db4", "sym4", "coif1"])
@pytest.mark.parametrize("level", [1, 2, 4])
def test_agrees_with_pywavelets(wavelet, level):
    bank = pywt.Wavelet(wavelet)
    reverse = pywt.Wavelet("reversed", filter_bank=[taps[::-1] for taps in bank.filter_bank])
    reverse.orthogonal = True
    rows = pywt.swt(SIGNAL, reverse, level, norm=True, trim_approx=True)[::-1]
    levels = [*range(1, level + 1), level]
    expected = np.array([np.roll(row, (2**j - 1) * bank.dec_len // 2) for row, j in zip(rows, levels, strict=True)])
    np.testing.assert_allclose(modwt(SIGNAL, wavelet, level), expected[:, modwt_boundary(wavelet, level) :], atol=1e-10)


def test_later_samples_change_nothing_earlier():
    shorter = modwt(SIGNAL[:101], "db2", 3)
    np.testing.assert_array_equal(modwt(SIGNAL, "db2", 3)[:, : shorter.shape[1]], shorter)


def test_batches_keep_single_precision():
    batch = SIGNAL.astype(np.float32).reshape(2, 4, 32)
    found = modwt(batch, "db2", 2)
    assert (found.shape, found.dtype) == ((2, 4, 3, 23), np.float32)
    np.testing.assert_array_equal(found[1, 2], modwt(batch[1, 2], "db2", 2))


def test_whole_numbers_are_not_truncated():
    np.testing.assert_allclose(modwt([1, 2, 5], "haar", 1), [[0.5, 1.5], [1.5, 3.5]])


@pytest.mark.parametrize(
    ("wavelet", "level", "message"),
    [("db4", 6, "needs 442 samples"), ("bior2.2", 1, "orthogonal"), ("morl", 1, "orthogonal"), ("haar", 0, "level")],
)
def test_bad_input_is_named(wavelet, level, message):
    with pytest.raises(ValueError, match=message):
        modwt(SIGNAL, wavelet, level)
