import numpy as np
import pytest

from evtrack.measuring.kinematics import kinematics
from evtrack.measuring.spectrum import spectrum
from support.tables import jitter, table_of


def spectrum_of(path, stride_us=1000):
    return spectrum(kinematics(table_of(path, stride_us), 0))


def sine(frequency_hz, rows):
    return np.sin(2 * np.pi * frequency_hz * np.arange(rows) / 1000)


@pytest.mark.parametrize(("frequency_hz", "rows"), [(140, 200), (3.3, 2000), (471, 300), (50.1, 70_000)])
def test_the_peak(frequency_hz, rows):
    found = spectrum_of(100 + 1.5j * sine(frequency_hz, rows) + jitter(rows, 0.1))
    assert found.peak_hz == pytest.approx(frequency_hz, rel=0.002)
    assert (found.peak_amplitude, found.amplitude_y.max()) == pytest.approx((1.5, 1.5), rel=0.03)
    assert found.amplitude_x.max() < 0.1 and found.frequency_hz[-1] == pytest.approx(500)


@pytest.mark.parametrize("seed", range(4))
def test_wandering_does_not_hide_a_vibration(seed):
    found = spectrum_of(jitter(3000, 0.5, seed).cumsum() + sine(140, 3000))
    assert found.amplitude.max() > 2 and found.peak_hz == pytest.approx(140, abs=0.1)


def test_a_single_turn():
    assert spectrum_of(100 * np.exp(2j * np.pi * 19.7e-4 * np.arange(500)), 100).peak_hz == pytest.approx(
        19.7, rel=0.01
    )


def test_a_jump_across_a_lost_stretch_is_left_out():
    found = spectrum_of([*sine(60, 300), np.nan, *(400 + sine(60, 250))])
    assert found.amplitude.max() == pytest.approx(1, rel=0.03)


@pytest.mark.parametrize("path", [[], sine(100, 15), np.full(100, 7.1), [1, 2, np.nan] * 50])
def test_short_or_still_tracks_have_none(path):
    assert spectrum_of(path) is None
