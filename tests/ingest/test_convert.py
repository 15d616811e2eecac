import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evtrack
from evtrack.errors import EvtrackWarning
from evtrack.events import CameraFrame, make_triggers
from evtrack.ingest.convert import convert
from support.data import FIXTURES, random_events, read_all, same_events, shared, write_aedat4


def contents(path):
    with evtrack.open(path) as recording:
        frames = [(frame.t_us, frame.pixels.dtype, frame.pixels.tolist()) for frame in recording.frames()]
        return recording.width, recording.height, read_all(recording).tolist(), frames, recording.triggers().tolist()


@settings(max_examples=15)
@given(
    st.integers(0, 2000),
    st.sampled_from([0, 10**12, 1_700_000_000_000_000]),
    st.sampled_from([(), (3,)]),
    st.sampled_from([np.uint8, np.uint16]),
)
def test_conversions_round_trip(tmp_path, count, start_us, channels, dtype):
    rng = np.random.default_rng(count)
    frames = [
        CameraFrame(start_us + t_us, rng.integers(0, 255, (9, 14, *channels)).astype(dtype))
        for t_us in (-5, 999, 10**6)
    ]
    triggers = make_triggers(start_us + np.arange(count % 3), 1)
    paths = [write_aedat4(tmp_path / "a.aedat4", random_events(count, 12, 7, start_us), 14, 9, frames, triggers)]
    for name in ("b.h5", "c.aedat4"):
        with evtrack.open(paths[-1]) as recording:
            assert convert(recording, tmp_path / name, None, None) == count
        paths.append(tmp_path / name)
    assert contents(paths[0]) == contents(paths[1]) == contents(paths[2])


@pytest.mark.parametrize("count", [0, 3, 5000])
@pytest.mark.parametrize("name", ["b.csv", "b.npy"])
def test_a_bare_table_has_the_events_and_names_what_it_lacks(tmp_path, name, count):
    events, out = random_events(count, start_us=1_700_000_000_000_001), tmp_path / name
    write_aedat4(tmp_path / "a", events, 400, 300, triggers=make_triggers([5], 1))
    with (
        evtrack.open(tmp_path / "a") as recording,
        pytest.warns(EvtrackWarning, match=r"the sensor size \(400x300\), the triggers\. Keep"),
    ):
        assert convert(recording, out, None, None) == count
    assert contents(out)[2] == events.tolist()
    if count:
        table = np.load(out) if name == "b.npy" else np.genfromtxt(out, np.int64, delimiter=",", names=True)
        assert (table.dtype.names, table.tolist()) == (("t_us", "x", "y", "p"), events.tolist())


def test_a_span_of_a_real_recording(tmp_path, cli):
    source = shared("formats/davis346.aedat4")
    assert cli("convert", source, "--out", tmp_path / "part.h5", "--start", "30ms", "--end", "90ms")[0] == 0
    with evtrack.open(source) as whole, evtrack.open(tmp_path / "part.h5") as part:
        start_us, end_us = whole.t_first_us + 30_000, whole.t_first_us + 90_000
        assert same_events(read_all(part), read_all(whole, start_us, end_us))
        assert part.frame_times_us == [t_us for t_us in whole.frame_times_us if start_us <= t_us < end_us] != []


def test_the_source_is_never_the_output(tmp_path, refusal):
    path = write_aedat4(tmp_path / "a.aedat4", random_events())
    assert "one of the inputs" in refusal("convert", path, "--out", path, "--overwrite")
    assert "names no format" in refusal("convert", path, "--out", tmp_path / "a.mat")


@pytest.mark.parametrize("name", ["recording-format-1.h5", "recording.aedat4"])
def test_recordings_that_we_wrote_still_open(name):
    events, frames = [(5, 1, 2, True), (9, 3, 0, False)], [(7, np.uint16, [[1000] * 4] * 3)]
    assert contents(FIXTURES / name) == (4, 3, events, frames, [(6, 1)])
