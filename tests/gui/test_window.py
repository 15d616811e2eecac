import threading
from pathlib import Path

import numpy as np
from PySide6.QtCore import QMimeData, QPoint, QPointF, Qt, QTimer, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

import evtrack
from evtrack.boxes import Box
from evtrack.events import CameraFrame
from evtrack.gui.dragging import bounds_of
from evtrack.gui.painting import DARK_PAPER
from evtrack.gui.read_dialog import ReadDialog
from evtrack.gui.themes import DARK, theme
from evtrack.recordings import DEMO
from evtrack.results import target_colour
from evtrack.session import autosave
from evtrack.settings import ByDuration
from evtrack.tracking.engine import Engine
from support.data import PATIENCE_S, RING_PATH, csv_rows, random_events, read_all, ring_box, ring_recording, row_box
from support.formats import text
from support.operator import LEFT
from support.streams import serving

BOX = ring_box(RING_PATH[0])


def keyframes(operator):
    return [(segment.keyframe.t_start_us, segment.keyframe.box) for segment in operator.session.target.segments]


def test_draw_correct_undo_save_and_export_give_the_rows_of_the_api(opened, tmp_path, monkeypatch):
    operator, step, threads = opened, Engine.advance, set()
    monkeypatch.setattr(
        Engine, "advance", lambda *arguments: threads.add(threading.current_thread()) or step(*arguments)
    )
    operator.drag(BOX[:2], (BOX.x + BOX.w, BOX.y + BOX.h))
    operator.settle()
    ((_, drawn),) = keyframes(operator)
    assert np.allclose(drawn, BOX, atol=0.3)
    assert threads and threading.main_thread() not in threads
    first_track = operator.session.target.table()

    operator.click_timeline(205_000)
    shown = operator.window.view.scene.result
    assert (shown.t_us, shown.box) == (210_000, Box(*first_track["box"][20]))
    assert operator.colour_at(shown.box.x, shown.box.y + shown.box.h / 4) == target_colour(0)
    operator.draw(Box(120, 5, 20, 20))
    operator.settle()
    assert [t_us for t_us, _ in keyframes(operator)] == [0, 200_000]
    assert not np.array_equal(operator.session.target.table(), first_track)
    operator.press("Ctrl+Z")
    assert np.array_equal(operator.session.target.table(), first_track)
    operator.press("Ctrl+Shift+Z")
    assert len(keyframes(operator)) == 2
    operator.press("Ctrl+Z")

    operator.will_answer(tmp_path / "day")
    operator.press("Ctrl+S")
    assert operator.window.close()
    operator.start()
    operator.open(tmp_path / "day.evtrack")
    operator.will_answer(tmp_path / "out")
    operator.press("Ctrl+E")
    operator.settle()
    wanted = [row.box for row in evtrack.track(tmp_path / "ring.aedat4", drawn, window="10ms")]
    assert np.allclose([row_box(row) for row in csv_rows(tmp_path / "out.csv")], wanted, atol=5e-4)
    assert not operator.errors()


def test_play_pause_step_and_seek(opened):
    def shown_us():
        opened.settle()
        return opened.session.view.t_start_us

    for keys, wanted_us in (
        ("Right", 10_000),
        ("Shift+Right", 110_000),
        ("Left", 100_000),
        ("End", 490_000),
        ("Home", 0),
        ("Space", 490_000),
    ):
        opened.press(keys)
        assert shown_us() == wanted_us
    for _ in range(9):
        opened.press("[")
    opened.press("Space")
    opened.wait(lambda: 0 < opened.session.position_us < 10_000)
    opened.press("Space")
    assert (opened.session.speed, shown_us()) == (0.001, 0)


