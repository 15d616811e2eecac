"""The lists of models, windows and speeds. Each shows the session's state and changes it."""

import math
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QComboBox

from evtrack.gui.dialogs import choose_path, reporting
from evtrack.gui.tasks import Task, patiently
from evtrack.quantities import format_windowing, parse_windowing
from evtrack.session.base import Session
from evtrack.session.playback import SPEEDS
from evtrack.session.replay_session import ReplaySession
from evtrack.settings import MODEL_TITLES, ModelChoice

WINDOWS = ("auto", "100us", "500us", "1ms", "2ms", "5ms", "10ms", "20ms", "40ms", "100ms", "500ms", "5000ev", "frames")


class Chooser(QComboBox):
    chosen = Signal()

    def __init__(self, tip: str) -> None:
        super().__init__()
        self.setToolTip(tip)
        self.setAccessibleName(tip)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(9)
        self.setMaxVisibleItems(20)
        self._session: Session[Any] | None = None
        self._shown: object = None
        self.activated.connect(self._apply)

    def show_session(self, session: Session[Any] | None) -> None:
        self._session = session
        self.setEnabled(session is not None and self._applies(session))
        if session and self.isEnabled() and (state := self._state(session)) != self._shown:
            self._shown = state
            self._display(state)

    def _apply(self) -> None:
        if self._session:
            with reporting(self):
                self._change(self._session)
        self._shown = None
        self.chosen.emit()

    def _applies(self, session: Session[Any]) -> bool:
        return True

    def _state(self, session: Any) -> Any:
        raise NotImplementedError

    def _display(self, state: Any) -> None:
        raise NotImplementedError

    def _change(self, session: Any) -> None:
        raise NotImplementedError


class ModelChooser(Chooser):
    def __init__(self) -> None:
        super().__init__("The model. Changing it tracks the selected target again")
        self._choices = [ModelChoice(), ModelChoice("sttrack")]
        self.addItems([*MODEL_TITLES.values(), "Weights file…"])

    def _state(self, session: Session[Any]) -> ModelChoice:
        return session.settings_here.model

    def _display(self, state: ModelChoice) -> None:
        if state not in self._choices:
            self.insertItem(
                len(self._choices),
                Path(state.weights).name if state.weights else MODEL_TITLES[state.name or "mambaevt"],
            )
            self._choices.append(state)
        self.setCurrentIndex(self._choices.index(state))

    def _change(self, session: Session[Any]) -> None:
        if self.currentIndex() < len(self._choices):
            choice = self._choices[self.currentIndex()]
        elif path := choose_path(self, "Open weights", "Weights (*.safetensors *.tar *.pth *.pt);;All files (*)"):
            choice = ModelChoice(weights=str(path))
        else:
            return
        if choice == session.settings_here.model:
            return

        def switch(_: object) -> None:
            with reporting(self):
                patiently(self, lambda: session.change_settings(model=choice))

        # Loaded first, so that a wrong file leaves the track as it is.
        Task(self.window(), f"Loading {choice.path.name}", lambda progress: session.models.get(choice), switch)


class WindowChooser(Chooser):
    def __init__(self) -> None:
        super().__init__("The window: a duration, a number of events, camera frames, or chosen from the box")
        self.addItems(WINDOWS)
        self.setEditable(True)
        self.setMinimumContentsLength(11)
        self.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        self.setCompleter(None)  # type: ignore[arg-type]
        editor = self.lineEdit()
        assert editor is not None
        editor.returnPressed.connect(self._apply)

    def _applies(self, session: Session[Any]) -> bool:
        return not session.source.image_period_us

    def _state(self, session: Session[Any]) -> str:
        text = format_windowing(session.settings_here.windowing)
        return f"auto ({text})" if session.work.settings.windowing is None else text

    def _display(self, state: str) -> None:
        self.setCurrentIndex(self.findText(state.partition(" ")[0]))
        self.setEditText(state)

    def _change(self, session: Session[Any]) -> None:
        if self.currentText() != self._state(session):
            windowing = parse_windowing(self.currentText().partition("(")[0])
            patiently(self, lambda: session.change_settings(windowing=windowing))


class SpeedChooser(Chooser):
    def __init__(self) -> None:
        super().__init__("Playback speed ( [ and ] )")
        self.addItems(["fastest" if math.isinf(speed) else f"{speed:g}×" for speed in SPEEDS])
        self.setCurrentIndex(SPEEDS.index(1))
        self.setMinimumContentsLength(5)

    def shift(self, steps: int) -> None:
        self.setCurrentIndex(min(max(self.currentIndex() + steps, 0), self.count() - 1))
        self._apply()

    def _applies(self, session: Session[Any]) -> bool:
        return isinstance(session, ReplaySession)

    def _state(self, session: ReplaySession) -> float:
        return session.speed

    def _display(self, state: float) -> None:
        self.setCurrentIndex(SPEEDS.index(state))

    def _change(self, session: ReplaySession) -> None:
        session.speed = SPEEDS[self.currentIndex()]
