"""A recording that lost its events for a while says so, and is not taken for a still scene."""

import numpy as np
import pytest

import evtrack
from evtrack.events import GAP, make_triggers
from support.data import line, ring_box, ring_events, write_aedat4
from support.scenes import ious, states

PATH = line(20 + 60j, 140 + 60j, 80)
EVENTS = ring_events(PATH)
GAP_US = 300_000, 500_000


def recording_with_gap(path, marks_us):
    kept = EVENTS[(EVENTS["t_us"] < GAP_US[0]) | (EVENTS["t_us"] >= GAP_US[1])]
    return write_aedat4(path, kept, triggers=make_triggers(marks_us, GAP))


@pytest.mark.parametrize("at", [0, 79])
def test_rows_in_a_marked_gap_are_lost_and_the_target_is_taken_up_again(tmp_path, at):
    path = recording_with_gap(tmp_path / "a.aedat4", GAP_US)
    rows = list(evtrack.track(path, ring_box(PATH[at]), window="10ms", at=f"{10 * at}ms"))
    assert len(rows) == 80 and np.all(np.diff([row.t_us for row in rows]) == 10_000)
    assert states(rows[31:49]) == {"lost"} and "resting" not in states(rows)
    assert min(ious(rows[:20], PATH[:20]).min(), ious(rows[60:], PATH[60:]).min()) > 0.6


def test_only_two_marks_with_no_event_between_them_make_a_gap(tmp_path):
    with evtrack.open(recording_with_gap(tmp_path / "a.aedat4", [100_000, *GAP_US, 700_000])) as recording:
        in_gap = [t_us for t_us in range(0, 800_000, 50_000) if recording.is_in_gap(t_us, t_us + 50_000)]
    assert in_gap == list(range(*GAP_US, 50_000))
