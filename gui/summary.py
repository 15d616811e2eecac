"""The Summary tab: a table of the targets' figures, and one of their visits to the zones."""

import math

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QColor
from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem, QVBoxLayout, QWidget

from evtrack.gui.measurements import Measurements
from evtrack.gui.painting import swatch
from evtrack.gui.themes import theme
from evtrack.gui.widgets import heading, hint, row, tool_button, with_role
from evtrack.session.targets import Target

RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
NOTABLE_DOUBT = 0.05


def figure(value: float) -> str:
    """About four digits, without an exponent.

    >>> figure(13071.2), figure(2.5), figure(0.0123456), figure(math.nan)
    ('13,071', '2.500', '0.01235', '–')
    """
    if not math.isfinite(value):
        return "–"
    return f"{value:,.{min(6, max(0, 3 - math.floor(math.log10(abs(value))))) if value else 0}f}"


class Table(QTreeWidget):
    """A line begins with a target."""

    def __init__(self, name: str) -> None:
        super().__init__(rootIsDecorated=False, uniformRowHeights=True, focusPolicy=Qt.FocusPolicy.NoFocus)
        self.setAccessibleName(name)
        self.setSelectionMode(QTreeWidget.SelectionMode.NoSelection)
        self.header().setStretchLastSection(False)

    def fill(self, titles: list[str], lines: list[tuple[Target, list[str]]]) -> None:
        scrolled = self.verticalScrollBar().value()
        self.clear()
        self.setHeaderLabels(titles)
        for target, cells in lines:
            QTreeWidgetItem(self, [target.name, *cells]).setIcon(0, swatch(target.colour))
        for item in (self.headerItem(), *map(self.topLevelItem, range(len(lines)))):
            for column in range(1, len(titles)) if item else ():
                item.setTextAlignment(column, RIGHT)  # type: ignore[union-attr]
        self.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.verticalScrollBar().setValue(scrolled)


class SummaryPanel(QWidget):
    def __init__(self, actions: dict[str, QAction]) -> None:
        super().__init__()
        self.targets, self.visits = Table("Summary"), Table("Zone visits")
        self._no_zones = hint("Draw a zone, on the left, to count entries, exits and the time inside.")
        self._measurements: Measurements | None = None
        column = QVBoxLayout(self)
        column.setContentsMargins(12, 10, 8, 8)
        for title, command, table in (
            ("Targets", "Summary as CSV", self.targets),
            ("Zones", "Zone visits as CSV", self.visits),
        ):
            actions[command].setIconText("Export…")
            column.addLayout(row(heading(title), None, with_role(tool_button(actions[command]), "framed")))
            if table is self.visits:
                column.addWidget(self._no_zones)
            column.addWidget(table, 1)

    def show_measurements(self, measurements: Measurements) -> None:
        if measurements is not self._measurements:
            self._measurements = measurements
            self._fill_targets(measurements)
            self._fill_visits(measurements)

    def _fill_targets(self, measurements: Measurements) -> None:
        unit = measurements.work.calibration.unit_name
        summaries = [(target, measured.summary) for target, measured in measurements.targets]
        self.targets.fill(
            ["\nTarget", "Time\ns", f"Distance\n{unit}", f"Mean\n{unit}/s", f"Top\n{unit}/s", "Doubt\n%"],
            [
                (
                    target,
                    [
                        *map(figure, (one.duration_s, one.distance, one.mean_speed, one.max_speed)),
                        f"{100 * one.doubtful_share:.1f}",
                    ],
                )
                for target, one in summaries
            ],
        )
        for index, (_, one) in enumerate(summaries):
            if one.doubtful_share >= NOTABLE_DOUBT and (item := self.targets.topLevelItem(index)):
                item.setForeground(5, QColor(theme().warning))

    def _fill_visits(self, measurements: Measurements) -> None:
        zones, lines = measurements.work.zones, []
        for target, measured in measurements.targets:
            for zone, visits in zip(zones, measured.visits, strict=True):
                exits, dwell_s = sum(one.ended_by == "exit" for one in visits), sum(one.dwell_s for one in visits)
                lines.append((target, [zone.name, str(len(visits)), str(exits), figure(dwell_s)]))
        self.visits.fill(["Target", "Zone", "Entries", "Exits", "Inside, s"], lines)
        self.visits.setHeaderHidden(not zones)
        self._no_zones.setVisible(not zones)
