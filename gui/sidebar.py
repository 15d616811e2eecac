"""The left panel: the targets, Detect, the zones, and the scale and axes."""

from html import escape
from typing import Any, NamedTuple

from msgspec.structs import replace
from PySide6.QtCore import QEvent, QObject, Qt, Signal
from PySide6.QtGui import QAction, QColor
from PySide6.QtWidgets import (
    QCheckBox,
    QHeaderView,
    QSizePolicy,
    QSpinBox,
    QTreeWidgetItem,
    QVBoxLayout,
    QWidget,
)

from evtrack.gui.actions import Actions
from evtrack.gui.editing import Editing
from evtrack.gui.event_view import EventView
from evtrack.gui.painting import swatch
from evtrack.gui.tasks import patiently
from evtrack.gui.themes import theme
from evtrack.gui.widgets import Lines, heading, hint, label, row, tool_button, with_role
from evtrack.measuring.calibration import Calibration
from evtrack.results import Result
from evtrack.session.base import Session
from evtrack.session.live_session import LiveSession
from evtrack.session.targets import Target
from evtrack.settings import MAX_TARGETS, Detect

TARGET_COMMANDS = (
    *("Rename", "Colour", "Track again", "Start here", "End here", "Mark a span absent"),
    *("Swap from here with", "Join with", "Remove target"),
)
SECTION_GAP_PX, MAX_ZONE_LINES, MIN_TARGETS_PX = 10, 3, 72


class Line(NamedTuple):
    name: str
    colour: int | None = None
    """A target's."""
    remark: str = ""
    ink: str = ""
    """The remark's."""


class NameList(Lines):
    """Names, each with a remark."""

    chosen = Signal(int)

    def __init__(self, name: str, commands: list[QAction]) -> None:
        """The first command is also that of a double click."""
        super().__init__(name)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        self.addActions(commands)
        self.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.header().resizeSection(1, self.fontMetrics().horizontalAdvance("uncertain") + 14)
        self.itemPressed.connect(lambda item: self.chosen.emit(self.indexOfTopLevelItem(item)))
        self.itemDoubleClicked.connect(commands[0].trigger)
        self._lines: list[Line] = []

    def show_lines(self, lines: list[Line], selected: int | None) -> None:
        while self.topLevelItemCount() > len(lines):
            self.takeTopLevelItem(len(lines))
        for index, (name, colour, remark, ink) in enumerate(lines):
            if self._lines[index : index + 1] != [lines[index]]:
                item = self.topLevelItem(index) or QTreeWidgetItem(self)
                item.setText(0, name)
                item.setToolTip(0, f"<qt>{escape(name)}</qt>")
                item.setText(1, remark)
                item.setForeground(1, QColor(ink))
                item.setTextAlignment(1, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
                if colour is not None:
                    item.setIcon(0, swatch(colour))
        self._lines = lines
        if selected is None:
            self.clearSelection()
        elif (chosen := self.topLevelItem(selected)) and not chosen.isSelected():
            self.setCurrentItem(chosen)


class DetectControls(QWidget):
    """While the cursor is in them, the picture shows the two sizes."""

    def __init__(self, view: EventView, actions: Actions) -> None:
        super().__init__()
        self._view, self._unlimited_px = view, 0
        self._shown: object = None
        self.smallest, self.largest = (QSpinBox(minimum=1, maximum=9999) for _ in range(2))
        self.limit = QSpinBox(minimum=1, maximum=MAX_TARGETS)
        for field, meaning in (
            (self.smallest, "The longer side of the smallest object, in sensor pixels"),
            (self.largest, "The longer side of the largest object, in sensor pixels"),
            (self.limit, "The most targets at one time"),
        ):
            field.setToolTip(meaning)
            field.setAccessibleName(meaning)
            field.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
            field.setButtonSymbols(QSpinBox.ButtonSymbols.NoButtons)
            field.setMinimumWidth(44)
            field.installEventFilter(self)
            field.valueChanged.connect(self._preview)
            field.editingFinished.connect(lambda: actions.perform(self._apply_live))
            field.lineEdit().returnPressed.connect(view.setFocus)
        self.button = with_role(tool_button(actions.by_name["Detect moving objects"], with_text=True), "framed")
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.addLayout(row(heading("All that moves"), None, self.button))
        size, to, px, up_to, at_once = (label(word, "quiet") for word in ("Size", "to", "px", "Up to", "at once"))
        size.setFixedWidth(up_to.sizeHint().width())
        column.addLayout(row(size, self.smallest, to, self.largest, px, spacing_px=6))
        column.addLayout(row(up_to, self.limit, at_once, None, spacing_px=6))

    def setting(self) -> Detect:
        # Without a largest size, the setting also suits the larger sensors of a batch.
        largest_px = None if self.largest.value() == self._unlimited_px else self.largest.value()
        return Detect(self.smallest.value(), largest_px, self.limit.value())

    def show_session(self, session: Session[Any]) -> None:
        if (state := (session.title, session.source.width, session.work.detect)) != self._shown:
            self._shown, source = state, session.source
            detect, sides_px = session.work.detect or Detect(), (source.width, source.height)
            smallest_px, largest_px = detect.size_range_px(*sides_px)
            self._unlimited_px = max(sides_px)
            self.limit.setValue(detect.max_targets)
            self.smallest.setValue(round(smallest_px))
            self.largest.setValue(round(largest_px))

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.FocusIn, QEvent.Type.FocusOut):
            self._preview()
        return False

    def _apply_live(self, session: Session[Any]) -> None:
        """A live Detect that is on takes new sizes at once."""
        if (
            isinstance(session, LiveSession)
            and session.work.detect
            and (setting := self.setting()) != session.work.detect
        ):
            patiently(self, lambda: session.detect(setting))

    def _preview(self) -> None:
        fields = self.smallest, self.largest
        self._view.show_sizes(*(field.value() for field in fields if any(one.hasFocus() for one in fields)))


