"""What the window shows: labels, lanes, maps, messages, the turned view, and help."""

from itertools import combinations

import numpy as np
import pytest
from PySide6.QtCore import QPoint, QRectF, QSizeF

from evtrack.errors import SettingsError
from evtrack.gui import notices
from evtrack.gui.charts import envelope
from evtrack.gui.help import HelpDialog, version
from evtrack.gui.labels import LabelPlacer
from evtrack.gui.lanes import NO_ROW, plain_lane, stack
from evtrack.gui.main_window import IDLE_TICK_MS
from evtrack.gui.timeline import MIN_SPAN_US
from evtrack.gui.transport import parse_time_us
from evtrack.results import target_colour
from support.data import RING_PATH, line, random_events, ring_box, ring_recording, write_aedat4
from support.scenes import slowing


@pytest.mark.parametrize("corner", [(0, 0), (300, 200), (660, 460)])
def test_ten_labels_in_a_crowd_cover_no_other_and_stay_in_view(corner):
    rng, area, placer = np.random.default_rng(0), QRectF(0, 0, 700, 500), LabelPlacer()
    for _ in range(20):
        boxes = [QRectF(*(corner + rng.uniform(0, 20, 2)), 20, 20) for _ in range(10)]
        places = placer.place({index: (box, QSizeF(70, 18)) for index, box in enumerate(boxes)}, area).values()
        assert all(map(area.contains, places))
        assert not any(one.intersects(other) for one, other in combinations(places, 2))


def test_too_many_lanes_share_levels_without_overlapping():
    def lane(first, last):
        made = plain_lane(NO_ROW, 100)
        made.states[first:last] = 0
        return made

    lanes = [lane(0, 40), lane(20, 70), lane(0, 0), lane(50, 99), lane(30, 35), lane(80, 90)]
    assert (stack(lanes, 6), stack(lanes, 5)) == (list(range(6)), [0, 1, 0, 0, 2, 1])


def test_a_long_curve_keeps_its_spike_and_its_gap():
    y = np.zeros(100_000)
    y[12_345], y[50_000:60_000], y[70_000] = 7, np.nan, np.nan
    x, drawn = envelope(np.arange(len(y), dtype=float), y, 100)
    assert (len(x), np.nanmax(drawn), np.isnan(drawn).mean()) == (200, 7, 0.1)


def test_times_as_people_type_them():
    typed = {"1.4": 1_400_000, " 250 ms": 250_000, "1,5 s": 1_500_000, "2:03.5": 123_500_000, "1:00:00": 3_600_000_000}
    assert {text: parse_time_us(text) for text in typed} == typed
    for text in ("", "soon", "1..2", "-1"):
        with pytest.raises(SettingsError, match="not a time"):
            parse_time_us(text)


def test_notices_fade_errors_stay_and_neither_resizes_the_picture(opened, monkeypatch):
    monkeypatch.setattr(notices, "SHOWN_MS", 0)
    monkeypatch.setattr(notices, "FADE_MS", 20)
    place = opened.window.view.geometry()
    opened.go_to("soon")
    opened.window.notices.post("Done")
    assert opened.notices() == ["Done"] and opened.window.view.geometry() == place
    opened.wait(lambda: not opened.notices())
    assert "not a time" in opened.errors()[0] and opened.window.view.geometry() == place
    opened.press("Esc")
    assert not opened.errors()


def test_a_turned_or_flipped_view_still_takes_boxes_in_sensor_pixels(opened):
    def sides():
        """Of the view's middle, where the sensor's top left corner lies; and whether its top edge lies level."""
        corner, middle = opened.point(0, 0), opened.point(80, 60)
        return corner.x() > middle.x(), corner.y() > middle.y(), opened.point(160, 0).y() == corner.y()

    assert sides() == (False, False, True)
    for keys, wanted in (("R", (True, False, False)), ("H", (False, False, False)), ("V", (False, True, False))):
        opened.press(f"Shift+{keys}")
        opened.settle()
        assert sides() == wanted
    opened.draw(box := ring_box(RING_PATH[0]))
    assert np.allclose(opened.session.target.boxes[0].box, box, atol=0.5)


def test_lanes_tell_target_and_state_and_the_panel_keeps_its_picture_at_rest(operator, tmp_path):
    path = [*line(30 + 40j, 60 + 50j, 10), *slowing(62 + 51j, 90 + 60j, 20), *[90 + 60j] * 20]
    operator.open(ring_recording(tmp_path, path))
    operator.choose(operator.window.toolbar.windowing, "10ms")
    operator.settle()
    operator.draw(ring_box(path[0]))
    operator.settle()
    operator.click_timeline(105_000)
    operator.window.view.grab()
    assert operator.window.view.legend_titles == ["response"]
    operator.press("T")
    operator.draw(ring_box(125 + 25j))
    operator.settle()
    operator.click_line(operator.window.sidebar.targets, 0)
    operator.click_timeline(105_000)
    operator.click_timeline(485_000)
    panel = operator.window.tabs.model
    panel.maps.grab()
    assert operator.window.view.scene.result.state == "resting" and "Response" in panel.maps.tiles
    assert panel.caption.text() == "target 1, last at 0.1000 s"
    moving, resting = (operator.lane_colours(0, t_us).count(target_colour(0)) for t_us in (155_000, 455_000))
    assert moving > 2 * resting > 0
    assert target_colour(1) in {
        colour for t_us in range(102_000, 112_000, 400) for colour in operator.lane_colours(1, t_us)
    }


def test_a_zoomed_timeline_follows_the_playhead_however_far_it_goes(operator, tmp_path):
    events = random_events(length_us=20_000_000_000)
    operator.open(write_aedat4(tmp_path / "hours.aedat4", events))
    timeline = operator.window.timeline
    operator.scroll(timeline, QPoint(timeline.width() - 20, 30), 60)
    operator.wait(lambda: timeline._playhead_px < 0)
    timeline.grab()
    assert np.diff(timeline.span_us) == MIN_SPAN_US
    operator.go_to("1:00:00")
    assert timeline.span_us[0] <= operator.session.origin_us + 3_600_000_000 <= timeline.span_us[1]


def test_an_idle_window_slows_its_timer_and_draws_nothing(tracked):
    window = tracked.window
    tracked.wait(lambda: window._timer.interval() == IDLE_TICK_MS)
    redraws, ticks = window.view.redraws, []
    window._timer.timeout.connect(lambda: ticks.append(window.view.redraws))
    tracked.wait(lambda: len(ticks) > 2)
    assert ticks[-1] == redraws


def test_help_has_the_version_and_every_key_of_which_none_is_used_twice(operator):
    operator.press("F1")
    dialog = operator.window.findChild(HelpDialog)
    actions = [action for action in operator.window.commands.by_name.values() if action.shortcuts()]
    assert version() in dialog.title.text() and all(one.objectName() in dialog.page.toPlainText() for one in actions)
    keys = [key.toString() for action in actions for key in action.shortcuts()]
    assert len(keys) == len(set(keys)) > 40
    dialog.close()
