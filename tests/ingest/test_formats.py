"""One contract for every format."""

import hashlib
import json
import subprocess

import evt3
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evtrack
from evtrack.events import make_events
from evtrack.ingest import check_kernels, checks
from evtrack.ingest.formats import text_rows
from support.data import random_events, read_all, same_events, shared
from support.formats import HEIGHT, WIDTH, WRITERS, use_small_blocks
from support.streams import EVTRACK

EVENTS = random_events(6000)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    use_small_blocks(monkeypatch, 701, 9001)


@pytest.mark.parametrize("large", [False, True], ids=["small", "as a large file"])
@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_events_and_seeks(tmp_path, monkeypatch, name, large):
    if large:
        monkeypatch.setattr("evtrack.ingest.recording.MIN_KERNEL_FILE_BYTES", 0)
        monkeypatch.setattr("evtrack.ingest.index_cache.MIN_CACHED_BYTES", 0)
        monkeypatch.setattr("evtrack.ingest.formats.ros.reader.MIN_PEEKED_BYTES", 0)
        monkeypatch.setattr("evtrack.ingest.formats.ros.reader.RosRecording._min_cached_build_s", 0)
    folder = tmp_path / "données 事件"
    folder.mkdir()
    WRITERS[name](path := folder / "no suffix", EVENTS)
    before = hashlib.sha256(path.read_bytes()).digest() if path.is_file() else None
    evtrack.open(path).close()
    with evtrack.open(path) as recording:
        assert (recording.width, recording.height, recording.t_first_us, recording.t_last_us) == (
            WIDTH,
            HEIGHT,
            *EVENTS["t_us"][[0, -1]],
        )
        assert same_events(read_all(recording), EVENTS)

        @given(st.integers(0, 210_000), st.integers(0, 80_000))
        def seeking_equals_slicing(start_us, length_us):
            wanted = EVENTS[(EVENTS["t_us"] >= start_us) & (EVENTS["t_us"] < start_us + length_us)]
            assert same_events(read_all(recording, start_us, start_us + length_us), wanted)

        seeking_equals_slicing()
    assert list(folder.iterdir()) == [path]
    assert before is None or hashlib.sha256(path.read_bytes()).digest() == before


@pytest.mark.parametrize("index", range(10))
def test_real_files_give_their_known_figures(cli, index):
    expected = json.loads(shared("formats/expected.json").read_text())[index]
    path = shared(f"formats/{expected['file']}")
    found = json.loads(cli("info", path, "--json")[1])
    with evtrack.open(path) as recording:
        events = read_all(recording)
    found |= {"sum_x": int(events["x"].sum()), "sum_y": int(events["y"].sum())}
    keys = expected.keys() - {"file", "read_with", "source", "licence", "size_in_file"}
    assert {key: found[key] for key in keys} == {key: expected[key] for key in keys}
    assert any("no sensor size" in text for text in found["assumptions"]) or expected.get("size_in_file", True)


def test_ecf_with_the_long_runs_of_a_real_sensor(tmp_path):
    index = np.arange(5000)
    events = make_events(index // 300 * 7, index * 2 % 340, index // 170, index // 200 % 2)
    WRITERS["prophesee ecf"](tmp_path / "a", events)
    with evtrack.open(tmp_path / "a") as recording:
        assert same_events(read_all(recording), events)


def test_evt3_agrees_with_the_evt3_library():
    theirs = evt3.decode_file(str(shared("formats/evt3.raw")))
    with evtrack.open(shared("formats/evt3.raw")) as recording:
        ours = read_all(recording)
    assert all(np.array_equal(ours[a], getattr(theirs, b)) for a, b in (("x", "x"), ("y", "y"), ("on", "polarity")))
    # We hold the clock where the sensor lets it step back.
    assert 0 <= min(late_us := ours["t_us"] - theirs.timestamp.astype(np.int64)) <= max(late_us) <= 11


def test_a_fresh_process_has_the_hdf5_filters(tmp_path):
    WRITERS["dsec"](tmp_path / "a.h5", EVENTS)
    assert json.loads(subprocess.check_output([*EVTRACK, "info", tmp_path / "a.h5", "--json"]))["events"] == len(EVENTS)


@given(st.integers(0, 1000), st.sampled_from(["i8", "u2", ">i4", "i1"]))
def test_check_kernels_equal_their_twins(seed, dtype):
    rng = np.random.default_rng(seed)
    t_us = np.sort(rng.integers(100, size=50)) - (rng.random(50) < 0.02) * 5
    x, y = rng.integers(-5, rng.choice([300, 70_000]), (2, 50)).astype(dtype)
    polarity = rng.integers(-1, 2, 50)
    (events, clean), (plain, plainly_clean) = (
        module.pack([t_us, x, y, polarity], 299, 300) for module in (check_kernels, checks)
    )
    assert (same_events(events, plain), clean) == (True, plainly_clean)
    assert check_kernels.longest_step_us(events["t_us"]) == checks.longest_step_us(events["t_us"])
    events.view(np.uint8)[12] = rng.choice([1, 1, 2])
    for side in (299, 9000, 70_000):
        assert check_kernels.is_clean(events, side, side) == checks.is_clean(events, side, side)


@given(
    st.lists(
        st.lists(st.sampled_from(["1", "-20", "3.5", "1e3", '"7"', "TRUE", "nan", "", " 4", "x", "#"]), max_size=5),
        max_size=4,
    ),
    st.sampled_from([(",", ","), (";", ";"), (None, " "), (None, " \t")]),
)
@settings(max_examples=500)
def test_arrow_parses_rows_as_the_plain_parser_does(rows, separators):
    data = "".join(separators[1].join(cells) + "\r\n" for cells in rows).encode()
    (fast, unread), (plain, plainly_unread) = (
        parse(data, separators[0], [0, 2]) for parse in (text_rows.parse_rows, text_rows.parse_line_by_line)
    )
    assert np.array_equal(np.array(fast, float), plain, equal_nan=True) and unread == plainly_unread