class Sidebar(QWidget):
    def __init__(self, view: EventView, editing: Editing, actions: Actions) -> None:
        super().__init__()
        self._view, named = view, actions.by_name
        self._shown: object = None
        self.targets = NameList("Targets", [named[name] for name in TARGET_COMMANDS])
        self.targets.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Ignored)
        self.targets.setMinimumHeight(MIN_TARGETS_PX)
        self.zones = NameList("Zones", [named["Rename"], named["Remove this box or zone"]])
        self.detect = DetectControls(view, actions)
        self.scale, self.y_up = hint(), QCheckBox("y points up")
        self.y_up.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._no_zones = hint("Draw one to count entries, exits and the time inside.")
        self.targets.chosen.connect(lambda index: actions.perform(lambda session: editing.select(index, session)))
        self.zones.chosen.connect(lambda index: actions.perform(lambda _: view.select_zone(index)))
        self.y_up.clicked.connect(
            lambda y_up: actions.perform(lambda s: s.set_calibration(replace(s.work.calibration, y_up=y_up)))
        )
        column = QVBoxLayout(self)
        column.setContentsMargins(12, 6, 8, 10)
        column.setSpacing(3)

        def add_heading(title: str, *commands: str) -> None:
            column.addLayout(row(heading(title), None, *(tool_button(named[name], icon_px=16) for name in commands)))

        add_heading("Targets", "New target", "Rename", "Remove target")
        column.addWidget(self.targets, 1)
        column.addSpacing(4)
        column.addWidget(self.detect)
        column.addSpacing(SECTION_GAP_PX)
        add_heading("Zones", "Draw a rectangular zone", "Draw a round zone", "Draw a polygonal zone")
        column.addWidget(self._no_zones)
        column.addWidget(self.zones)
        column.addSpacing(SECTION_GAP_PX)
        add_heading("Scale and axes", "Draw a known length", "Place the origin and axes", "Clear the scale and axes")
        column.addWidget(self.scale)
        column.addWidget(self.y_up)

    def show_session(self, session: Session[Any] | None) -> None:
        state = session and (session.revision, session.view, session.active, self._view.selected_zone, theme())
        if session is None or state == self._shown:
            return
        self._shown = state
        work, results = session.work, session.results_shown()
        lines = [
            Line(one.name, one.colour, *_remark(one, result)) for one, result in zip(work.targets, results, strict=True)
        ]
        self.targets.show_lines(lines, session.active)
        self.zones.show_lines([Line(zone.name) for zone in work.zones], self._view.selected_zone)
        self.zones.setFixedHeight(max(0, self.zones.sizeHintForRow(0)) * min(len(work.zones), MAX_ZONE_LINES))
        self._no_zones.setVisible(not work.zones)
        self.detect.show_session(session)
        self.scale.setText(_describe(work.calibration))
        self.y_up.setChecked(work.calibration.y_up)


def _remark(target: Target, result: Result | None) -> tuple[str, str]:
    """The state on show, and its ink."""
    if not result:
        return "" if target.segments else "no box", theme().muted
    if result.state == "lost" and not result.is_doubtful:
        return "absent", theme().muted
    return result.state, {"uncertain": theme().warning, "lost": theme().danger}.get(result.state, theme().muted)


def _describe(calibration: Calibration) -> str:
    scale = f"1 px = {calibration.units_per_px:.4g} {calibration.unit_name}" if calibration.mm_per_px else "In pixels"
    x, y = calibration.origin_px
    origin = f"Origin at {x:.0f}, {y:.0f} px" if x or y else "Origin at the top left"
    return f"{scale}\n{origin}" + (f"; x at {calibration.x_axis_deg:g}°" if calibration.x_axis_deg else "")
