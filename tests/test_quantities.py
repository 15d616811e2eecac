from datetime import timedelta

import pytest

from evtrack.errors import SettingsError
from evtrack.quantities import format_windowing, parse_box, parse_duration_us, parse_windowing
from evtrack.settings import ByCount, ByDuration, ByFrame


@pytest.mark.parametrize(
    "text", ["1500us", "1.5ms", " 1.5 MS ", "0.0015s", "1500µs", "1.5e3us", timedelta(microseconds=1500)]
)
def test_durations(text):
    assert parse_duration_us(text) == 1500


@pytest.mark.parametrize("text", ["20", 20, "-1s", "1,500ms", "nan s", "fast", ""])
def test_a_duration_needs_a_plain_number_and_a_unit(text):
    with pytest.raises(SettingsError, match="such as 20ms"):
        parse_duration_us(text)


@pytest.mark.parametrize("text", ["1,2,3,4", "1, 2, 3, 4", "(1;2;3;4)", "1 2 3 4", "1\t2\t3\t4\r\n", [1, 2, 3, 4]])
def test_boxes(text):
    assert parse_box(text) == (1, 2, 3, 4)


@pytest.mark.parametrize("text", ["1,2,3", "1,2,0,4", "1,2,-3,4", "1,2,nan,4", "1,5,2,5,3,4", None])
def test_bad_boxes(text):
    with pytest.raises(SettingsError):
        parse_box(text)


def test_windows():
    assert parse_windowing("20ms", "5ms") == ByDuration(20_000, 5000)
    assert parse_windowing("20ms", scale=4) == ByDuration(80_000, 20_000)
    for windowing in (ByDuration(100, 100), ByCount(5000), ByFrame(), None):
        assert parse_windowing(format_windowing(windowing)) == windowing
    for arguments in (["99us"], ["61s"], ["0ev"], ["20ms", "0ms"], ["frames", "5ms"], ["20ms", None, float("nan")]):
        with pytest.raises(SettingsError):
            parse_windowing(*arguments)