def test_handles_resize_the_inside_moves_and_escape_cancels(tracked):
    tracked.press("Home")
    tracked.settle()
    ((_, box),) = keyframes(tracked)
    for start, end, wanted in (
        ((42, 52), (50, 56), (18, 28, 32, 28)),
        ((30, 40), (35, 37), (23, 25, 32, 28)),
        ((23, 39), (20, 80), (20, 25, 35, 28)),
    ):
        tracked.drag(start, end)
        tracked.settle()
        tracked.press("Home")
        tracked.settle()
        ((_, box),) = keyframes(tracked)
        assert np.allclose(box, wanted, atol=0.8)
    tracked.drag((100, 10), (130, 40), release=False)
    tracked.press("Esc")
    QTest.mouseRelease(tracked.window.view, LEFT, pos=tracked.point(130, 40))
    tracked.click(100, 100)
    assert "Nothing moves there" in tracked.notices()[0]
    assert keyframes(tracked) == [(0, box)]


def test_zoom_and_pan_allow_a_box_of_three_pixels(opened):
    about = opened.point(30, 40)
    opened.scroll(opened.window.view, about, 8)
    assert (opened.point(30, 40) - about).manhattanLength() <= 6
    opened.drag((30, 40), (33, 40), Qt.MouseButton.RightButton)
    assert opened.point(30, 40).x() - about.x() > 60
    opened.drag((29, 39), (32, 42))
    assert np.allclose(keyframes(opened)[0][1], (29, 39, 3, 3), atol=0.11)


def test_the_panel_shows_libraries_and_after_a_switch_bsi_masks(tracked):
    def tiles():
        tracked.window.tabs.model.maps.grab()
        return [title.removesuffix(" (in use)") for title in tracked.window.tabs.model.maps.tiles]

    tracked.click_timeline(205_000)
    assert tiles() == ["Response", "First", "Short-term", "Long-term"]
    assert sum("in use" in title for title in tracked.window.tabs.model.maps.tiles) == 2
    tracked.choose(tracked.window.toolbar.model, "STTrack")
    tracked.settle()
    tracked.click_timeline(305_000)
    assert tiles() == ["Response", "First", "Updated", "Mask: slow events", "Mask: events"]
    for keys in "136":
        tracked.press(keys)
    masks, choice = tracked.window.view.scene.result.masks, tracked.window.tabs.model.layer_choice
    side, suppressed_counts = masks.values.shape[-1], []
    # The box and its label are drawn over the middle rows.
    cells = [(row, column) for row, column in np.ndindex(side, side) if not side / 4 <= row < 3 * side / 4]
    centres = {cell: masks.cell_box(*cell).centre for cell in cells}
    centres = {cell: (x, y) for cell, (x, y) in centres.items() if 1 < x < 159 and 1 < y < 119}

    def colours():
        image = tracked.window.view.grab().toImage()
        return {cell: image.pixelColor(tracked.point(*centre)).getRgb() for cell, centre in centres.items()}

    tracked.press("5")
    unmasked = colours()
    tracked.press("5")
    for layer in reversed(range(len(masks.values))):
        choice.activated.emit(layer)
        shaded = {cell for cell, colour in colours().items() if colour != unmasked[cell]}
        assert shaded == {cell for cell in centres if masks.values[layer, 1][cell]}
        suppressed_counts.append(len(shaded))
    assert 0 < max(suppressed_counts) < len(centres)


def test_a_wrong_weights_file_leaves_the_track_alone(tracked):
    tracked.click_timeline(205_000)
    tracked.will_answer(DEMO)
    tracked.choose(tracked.window.toolbar.model, "Weights file…")
    assert "not a weights file" in tracked.dismiss_error()
    tracked.settle()
    assert (len(keyframes(tracked)), tracked.window.toolbar.model.currentText()) == (1, "MambaEVT")


def test_the_camera_frame_shows_beneath_with_the_chosen_opacity(operator, tmp_path):
    operator.open(ring_recording(tmp_path, frames=[CameraFrame(0, np.full((120, 160), 55, np.uint8))]))
    for percent, level in ((100, 55), (0, 255)):
        operator.window.tabs.settings.opacity.setValue(percent)
        operator.wait(lambda level=level: operator.colour_at(140.5, 100.5) == (level,) * 3)


def test_a_press_inside_another_targets_box_selects_it_and_changes_no_track(tracked):
    tracked.click_timeline(205_000)
    tracked.settle()
    before, (x, y) = tracked.session.work.targets[0], ring_box(RING_PATH[20]).centre
    tracked.press("T")
    tracked.settle()
    tracked.drag((x, y), (x + 20, y + 20))
    assert tracked.session.active == 0 and tracked.session.work.targets[0] is before
    assert not tracked.session.work.targets[1].segments


