"""Detect as a background job, and how what it finds becomes a session's targets."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from msgspec.structs import replace as changed

from evtrack.boxes import Box
from evtrack.events import LATEST_US
from evtrack.ingest.recording import Recording
from evtrack.pipeline.request import resolve
from evtrack.pipeline.track_manager import TrackManager
from evtrack.session.jobs import Context, Job
from evtrack.session.loaded_models import weights_sha256
from evtrack.session.runs import Keyframe, Segment
from evtrack.session.spans import Span
from evtrack.session.state import SessionState, free_name
from evtrack.session.targets import Target
from evtrack.settings import ByDuration, Detect, Settings


class Detection(Job):
    """It keeps its pass, so it goes on where it was after a pause, an undo or another edit."""

    def __init__(self, detect: Detect, settings: Settings, span_us: Span, kept: Sequence[Target]) -> None:
        """The objects of the `kept` targets are left alone."""
        self._detect, self._settings, self._span_us, self._kept = detect, settings, span_us, kept
        self.found: list[Segment] = []
        """One for each object, in the order in which they appeared."""
        self.reached_us = span_us[0]
        """Every row that begins before this time has been found."""
        self._read_us, self._is_done = span_us[0], False
        self._steps: Iterator[None] | None = None

    @property
    def key(self) -> Hashable:
        return self

    @property
    def is_done(self) -> bool:
        return self._is_done

    @property
    def rank(self) -> tuple[int, int]:
        """After the operator's own boxes, which they wait for."""
        return 3, 0

    @property
    def ahead_us(self) -> Span:
        return min(max(self.reached_us, self._read_us), self._span_us[1]), self._span_us[1]

    def covered_us(self, recording: Recording) -> tuple[int, int]:
        return self.ahead_us[0] - self._span_us[0], max(1, self._span_us[1] - self._span_us[0])

    def steps(self, context: Context) -> Iterator[None]:
        self._steps = self._steps or self._run(context)
        return self._steps

    def _run(self, context: Context) -> Iterator[None]:
        from evtrack.pipeline.replay import replay

        (start_us, end_us), segments = self._span_us, dict[str, Segment]()
        try:
            settings = resolve(context.recording, [], start_us, self._settings, self._detect)
            tracker, sha256 = context.models.get(settings.model), weights_sha256(settings.model)
            manager = TrackManager(self._detect, occupied=self._occupied)
            for batch in replay(context.recording, {}, start_us, None, settings, tracker, manager):
                for row in (row for row in batch if row.t_start_us < end_us):
                    if row.box and row.target not in segments:
                        keyframe = Keyframe(row.t_start_us, row.box, settings, sha256, "detector")
                        segments[row.target] = Segment(keyframe, is_stored=True)
                    segments[row.target].add(row, context.maps, self)
                    self.reached_us = row.t_start_us
                self.found = list(segments.values())
                if batch and batch[-1].t_start_us >= end_us:
                    break
                # Rows tell no time while nothing moves.
                self._read_us += settings.windowing.stride_us if isinstance(settings.windowing, ByDuration) else 0
                yield
            self.reached_us = LATEST_US
        finally:
            self._is_done = True

    def _occupied(self, t_us: int) -> Iterator[Box]:
        return (row.box for target in self._kept if (row := target.result_at(t_us)) and row.box)


class Adoption(NamedTuple):
    """How much of a detection one state of a session has taken in."""

    detection: Detection
    replaced: frozenset[Segment]
    """Those of an earlier detection's targets. Their rows stay until this one has passed them."""
    ends_us: Mapping[Segment, int] = {}
    """The end that each object's target was last given."""

    def advanced(self, work: SessionState) -> "tuple[SessionState, Adoption | None]":
        """The work with what has been found since, and the adoption that then stands; None after the last."""
        detection = self.detection
        is_done, reached_us = detection.is_done, detection.reached_us
        ends_us = {segment: segment.reached_us for segment in detection.found}
        targets = [self._updated(target, ends_us, reached_us) for target in work.targets]
        targets = [target for target in targets if not target.is_detected or target.start_us < target.end_us]
        if targets != list(work.targets):
            work = replace(work, targets=tuple(targets))
        for segment in (segment for segment in ends_us if segment not in self.ends_us):
            work = _with_found(work, segment, ends_us[segment])
        return work, None if is_done else self._replace(ends_us=ends_us)

    def is_following(self, target: Target) -> bool:
        """Whether the target's end is only where the detection had got to."""
        end_us = self.ends_us.get(target.segments[-1]) if target.segments else None
        return target.end_us == end_us == max(self.ends_us.values(), default=None)

    def _updated(self, target: Target, ends_us: Mapping[Segment, int], reached_us: int) -> Target:
        segment = target.segments[-1] if target.segments else None
        if segment in self.replaced and target.is_detected and target.start_us < reached_us:
            return replace(target, start_us=reached_us)
        if segment and target.end_us == self.ends_us.get(segment) != ends_us[segment]:
            return replace(target, end_us=ends_us[segment])
        return target


def begin_detection(work: SessionState, detect: Detect, span_us: Span) -> tuple[SessionState, Adoption]:
    """The targets that an earlier one found in this span, unless edited, give up their names and will be replaced."""
    targets, kept, replaced = list[Target](), list[Target](), list[Segment]()
    names = {target.name for target in work.targets}
    for target in work.targets:
        if target.is_detected and target.segments and target.life_us == (target.start_us, target.end_us):
            target = replace(target, name=free_name("earlier target", names, len(replaced) + 1))
            names.add(target.name)
            replaced.append(target.segments[-1])
        elif target.segments:
            kept.append(target)
        targets.append(target)
    settings = work.settings
    if kept and not settings.windowing:
        # So that all targets share a clock.
        settings = changed(settings, windowing=kept[0].keyframes[0].settings.windowing)
    detection = Detection(detect, settings, span_us, kept)
    return replace(work, targets=tuple(targets)), Adoption(detection, frozenset(replaced))


def _with_found(work: SessionState, segment: Segment, end_us: int) -> SessionState:
    """With a target for a new object. It takes the place of the one that a new session begins with."""
    if work.targets == SessionState(range_us=work.range_us).targets:
        others, target = list[Target](), work.targets[0]
    else:
        others, target = list(work.targets), work.new_target(free_name("target", {one.name for one in work.targets}, 1))
    target = replace(target, segments=(segment,), start_us=segment.keyframe.t_start_us, end_us=end_us, is_detected=True)
    return replace(work, targets=(*others, target))
