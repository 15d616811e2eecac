"""Stride, filters, the view's look, and the camera's settings."""

from functools import partial
from typing import Any

from msgspec.structs import replace
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDoubleSpinBox,
    QLineEdit,
    QPushButton,
    QSlider,
    QWidget,
)

from evtrack.gui.dialogs import reporting
from evtrack.gui.tasks import patiently
from evtrack.gui.widgets import form, heading, hint, row
from evtrack.ingest.live.device import MAX_EXPOSURE_US, MAX_SENSITIVITY, CameraSettings
from evtrack.quantities import format_duration, format_windowing, parse_duration_us, parse_windowing
from evtrack.session.base import Session
from evtrack.session.frame_renderer import LOOKS
from evtrack.session.live_session import LiveSession
from evtrack.settings import ByDuration, Filters, checked


def _slider(lowest: int, value: int, highest: int) -> QSlider:
    slider = QSlider(Qt.Orientation.Horizontal)
    slider.setRange(lowest, highest)
    slider.setPageStep((highest - lowest) // 8)
    slider.setValue(value)
    return slider


class SettingsPanel(QWidget):
    exclusion_wanted = Signal()
    edited = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._session: Session[Any] | None = None
        self._shown: object = None
        self.stride, self.noise, self.refractory = (
            QLineEdit(placeholderText=text) for text in ("the window's length", "off", "off")
        )
        self.hot_pixels, self.look = QCheckBox("Remove"), QComboBox()
        self.exclude, self.clear_exclusions = QPushButton("Draw"), QPushButton("Clear")
        self.opacity, self.sensitivity = _slider(0, 50, 100), _slider(-MAX_SENSITIVITY, 0, MAX_SENSITIVITY)
        self.exposure = QDoubleSpinBox(maximum=MAX_EXPOSURE_US / 1000, suffix=" ms")
        self.exposure.setSpecialValueText("automatic")
        self.exposure.setKeyboardTracking(False)
        self.sensitivity.setTickPosition(QSlider.TickPosition.TicksBelow)
        self.sensitivity.setTracking(False)
        self.look.addItems(list(LOOKS))
        regions = QWidget()
        regions.setLayout(row(self.exclude, self.clear_exclusions, None, spacing_px=6))
        self._form, self._camera_heading = form(self), heading("Camera")
        self._add_section(
            heading("Tracking"),
            ("Stride", self.stride, "From one window's start to the next, such as 5ms"),
            ("Hot pixels", self.hot_pixels, "Pixels that keep firing far more often than their neighbours"),
            ("Noise filter", self.noise, "Keep an event only if a neighbour fired this shortly before, such as 2ms"),
            ("Refractory", self.refractory, "Drop an event this soon after its pixel's last, such as 500us"),
            ("Ignored regions", regions, "Their events are hidden from the tracker and the view, but still recorded"),
        )
        self._form.addRow(hint("A change here tracks the selected target again, and holds for new ones."))
        self._add_section(
            heading("Picture"),
            ("Show", self.look, "How events are drawn. This never changes the track"),
            ("Camera frame", self.opacity, "How strongly the camera's frame shows beneath the events"),
        )
        self._add_section(
            self._camera_heading,
            ("Sensitivity", self.sensitivity, "More gives more events and more noise. Remembered for this camera"),
            ("Exposure", self.exposure, "Of the camera's frames. Remembered for this camera"),
        )
        self.look.activated.connect(self.edited)
        self.stride.editingFinished.connect(self._apply_stride)
        for signal in (self.noise.editingFinished, self.refractory.editingFinished, self.hot_pixels.clicked):
            signal.connect(self._apply_filters)
        self.exclude.clicked.connect(self.exclusion_wanted)
        self.clear_exclusions.clicked.connect(self._clear_exclusions)
        self.sensitivity.valueChanged.connect(self._apply_camera)
        self.exposure.valueChanged.connect(self._apply_camera)

    def show_session(self, session: Session[Any] | None) -> None:
        if session is not self._session or self._shown is None:
            self._adopt(session)
        if session is None:
            return
        session.look, session.camera_opacity = LOOKS[self.look.currentText()], self.opacity.value() / 100
        self.opacity.setEnabled(bool(session.view and session.view.camera is not None))
        if (settings := session.settings_here) == self._shown:
            return
        self._shown, windowing, filters = settings, settings.windowing, settings.filters
        self.stride.setEnabled(isinstance(windowing, ByDuration))
        has_stride = isinstance(windowing, ByDuration) and windowing.stride_us != windowing.length_us
        self.stride.setText(
            format_duration(windowing.stride_us) if isinstance(windowing, ByDuration) and has_stride else ""
        )
        self.hot_pixels.setChecked(filters.hot_pixels)
        self.clear_exclusions.setEnabled(bool(filters.excluded))
        for field, span_us in ((self.noise, filters.noise_us), (self.refractory, filters.refractory_us)):
            field.setText(format_duration(span_us) if span_us else "")

    def _add_section(self, title: QWidget, *fields: tuple[str, QWidget, str]) -> None:
        """Each field has a name and a tool tip."""
        self._form.addRow(title)
        for name, widget, tip in fields:
            widget.setToolTip(tip)
            self._form.addRow(name, widget)

    def _adopt(self, session: Session[Any] | None) -> None:
        self._session, self._shown = None, False
        self.setEnabled(session is not None)
        camera = session.source if isinstance(session, LiveSession) and session.source.info.is_camera else None
        self._form.setRowVisible(self._camera_heading, camera is not None)
        self._form.setRowVisible(self.sensitivity, camera is not None)
        self._form.setRowVisible(self.exposure, camera is not None and camera.info.has_frames)
        if camera:
            self.sensitivity.setValue(camera.camera_settings.sensitivity)
            self.exposure.setValue(camera.camera_settings.exposure_us / 1000)
        self._session = session

    def _apply_stride(self) -> None:
        if self._session and self.stride.isModified():
            self.stride.setModified(False)
            with reporting(self):
                self._change(
                    windowing=parse_windowing(
                        format_windowing(self._session.settings_here.windowing), self.stride.text().strip() or None
                    )
                )
            self._shown = False

    def _apply_filters(self) -> None:
        if not self._session:
            return
        texts, self._shown = [field.text().strip().lower() for field in (self.noise, self.refractory)], False
        present = self._session.settings_here.filters
        with reporting(self):
            noise_us, refractory_us = (
                None if text in ("", "off") else parse_duration_us(text) or None for text in texts
            )
            filters = checked(
                Filters, hot_pixels=self.hot_pixels.isChecked(), noise_us=noise_us, refractory_us=refractory_us
            )
            if (filters := replace(filters, excluded=present.excluded)) != present:
                self._change(filters=filters)

    def _clear_exclusions(self) -> None:
        if self._session:
            with reporting(self):
                self._change(filters=replace(self._session.settings_here.filters, excluded=()))

    def _change(self, **changes: object) -> None:
        assert self._session is not None
        patiently(self, partial(self._session.change_settings, **changes))
        self.edited.emit()

    def _apply_camera(self) -> None:
        if isinstance(self._session, LiveSession):
            with reporting(self):
                self._session.source.configure(
                    CameraSettings(self.sensitivity.value(), round(1000 * self.exposure.value()))
                )