def test_filters_and_ignored_regions_track_again_from_the_operators_box(tracked):
    before = keyframes(tracked)
    tracked.click_timeline(205_000)
    tracked.press("X")
    tracked.drag((0, 0), (50, 20))
    tracked.type_into(tracked.window.tabs.settings.noise, "5ms")
    tracked.settle()
    filters = tracked.session.view.request.filters
    assert (filters.noise_us, len(filters.excluded), keyframes(tracked)) == (5000, 1, before)


def test_the_window_draws_on_while_a_click_waits_for_a_kernel(opened, monkeypatch):
    compiled, box_at, ticks = threading.Event(), opened.session.box_at, []
    monkeypatch.setattr(opened.session, "box_at", lambda *point: compiled.wait(PATIENCE_S) and box_at(*point))
    monkeypatch.setattr(opened.session, "tick", lambda _: ticks.append(compiled.is_set()))
    # Only a running event loop can end the wait.
    QTimer.singleShot(300, opened.window, compiled.set)
    opened.click(*BOX.centre)
    assert compiled.is_set() and all(ticks) and keyframes(opened)[0][1].iou(BOX) > 0.6


def test_a_zone_is_moved_resized_and_removed(opened):
    opened.press("Z")
    opened.drag((20, 20), (60, 40))
    opened.settle()
    opened.click_line(opened.window.sidebar.zones, 0)
    for start, end, wanted in (((30, 30), (40, 50), (30, 40, 40, 20)), ((70, 60), (90, 80), (30, 40, 60, 40))):
        opened.drag(start, end)
        opened.settle()
        assert np.allclose(bounds_of(opened.session.work.zones[0].corners_px), wanted, atol=0.6)
    opened.press("Del")
    assert not opened.session.work.zones and not opened.session.target.segments


def test_replacing_a_file_is_asked_about_also_when_its_suffix_was_not_typed(tracked, tmp_path):
    (tmp_path / "a.csv").write_text("earlier")
    tracked.will_answer(tmp_path / "a", "Yes")
    tracked.press("Ctrl+E")
    tracked.settle()
    assert len(csv_rows(tmp_path / "a.csv")) == 50


def test_a_dropped_file_opens_and_a_bad_one_gets_a_dialog(operator, tmp_path):
    def drop(path):
        data = QMimeData()
        data.setUrls([QUrl.fromLocalFile(str(path))])
        rest = Qt.DropAction.CopyAction, data, LEFT, Qt.KeyboardModifier.NoModifier
        QApplication.sendEvent(operator.window, QDragEnterEvent(QPoint(9, 9), *rest))
        QApplication.sendEvent(operator.window, QDropEvent(QPointF(9, 9), *rest))

    drop(ring_recording(tmp_path))
    operator.settle()
    (tmp_path / "empty").touch()
    drop(tmp_path / "empty")
    assert "is empty" in operator.dismiss_error()
    operator.choose(operator.window.toolbar.windowing, "soon")
    assert "not a duration" in operator.dismiss_error()
    operator.drag((-30, 10), (-10, 50))
    assert "at least one pixel" in operator.dismiss_error()
    assert operator.session.title == "ring.aedat4"


def test_assumptions_are_listed_and_an_unclear_file_is_asked_about(operator, tmp_path):
    text("", "{t} {y} {x} {p}\n")(tmp_path / "a.txt", events := random_events())
    operator.window.documents.open(str(tmp_path / "a.txt"))
    operator.take_remedy("Reading options…")
    QTest.keyClicks(operator.window.findChild(ReadDialog).fields["columns"], "t,y,x,p\r")
    operator.settle()
    assert np.array_equal(read_all(operator.session.source)["x"], events["x"])
    QTest.mouseClick(operator.window.status.assumptions, LEFT)
    (dialog,) = [dialog for dialog in operator.window.findChildren(ReadDialog) if dialog.isVisible()]
    assert "346×260 is assumed" in dialog.findings.toPlainText()
    dialog.reject()


