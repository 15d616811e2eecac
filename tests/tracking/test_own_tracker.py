import math

import pytest

import evtrack
from evtrack.errors import SettingsError
from evtrack.models.opencv import opencv_trackers
from support.data import RING_PATH, ring_box, ring_events, shared
from support.scenes import ious, slowing, states, track

BOX = ring_box(RING_PATH[0])


class Centroid:
    """As in docs/python.md."""

    def init(self, frame, box):
        return box

    def locate(self, frames, states, regions):
        return [self.find(frame.events, region) for frame, region in zip(frames, regions, strict=True)]

    def find(self, events, region):
        x, y = region.centre
        near = events[(abs(events["x"] - x) < region.w) & (abs(events["y"] - y) < region.h)]
        if len(near) < 20:
            return []
        return [evtrack.Candidate(evtrack.Box.around(near["x"].mean(), near["y"].mean(), region.w, region.h), 0.8)]

    def update(self, state, frame, candidate):
        return state


def test_a_users_tracker_gets_states_and_both_directions():
    path = slowing(30 + 40j, 130 + 80j, 40) + [130 + 80j] * 20
    rows = track(ring_events(path), ring_box(path[10]), at="100ms", model=Centroid())
    assert (states(rows[:38]), states(rows[45:])) == ({"tracking"}, {"resting"})
    assert ious(rows, path).min() > 0.7


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (None, "not iterable"),
        ([], "longer than"),
        ([[((1, 2, math.nan, 4), 0.5)]], "no place or no size"),
        ([[((1, 2, 3, 4), 7)]], "not from 0 to 1"),
    ],
)
def test_a_wrong_answer_is_named(answer, cause):
    tracker = Centroid()
    tracker.locate = lambda *_: answer
    with pytest.raises(SettingsError, match=cause):
        track(ring_events(RING_PATH), BOX, model=tracker)


def test_what_is_no_tracker_and_options_for_another_are_refused():
    for options, cause in (
        ({"model": Centroid}, "is not a model"),
        ({"model": Centroid(), "short_term": 2}, "your own"),
    ):
        with pytest.raises(SettingsError, match=cause):
            track(ring_events(RING_PATH), BOX, **options)


def test_a_baseline_follows_the_same_protocol():
    rows = track(ring_events(RING_PATH), BOX, model=opencv_trackers(shared("nanotrack"))["NanoTrack"], raw=True)
    assert ious(rows, RING_PATH).mean() > 0.6


def test_a_doubted_target_that_stops_is_not_said_to_rest():
    path, outcomes = slowing(30 + 40j, 130 + 80j, 40) + [130 + 80j] * 10, set()
    for score in (0.02, 0.05, 0.06, 0.07, 0.08, 0.1, 0.2):
        tracker = Centroid()
        tracker.find = lambda *given, score=score: [one._replace(score=score) for one in Centroid().find(*given)]
        rows = track(ring_events(path), ring_box(path[0]), model=tracker)
        outcomes.add(([row.state for row in rows if row.score][-1], rows[-1].state))
    assert outcomes == {("tracking", "resting"), ("uncertain", "uncertain")}
