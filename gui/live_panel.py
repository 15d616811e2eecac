"""The side panel of a live source: which messages go to a rig, and how they are doing."""

import time
from typing import Any, get_args

import numpy as np
from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QCheckBox, QDoubleSpinBox, QFormLayout, QLineEdit, QWidget

from evtrack.export.messages import MAX_LEAD_US, OSC_ROW_ADDRESS, OSC_ROW_TAG, OSC_ZONE_ADDRESS, OSC_ZONE_TAG
from evtrack.gui.dialogs import reporting
from evtrack.gui.preferences import preferences
from evtrack.gui.widgets import form, heading, hint
from evtrack.session.base import Session
from evtrack.session.live_outlets import Kind, Outlet
from evtrack.session.live_session import LiveSession

USUAL_DESTINATIONS: dict[Kind, str] = {"OSC": "127.0.0.1:2323", "JSON lines": "127.0.0.1:2324"}
DESTINATION_TIPS: dict[Kind, str] = {
    "OSC": "HOST:PORT, over UDP",
    "JSON lines": "HOST:PORT, over UDP; a new .jsonl file; or - for standard output",
}
RATE_EVERY_S = 1


class OutletControls:
    """The switch, the destination and the state of one kind of message."""

    def __init__(self, kind: Kind, layout: QFormLayout) -> None:
        self.kind, self.switch, self.state = kind, QCheckBox(kind), hint()
        self.destination = QLineEdit(str(preferences().value(f"outlets/{kind}", USUAL_DESTINATIONS[kind])))
        self.destination.setToolTip(DESTINATION_TIPS[kind])
        layout.addRow(self.switch, self.destination)
        layout.addRow(self.state)
        self._counted_s, self._counted_rows, self._rows_per_s = 0.0, 0, 0.0

    def show_outlet(self, outlet: Outlet | None) -> None:
        with QSignalBlocker(self.switch):
            self.switch.setChecked(outlet is not None)
        self.destination.setEnabled(outlet is None)
        now_s, sent_rows = time.monotonic(), outlet.sent_rows if outlet else 0
        if now_s - self._counted_s > RATE_EVERY_S or not sent_rows:
            self._rows_per_s = max(0, sent_rows - self._counted_rows) / (now_s - self._counted_s)
            self._counted_s, self._counted_rows = now_s, sent_rows
        self.state.setText(self._describe(outlet) if outlet else "Off.")

    def _describe(self, outlet: Outlet) -> str:
        if not outlet.sent_rows:
            return "On. Messages begin with the first target."
        lines = [f"{outlet.sent_rows:,} sent, {self._rows_per_s:.0f} a second."]
        if delays_us := list(outlet.delays_us):
            middle_ms, worst_ms = np.percentile(delays_us, [50, 99]) / 1000
            lines.append(f"Delay {middle_ms:.1f} ms (99 % within {worst_ms:.1f} ms).")
        if count := outlet.sink.dropped_results:
            lines.append(f"{count:,} could not be sent in time.")
        return "\n".join(lines)


class LivePanel(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._session: LiveSession | None = None
        layout = form(self)
        layout.addRow(heading("Messages to a rig"))
        self.outlets = {kind: OutletControls(kind, layout) for kind in get_args(Kind)}
        self.lead = QDoubleSpinBox(maximum=MAX_LEAD_US / 1000, decimals=1, suffix=" ms")
        self.lead.setSpecialValueText("none")
        self.lead.setKeyboardTracking(False)
        self.lead.setToolTip("Send where the target will be this long after the message, to cancel the rig's delay")
        layout.addRow("Lead time", self.lead)
        layout.addRow(heading("In Bonsai"))
        tags = (f"{OSC_ROW_ADDRESS}  {OSC_ROW_TAG}", f"{OSC_ZONE_ADDRESS}  {OSC_ZONE_TAG}")
        layout.addRow(hint("\n".join(["ReceiveMessage's Address and TypeTag, for rows and for zones:", *tags])))
        layout.addRow(heading("Rows"))
        self.track_path = hint()
        layout.addRow(self.track_path)
        for controls in self.outlets.values():
            controls.switch.toggled.connect(lambda is_on, controls=controls: self._switch(controls, is_on))
        self.lead.valueChanged.connect(self._set_lead)

    def show_session(self, session: Session[Any] | None) -> None:
        live = session if isinstance(session, LiveSession) else None
        if live is not self._session:
            self._session = live
            self._set_lead(self.lead.value())
        for kind, controls in self.outlets.items():
            controls.show_outlet(live.outlets.open.get(kind) if live else None)
        path = live.track_path if live else None
        self.track_path.setText(f"{path.name}, in {path.parent}" if path else "They are written to a CSV as they come.")

    def _switch(self, controls: OutletControls, is_on: bool) -> None:
        with reporting(self):
            if self._session and is_on:
                self._session.outlets.start(controls.kind, controls.destination.text())
                preferences().setValue(f"outlets/{controls.kind}", controls.destination.text())
            elif self._session:
                self._session.outlets.stop(controls.kind)
        self.show_session(self._session)

    def _set_lead(self, lead_ms: float) -> None:
        if self._session:
            self._session.outlets.set_lead(round(1000 * lead_ms) or None)