def test_unsaved_work_is_asked_about_and_offered_back_after_a_signal(tracked):
    tracked.will_answer("Cancel")
    assert not tracked.window.close()
    before = keyframes(tracked)
    tracked.window.shut_down(keep_autosave=True)
    tracked.window.hide()
    tracked.start()
    tracked.will_answer("Recover")
    assert tracked.window.documents.offer_recovery()
    tracked.settle()
    assert keyframes(tracked) == before
    tracked.will_answer("Discard")
    assert tracked.window.close()
    assert not list(autosave.autosave_folder().iterdir())


def test_layout_theme_and_recent_files_are_remembered_and_it_fits_a_laptop(opened, tmp_path):
    assert opened.window.minimumSizeHint().width() <= 1366 and opened.window.minimumSizeHint().height() <= 700
    opened.pick("View", "Theme", "Dark")
    opened.show_tab(opened.window.tabs.tabBar(), "Plots")
    assert opened.window.close()
    opened.start()
    window = opened.window
    assert theme() is DARK and window.commands.by_name["Dark"].isChecked()
    assert window.start_page.isVisible() and window.tabs.currentWidget() is window.tabs.plots
    window.menus.recent.aboutToShow.emit()
    assert [action.text() for action in window.menus.recent.actions()] == [str(tmp_path / "ring.aedat4")]
    opened.click_line(window.start_page.recent, 0)
    opened.settle()
    assert opened.session.title == "ring.aedat4" and opened.colour_at(140.5, 100.5) == DARK_PAPER


def test_live_freeze_step_back_draw_catch_up_and_record(operator, tmp_path):
    # So small that the ring stays in the search region, however many windows a busy machine skips.
    circle = [80 + 60j + 9 * np.exp(2j * np.pi * step / 400) for step in range(400)]
    Path("recordings").mkdir()
    with serving(ring_recording(tmp_path, circle), loop=True) as address:
        operator.will_answer(address.removeprefix("tcp://"))
        operator.pick("File", "Camera", "Network stream")
        operator.wait(
            lambda: operator.session and operator.session.models.device_name and operator.session.position_us > 500_000
        )
        session = operator.session
        operator.choose(operator.window.toolbar.windowing, "10ms")
        operator.press("Ctrl+R")
        operator.press("Space")
        for _ in range(3):
            operator.press("Shift+Left")
        operator.settle()
        frozen_us = session.view.t_start_us
        operator.wait(lambda: session.source.t_last_us > frozen_us + 1_000_000)
        operator.draw(drawn := ring_box(circle[frozen_us // 10_000 % 400]))

        def has_caught_up_on_the_far_side():
            last = session.target.table()[-1]
            truth = ring_box(circle[last["t_start_us"] // 10_000 % 400])
            is_present = session.source.t_last_us - last["t_us"] < 100_000
            return is_present and truth.iou(drawn) < 0.3 and Box(*last["box"]).iou(truth) > 0.5

        operator.wait(lambda: session.delays_us and has_caught_up_on_the_far_side())
        assert session.settings_here.windowing == ByDuration(10_000, 10_000)
        operator.window.refresh_controls()
        status, record = operator.window.status.text, operator.window.toolbar.record
        assert all(word in status.text() for word in ("160×120", "steps/s", "delay", "skipped", "Recording to"))
        assert record.grab().toImage().pixelColor(4, record.height() // 2).name() == "#d92d20"
        assert int(csv_rows(session.track_path)[0]["t_us"]) == frozen_us + 10_000
        operator.click_button("Record")
        operator.wait(lambda: not session.is_recording and "Recording to" not in status.text())
    operator.wait(lambda: "Reconnecting" in "".join(operator.notices() + operator.errors()))
    operator.take_remedy("Open the session")
    operator.wait(lambda: operator.session not in (session, None))
    recording = operator.session.source
    assert recording.path.parent == Path("recordings").absolute() and len(operator.session.target.table()) > 1
    assert len(read_all(recording)) == session.source.recorder.written_events > 20_000
