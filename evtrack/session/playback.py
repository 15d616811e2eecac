"""Playing a recording, at a pace that the operator and the tracker can keep."""

import math
from abc import abstractmethod

from evtrack.ingest.recording import Recording
from evtrack.session.base import Session
from evtrack.session.rows import next_doubtful_us
from evtrack.session.spans import Span
from evtrack.session.state import SessionState
from evtrack.settings import ByDuration

SPEEDS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, math.inf)
MAX_WINDOWS_PER_S = 110
UNTRACKED_FASTEST_SPEED = 100
FOLLOWING_STEPS = 3
GLIDE_S = 0.02


class Playback(Session[Recording]):
    """The part of a recording's session that moves the playhead."""

    def __init__(self, source: Recording, work: SessionState, device: str) -> None:
        super().__init__(source, work, device)
        self.speed = 1.0
        self._glide_us: int | None = None
        self._glided_s = 0.0

    def toggle_playing(self) -> None:
        if not self.playing and self.position_us in (self._last_start_us(), self.work.range_us[1] - 1):
            firsts_us = (int(piece.table["t_start_us"][0]) for piece in self.target.pieces())
            self.seek(next(firsts_us, self.work.range_us[0]))
        self._glide_us = None
        super().toggle_playing()

    def jump_to_doubt(self) -> bool:
        """Goes to the next uncertain or lost span of any target, and selects that. Returns whether there is one.

        Spans that begin together are visited in the targets' order.
        """
        doubts = []
        for index, target in enumerate(self.work.targets):
            after_us = self.position_us - 1 if index > self.active else self.position_us
            if (t_us := next_doubtful_us(target.table(), after_us)) is not None:
                doubts.append((t_us, index))
        if doubts:
            (self.position_us, self.active), self.playing = min(doubts), False
        return bool(doubts)

    @abstractmethod
    def _untracked_us(self) -> list[Span]:
        """What each running job has yet to track forwards."""

    def _choose_speed(self) -> None:
        """Slow enough to follow: a rotor's whole recording may last a twentieth of a second."""
        windowing = self.settings_here.windowing
        if isinstance(windowing, ByDuration):
            fastest = min(1, MAX_WINDOWS_PER_S * windowing.stride_us / 1e6)
            self.speed = max((speed for speed in SPEEDS if speed <= fastest), default=SPEEDS[0])

    def _last_start_us(self) -> int:
        return self.source.t_last_us or 0

    def _view_start_us(self) -> int:
        return self._glide_us if self.playing and self._glide_us is not None else self.window_start_us()

    def _advance(self, elapsed_s: float) -> None:
        """The playhead keeps to the tracker's pace, so that the operator sees every part of the track."""
        windowing, limit_us, is_waiting = self.settings_here.windowing, self._last_start_us(), False
        stride_us = windowing.stride_us if isinstance(windowing, ByDuration) else 1
        if self.position_us < (out_us := self.work.range_us[1]):
            limit_us = min(limit_us, out_us - 1)
        for reached_us, end_us in self._untracked_us():
            if self.position_us < end_us:
                limit_us, is_waiting = min(limit_us, max(reached_us - 1, self.position_us)), True
        pace_us_s = 1e6 * (self.speed if math.isfinite(self.speed) else UNTRACKED_FASTEST_SPEED)
        if is_waiting and self.step_s and stride_us > 1:
            # Slowing as it nears the tracker gives an even pace, where running into it would give stops and starts.
            pace_us_s = min(pace_us_s, (limit_us - self.position_us) / (FOLLOWING_STEPS * self.step_s))
        self.position_us = min(self.position_us + math.ceil(pace_us_s * elapsed_s), limit_us)
        self.playing = is_waiting or self.position_us < limit_us
        # Too few windows a second would look jerky, so the view then glides from one to the next.
        self._glided_s += elapsed_s
        if stride_us == 1 or pace_us_s * GLIDE_S > stride_us:
            self._glide_us = None
        elif self._glide_us is None or self._glided_s >= GLIDE_S:
            self._glide_us, self._glided_s = self.position_us, 0.0
