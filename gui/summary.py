"""The Summary tab: a table of the targets' figures, and one of their visits to the zones."""

import math
from collections.abc import Sequence
from itertools import product

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QColor
from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem, QVBoxLayout, QWidget

from evtrack.gui.measurements import Measurements
from evtrack.gui.painting import swatch
from evtrack.gui.themes import theme
from evtrack.gui.widgets import Lines, heading, hint, row, tool_button, with_role
from evtrack.session.targets import Target

RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
NOTABLE_DOUBT = 0.05
NO_ZONES = "Draw a zone, on the left, to count entries, exits and the time inside."


def figures(values: Sequence[float]) -> list[str]:
    """A column, with as many decimals as give its largest four digits.

    >>> figures([13071.2, 2.4]), figures([2.5, 0.0123, math.nan])
    (['13,071', '2'], ['2.500', '0.012', '–'])
    """
    largest = max((abs(value) for value in values if math.isfinite(value)), default=0) or 1
    decimals = min(9, max(0, 3 - math.floor(math.log10(largest))))
    return [f"{value:,.{decimals}f}" if math.isfinite(value) else "–" for value in values]


class Table(Lines):
    """A line begins with a target."""

    def __init__(self, name: str) -> None:
        super().__init__(name, has_header=True)
        self.setSelectionMode(QTreeWidget.SelectionMode.NoSelection)

    def fill(self, targets: list[Target], columns: dict[str, list[str]]) -> None:
        """Each column has a title, and a cell for each of the targets."""
        scrolled = self.verticalScrollBar().value()
        self.clear()
        self.setHeaderLabels(["Target", *columns])
        items = [self.headerItem()]
        for target, *cells in zip(targets, *columns.values(), strict=True):
            items.append(QTreeWidgetItem(self, [target.name, *cells]))
            items[-1].setIcon(0, swatch(target.colour))
        for item, column in product(items, range(len(columns))):
            item.setTextAlignment(column + 1, RIGHT)
        self.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.verticalScrollBar().setValue(scrolled)


class SummaryPanel(QWidget):
    def __init__(self, actions: dict[str, QAction]) -> None:
        super().__init__()
        self.targets, self.visits = Table("Summary"), Table("Zone visits")
        self._no_visits = hint()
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
                column.addWidget(self._no_visits)
            column.addWidget(table, 3 if table is self.targets else 2)

    def show_measurements(self, measurements: Measurements) -> None:
        if measurements is not self._measurements:
            self._measurements = measurements
            self._fill_targets(measurements)
            self._fill_visits(measurements)

    def _fill_targets(self, measurements: Measurements) -> None:
        unit, summaries = measurements.work.calibration.unit_name, [one.summary for _, one in measurements.targets]
        columns = {
            "Time\ns": figures([one.duration_s for one in summaries]),
            f"Distance\n{unit}": figures([one.distance for one in summaries]),
            f"Mean\n{unit}/s": figures([one.mean_speed for one in summaries]),
            f"Top\n{unit}/s": figures([one.max_speed for one in summaries]),
            "Doubt\n%": [f"{100 * one.doubtful_share:.1f}" for one in summaries],
        }
        self.targets.fill([target for target, _ in measurements.targets], columns)
        for index, one in enumerate(summaries):
            if one.doubtful_share >= NOTABLE_DOUBT and (item := self.targets.topLevelItem(index)):
                item.setForeground(len(columns), QColor(theme().warning))

    def _fill_visits(self, measurements: Measurements) -> None:
        """A line for each zone that a target has been in."""
        zones = measurements.work.zones
        lines = [
            (target, zone, visits)
            for target, measured in measurements.targets
            for zone, visits in zip(zones, measured.visits, strict=True)
            if visits
        ]
        columns = {
            "Zone": [zone.name for _, zone, _ in lines],
            "Entries": [str(len(visits)) for *_, visits in lines],
            "Exits": [str(sum(one.ended_by == "exit" for one in visits)) for *_, visits in lines],
            "Inside, s": figures([sum(one.dwell_s for one in visits) for *_, visits in lines]),
        }
        self.visits.fill([target for target, *_ in lines], columns)
        self.visits.setVisible(bool(lines))
        self._no_visits.setVisible(not lines)
        self._no_visits.setText("No target has entered a zone." if zones else NO_ZONES)
