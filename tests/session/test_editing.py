"""The operator's edits, with the real tracker."""

import h5py
import numpy as np
import PIL.Image
import pytest

from evtrack.errors import SettingsError
from evtrack.measuring.calibration import Calibration
from evtrack.session import history
from evtrack.session.blocks import encode
from evtrack.session.exporting import export_maps, export_video
from evtrack.settings import ByDuration, Filters, ModelChoice
from support.data import RING_PATH, csv_rows, ring_box
from support.scenes import ious
from support.sessions import (
    HIGH_PATH,
    LOW_PATH,
    WINDOW,
    description,
    draw,
    export,
    finish,
    results_of,
    show,
    stop_early,
)


def starts_ms(target):
    return (target.table()["t_start_us"] // 1000).tolist()


def rows_tracked(target):
    return sum(len(run.rows.table) for run in target.runs)


@pytest.fixture
def pair(two_rings):
    """Both rings are tracked, and the lower one is active."""
    two_rings.change_settings(windowing=WINDOW)
    show(two_rings, 0)
    for path in (LOW_PATH, HIGH_PATH):
        two_rings.place_box(ring_box(path[0]), new_target=True, play=False)
    finish(two_rings)
    two_rings.active = 0
    return two_rings


def test_start_and_end_take_effect_at_once_and_limit_later_tracking(session):
    draw(session, 20)
    whole = session.target.table()
    for t_us, edit in ((100_000, session.start_here), (305_000, session.end_here)):
        show(session, t_us)
        edit()
    assert (encode(session.target.table()), session.progress) == (encode(whole[10:31]), None)
    assert [bool(session.target.result_at(t_us)) for t_us in (99_999, 100_000, 309_999, 310_000)] == [0, 1, 1, 0]
    show(session, 400_000)
    with pytest.raises(SettingsError, match="has ended"):
        session.start_here()
    session.change_settings(filters=Filters(hot_pixels=True))
    finish(session)
    assert starts_ms(session.target) == list(range(100, 310, 10)) and rows_tracked(session.target) <= 24
    session.clear_ends()
    finish(session)
    assert ious(results_of(session.target), RING_PATH).min() > 0.6


def test_an_absent_span_has_no_boxes_is_no_doubt_and_is_tracked_from_both_sides(session):
    draw(session, 0)
    draw(session, 45)
    session.mark_absent(200_000, 300_000)
    for _ in range(2):
        rows = results_of(session.target)
        assert [(row.t_start_us, row.box, row.state) for row in rows[20:30]] == [
            (t_us, None, "lost") for t_us in range(200_000, 300_000, 10_000)
        ]
        assert ious(rows[:20] + rows[30:], RING_PATH[:20] + RING_PATH[30:]).min() > 0.6
        session.seek(0)
        assert not session.jump_to_doubt()
        session.change_settings(filters=Filters(hot_pixels=True))
        finish(session)
    assert rows_tracked(session.target) <= 44 and session.target.keyframe_at(300_000).t_start_us == 450_000
    draw(session, 25)
    assert session.target.absent == ((200_000, 250_000),)


def test_a_swap_holds_when_the_targets_are_tracked_again_and_makes_no_box_the_operators(pair):
    before, boxes = description(pair.work), [target.boxes[0].box for target in pair.work.targets]
    show(pair, 250_000)
    pair.swap_from_here(1)
    assert (pair.progress, pair.undo_title) == (None, "swap")
    for _ in range(2):
        for target, first, second in zip(pair.work.targets, (LOW_PATH, HIGH_PATH), (HIGH_PATH, LOW_PATH), strict=True):
            assert ious(results_of(target), first[:25] + second[25:]).min() > 0.6
        assert [keyframe.box for target in pair.work.targets for keyframe in target.boxes] == boxes
        pair.use_settings_for_all()
        finish(pair)
    for _ in range(3):
        pair.undo()
    assert description(pair.work) == before


def test_a_swap_with_an_empty_target_splits_a_track_and_a_join_mends_it(session):
    draw(session, 35)
    whole = session.target.table()
    session.add_target()
    session.active = 0
    show(session, 200_000)
    session.swap_from_here(1)
    assert list(map(starts_ms, session.work.targets)) == [list(range(0, 200, 10)), list(range(200, 500, 10))]
    session.active = 1
    session.join(0)
    (target,) = session.work.targets
    assert (target.name, target.colour, session.active, session.progress) == ("target 2", 1, 0, None)
    assert encode(target.table()) == encode(whole) and len(target.boxes) == 1


@pytest.mark.parametrize(("end_ms", "start_ms", "wanted"), [(190, 300, (20, 30)), (390, 100, (25, 25))])
def test_a_join_leaves_a_gap_absent_and_parts_an_overlap_at_the_playhead(pair, end_ms, start_ms, wanted):
    low, high = (results_of(target) for target in pair.work.targets)
    show(pair, 1000 * end_ms)
    pair.end_here()
    pair.active = 1
    show(pair, 1000 * start_ms)
    pair.start_here()
    show(pair, 250_000)
    pair.join(0)
    last, first = wanted
    boxes = [row.box for row in low[:last]] + [None] * (first - last) + [row.box for row in high[first:]]
    assert ([row.box for row in results_of(pair.target)], pair.progress) == (boxes, None)


@pytest.mark.parametrize("playhead_us", [0, 490_000])
def test_a_join_keeps_the_operators_boxes_of_both_wherever_the_playhead_is(two_rings, playhead_us):
    two_rings.change_settings(windowing=WINDOW)
    for step in (10, 40):
        draw(two_rings, step, ring_box(LOW_PATH[step]))
    two_rings.add_target()
    draw(two_rings, 25, ring_box(HIGH_PATH[25]))
    show(two_rings, playhead_us)
    two_rings.join(0)
    assert [box.t_start_us for box in two_rings.target.boxes] == [100_000, 250_000, 400_000]
    assert ious(results_of(two_rings.target), LOW_PATH[:25] + HIGH_PATH[25:40] + LOW_PATH[40:]).min() > 0.6


def test_only_the_range_is_tracked_and_widening_it_can_be_undone(session):
    session.set_range(100_000, 300_000)
    show(session, 350_000)
    with pytest.raises(SettingsError, match="outside the in and out range"):
        session.place_box(ring_box(RING_PATH[35]))
    draw(session, 20)
    assert starts_ms(session.target) == list(range(100, 300, 10)) and rows_tracked(session.target) <= 23
    narrow = description(session.work)
    session.seek(100_000)
    session.playing = True
    session.tick(9)
    assert (session.position_us, session.playing) == (299_999, False)
    session.set_range(None, None)
    finish(session)
    assert len(session.target.table()) == 50
    session.undo()
    assert (description(session.work), session.progress) == (narrow, None)


@pytest.mark.parametrize("change", [{"model": ModelChoice("sttrack")}, {"windowing": ByDuration(20_000, 20_000)}])
def test_a_setting_tracks_the_whole_target_again_from_the_operators_boxes(session, change):
    draw(session, 10)
    draw(session, 40)
    before, boxes = description(session.work), [(one.t_start_us, one.box) for one in session.target.keyframes]
    show(session, 250_000)
    session.change_settings(**change)
    finish(session)
    assert [(one.t_start_us, one.box) for one in session.target.keyframes] == boxes
    if "model" in change:
        assert all(session.target.result_at(t_us).masks for t_us in (50_000, 150_000, 450_000))
    else:
        assert starts_ms(session.target) == list(range(0, 500, 20))
    session.undo()
    assert description(session.work) == before


def test_every_export_and_the_command_line_honour_the_edits(session, tmp_path, cli):
    draw(session, 30)
    show(session, 100_000)
    session.start_here()
    session.set_range(None, 400_000)
    session.mark_absent(150_000, 200_000)
    session.mark_absent(330_000, 350_000)
    session.add_zone("all", [(0, 0), (160, 0), (160, 120), (0, 120)])
    seen_us = [10_000 * (step + 1) for step in (*range(10, 15), *range(20, 33), *range(35, 40))]
    rows = csv_rows(export(session, tmp_path / "window.csv"))
    assert (len(rows), [int(row["t_us"]) for row in rows if row["x"]]) == (30, seen_us)
    (summary,) = csv_rows(export(session, tmp_path / "summary.csv", "summary"))
    assert (int(summary["rows"]), float(summary["doubtful_share"])) == (30, 0)
    assert len(csv_rows(export(session, tmp_path / "visits.csv", "visits"))) == 3
    assert len(export(session, tmp_path / "mot.txt", "mot").read_text().splitlines()) == len(seen_us)
    benchmark = np.loadtxt(export(session, tmp_path / "result.txt", "benchmark"))
    assert benchmark.any(1).tolist() == [bool(row["x"]) for row in rows]
    export_maps(session.source, session.work, "cpu", tmp_path / "maps.h5", lambda share: None)
    with h5py.File(tmp_path / "maps.h5") as maps:
        assert maps["targets/1/response/t_us"][:].tolist() == [t_us for t_us in seen_us if t_us != 310_000]
    export_video(session.source, session.work, None, tmp_path / "a.gif", lambda share: None)
    with PIL.Image.open(tmp_path / "a.gif") as film:
        assert film.n_frames == 30
    session.save(tmp_path / "a.evtrack")
    assert cli("track", tmp_path / "a.evtrack")[0] == 0 and csv_rows(tmp_path / "a.csv") == rows


def test_a_removed_boxs_rows_stay_until_they_are_replaced(session, step_gate):
    draw(session, 0)
    draw(session, 20)
    show(session, 300_000)
    before = session.target.table()
    stop_early(session, step_gate, session.remove_box, 5)
    assert encode(session.target.table()) == encode(before) and len(session.target.keyframes) == 1


def test_a_click_boxes_an_object_and_adds_its_target_in_one_step(two_rings):
    show(two_rings, 200_000)
    assert two_rings.box_at(20, 55) is None
    for path in (LOW_PATH, HIGH_PATH):
        box = two_rings.box_at(path[20].real + 11, path[20].imag)
        assert box.iou(ring_box(path[20])) > 0.6
        two_rings.place_box(box, new_target=True, play=False)
    assert ([target.colour for target in two_rings.work.tracked], two_rings.playing) == ([0, 1], False)
    two_rings.undo()
    assert [len(target.boxes) for target in two_rings.work.targets] == [1]


def test_what_a_file_could_not_hold_is_refused_and_changes_nothing(session):
    session.add_zone(None, [(0, 0), (9, 0), (0, 9)])
    before = session.revision
    for edit in (
        lambda: session.add_zone("zone 1", [(0, 0), (9, 0), (0, 9)]),
        lambda: session.reshape_zone(0, [(0, 0), (9, 0)]),
        lambda: session.reshape_zone(0, [(0, 0), (9, 0), (0, np.nan)]),
        lambda: session.set_calibration(Calibration(0.0)),
        lambda: session.set_calibration(Calibration(np.inf)),
        lambda: session.set_range(300_000, 200_000),
        lambda: session.mark_absent(0, 9000),
        lambda: session.join(0),
    ):
        with pytest.raises(SettingsError):
            edit()
    assert (session.revision, session.undo_title) == (before, "new zone")


def test_the_revision_follows_edits_and_rows_and_undo_leaves_the_orientation(session, step_gate):
    show(session, 0)
    stop_early(session, step_gate, lambda: session.place_box(ring_box(RING_PATH[0])), 5)
    seen = [(session.revision, session.target.revision)]
    for change in (session.resume_tracking, lambda: session.set_colour(5), lambda: session.set_range(0, 90_000)):
        change()
        finish(session)
        seen.append((session.revision, session.target.revision))
    assert [len(set(revisions)) for revisions in zip(*seen, strict=True)] == [4, 4]
    session.tick(0)
    assert session.revision == seen[-1][0]
    session.set_orientation(5, True)
    session.undo()
    assert (session.work.orientation, session.redo_title) == ((1, True), "range")


def test_undo_forgets_its_oldest_steps_when_their_rows_take_too_much(session, monkeypatch):
    draw(session, 45)
    monkeypatch.setattr(history, "MAX_UNDO_BYTES", 2 * session.target.table().nbytes)
    for _ in range(4):
        session.track_again()
        finish(session)
    assert [step.title for step in session._history.done] == ["track again"] * 2
