"""Seeded sequences of edits, with a scripted tracker whose steps the test takes itself."""

import random
from contextlib import suppress

import numpy as np
import pytest

from evtrack.boxes import Box
from evtrack.errors import SettingsError
from evtrack.measuring.calibration import Calibration
from evtrack.results import Result
from evtrack.session.blocks import encode
from evtrack.session.document import read_document, write_session
from evtrack.session.jobs import Group, open_jobs
from evtrack.session.rows import within
from evtrack.session.runs import Segment
from evtrack.settings import ByDuration, Filters
from support.sessions import description

END_US, EDITS = 500_000, 40
WINDOWS = [ByDuration(10_000, 10_000), ByDuration(25_000, 25_000), ByDuration(20_000, 10_000)]


def scripted_track(group, context, backwards):
    """Every box drifts in a way of its own, which depends on the settings, and is lost now and then."""
    length_us, stride_us = group.settings.windowing.length_us, group.settings.windowing.stride_us
    drift_px = 0.1 * (1 + group.settings.filters.hot_pixels)
    starts_us = (
        range(group.t_start_us - stride_us, -1, -stride_us) if backwards else range(group.t_start_us, END_US, stride_us)
    )
    for step, t_us in enumerate(starts_us, start=backwards):
        yield [
            Result(t_us, t_us + length_us, None, 0.0, "lost", target=str(index))
            if step and (t_us // 30_000 + int(box.y)) % 7 == 0
            else Result(t_us, t_us + length_us, box.shifted(drift_px * step), 0.9, "tracking", target=str(index))
            for index, box in enumerate(group.boxes)
            if backwards or t_us < group.ends_us[index] + 3 * stride_us
        ]


class Operator:
    def __init__(self, session, seed):
        self.session, self.random, self.drawn = session, random.Random(seed), set()
        session._worker.close()

    def time_us(self):
        return self.random.randrange(END_US - 30_000)

    def track(self, steps=10_000):
        for _ in range(steps):
            if self.session.progress is None:
                break
            self.session._worker._take_turn()
        assert not self.session.errors

    def place_box(self):
        self.drawn.add(box := Box(self.random.randrange(100), self.random.randrange(90), 20, 20))
        self.session.place_box(box, new_target=len(self.session.work.tracked) < 3 and self.random.random() < 0.4)

    def edit(self):
        """Returns the edit's name. It may have been refused."""
        session, choose = self.session, self.random.choice
        session.active, other = (self.random.randrange(len(session.work.targets)) for _ in range(2))
        session.seek(self.time_us())
        span_us = (start_us := self.time_us()), start_us + self.random.randrange(150_000)
        edits = {
            "box": self.place_box,
            "window": lambda: session.change_settings(windowing=choose(WINDOWS)),
            "filter": lambda: session.change_settings(filters=Filters(hot_pixels=choose([False, True]))),
            "all": session.use_settings_for_all,
            "again": session.track_again,
            "remove box": session.remove_box,
            "start": session.start_here,
            "end": session.end_here,
            "clear ends": session.clear_ends,
            "absent": lambda: session.mark_absent(*span_us),
            "present": lambda: session.mark_present(*span_us),
            "swap": lambda: session.swap_from_here(other),
            "join": lambda: session.join(other),
            "range": lambda: session.set_range(
                *choose([(None, None), (None, None), (span_us[0] // 2, span_us[1] + 99_000)])
            ),
            "zone": lambda: session.add_zone(None, [(0, 0), (9, 0), (0, self.random.random())]),
            "scale": lambda: session.set_calibration(Calibration(0.1 + self.random.random(), y_up=True)),
        }
        name = choose([*edits, "box", "box", "box", "swap", "swap"])
        with suppress(SettingsError):
            edits[name]()
        return name


@pytest.fixture(params=range(8))
def operator(request, session, monkeypatch):
    monkeypatch.setattr(Group, "track", scripted_track)
    return Operator(session, request.param)


def check_rows(operator):
    for target in operator.session.work.targets:
        table = target.table()
        assert (np.diff(table["t_start_us"]) > 0).all() and (np.diff(table["t_us"]) > 0).all()
        assert len(within(table, target.life_us)) == len(table)
        assert all(np.isnan(within(table, span)["box"]).all() for span in target.absent)
        assert {keyframe.box for keyframe in target.boxes} <= operator.drawn
        for row in table[:: max(1, len(table) // 4)]:
            shown = target.result_at(int(row["t_start_us"]))
            assert (shown.t_us, shown.box is None) == (row["t_us"], np.isnan(row["box"][0]))


def uncovered_us(target, by):
    """The starts of the target's boxes that have no row of `by` within the longest window."""
    table, others_us = target.table(), by.table()["t_start_us"]
    starts_us = table["t_start_us"][~np.isnan(table["box"][:, 0])]
    return [t_us for t_us in starts_us.tolist() if not (abs(others_us - t_us) <= 25_000).any()]


def test_undo_and_redo_restore_exactly(operator):
    session, states = operator.session, [description(operator.session.work)]
    for _ in range(EDITS):
        steps = len(session._history.done)
        operator.edit()
        operator.track()
        check_rows(operator)
        pieces = [piece for target in session.work.targets for piece in target.pieces()]
        assert session.is_complete and not any(one.is_earlier and isinstance(one.run, Segment) for one in pieces)
        if len(session._history.done) > steps:
            states.append(description(session.work))
        assert description(session.work) == states[-1]
    for wanted in reversed(states[:-1]):
        session.undo()
        assert (description(session.work), session.progress) == (wanted, None)
    for wanted in states[1:]:
        session.redo()
        assert (description(session.work), session.progress) == (wanted, None)


def test_edits_in_mid_run_lose_no_rows_and_are_saved_as_they_stand(operator, tmp_path):
    session = operator.session
    for number in range(EDITS):
        before = session.work
        name = operator.edit()
        operator.track(operator.random.choice([0, 3, 30, 200]))
        check_rows(operator)
        if name in ("box", "window", "filter", "all", "again", "remove box"):
            for old, new in zip(before.targets, session.work.targets, strict=False):
                assert not new.segments or not uncovered_us(old, new), name
        if operator.random.random() < 0.2:
            operator.random.choice([session.undo, session.redo, session.cancel_tracking])()
        if number % 4 == 0:
            write_session(tmp_path / "a.evtrack", session.source, session.work)
            saved = read_document(tmp_path / "a.evtrack").work
            assert description(saved) == description(session.work)
            assert [one.is_complete for one in saved.targets] == [one.is_complete for one in session.work.targets]
    session.resume_tracking()
    operator.track()
    assert session.is_complete and not open_jobs(session.work.targets)


def test_a_swap_exchanges_exactly_the_boxes_from_there_on(operator):
    def boxes(target, span):
        table = within(target.table(), span)
        return encode(table[~np.isnan(table["box"][:, 0])])

    session = operator.session
    # On one clock, and tracked all along.
    session.use_settings_for_all = session.change_settings = session.set_range = lambda *_, **__: None
    for _ in range(EDITS // 2):
        operator.edit()
        while len(session.work.tracked) < 2:
            operator.place_box()
        operator.track()
        indices, t_us = (
            list(map(session.work.targets.index, session.work.tracked[:2])),
            operator.time_us() // 10_000 * 10_000,
        )
        (own, other), past, future = session.work.tracked[:2], (0, t_us), (t_us, END_US)
        wanted = [(boxes(own, past), boxes(other, future)), (boxes(other, past), boxes(own, future))]
        session.active = indices[0]
        session.seek(t_us)
        session.swap_from_here(indices[1])
        swapped = [session.work.targets[index] for index in indices]
        assert [(boxes(one, past), boxes(one, future)) for one in swapped] == wanted
