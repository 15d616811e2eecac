"""The tracking that a session's boxes still need. The window's worker and `evtrack track SESSION` both run these."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from evtrack.ingest.recording import Recording
from evtrack.pipeline.request import resolve
from evtrack.results import Result
from evtrack.session.joining import Junction
from evtrack.session.loaded_models import Models, with_present_weights
from evtrack.session.rows import NO_ROWS, MapBudget
from evtrack.session.targets import Backtrack, Keyframe, Segment, Target

if TYPE_CHECKING:
    from evtrack.pipeline.run import Batches


class Context(NamedTuple):
    recording: Recording
    models: Models
    maps: MapBudget | None = None


def track_together(context: Context, keyframes: Sequence[Keyframe], backwards: bool = False) -> "Batches":
    """To the recording's end or start. A row's `target` is its keyframe's index, as text."""
    from evtrack.pipeline.replay import replay, replay_backwards

    recording, first = context.recording, keyframes[0]
    boxes = {str(index): keyframe.box for index, keyframe in enumerate(keyframes)}
    tracker = context.models.get(with_present_weights(first).settings.model)
    settings = resolve(recording, boxes.values(), first.t_start_us, first.settings)
    forwards = replay(recording, boxes, first.t_start_us, None, settings, tracker)
    if not backwards:
        return forwards
    return replay_backwards(recording, boxes, next(forwards)[0].t_us, recording.t_first_us or 0, settings, tracker)


def companions(targets: Sequence[Target], keyframe: Keyframe) -> list[Keyframe]:
    """The keyframes that are tracked together with this one, itself among them."""
    spans = (target.span_at(keyframe.t_start_us) for target in targets)
    return [span[0].keyframe for span in spans if span and span[0].keyframe.is_tracked_with(keyframe)]


class Job(ABC):
    """One pass of the engine from boxes that were drawn together. Those that need no rows still serve as neighbours."""

    def __init__(self, keyframes: list[Keyframe]) -> None:
        self.keyframes = keyframes

    @property
    @abstractmethod
    def key(self) -> Hashable:
        """The same for a job that can take up this one's run."""

    @property
    @abstractmethod
    def is_done(self) -> bool: ...

    @property
    @abstractmethod
    def rank(self) -> tuple[int, int]:
        """The job with the lowest goes first."""

    @abstractmethod
    def covered_us(self, recording: Recording) -> tuple[int, int]:
        """How much time it has tracked, and how much it may have to."""

    @abstractmethod
    def steps(self, context: Context) -> Iterator[None]:
        """Tracks one more window for each item. The caller stops once the job is done."""

    @property
    def is_ready(self) -> bool:
        return True


class ForwardJob(Job):
    def __init__(self, keyframes: list[Keyframe]) -> None:
        super().__init__(keyframes)
        self.spans: dict[str, tuple[Segment, Keyframe | None]] = {}

    @property
    def key(self) -> Hashable:
        return *map(id, self.keyframes), *(segment for segment, _ in self.spans.values())

    @property
    def is_done(self) -> bool:
        return all(segment.is_tracked_to(later) for segment, later in self.spans.values())

    @property
    def rank(self) -> tuple[int, int]:
        return 1, self.reached_us

    @property
    def reached_us(self) -> int:
        """The start of the latest row."""
        tables = (segment.rows.table for segment, _ in self.spans.values())
        return min(int(table["t_start_us"][-1]) if len(table) else self.keyframes[0].t_start_us for table in tables)

    def end_us(self, recording: Recording) -> int:
        return max(later.t_start_us if later else recording.t_last_us or 0 for _, later in self.spans.values())

    def covered_us(self, recording: Recording) -> tuple[int, int]:
        start_us = self.keyframes[0].t_start_us
        return self.reached_us - start_us, max(1, self.end_us(recording) - start_us)

    def steps(self, context: Context) -> Iterator[None]:
        segments = {name: segment for name, (segment, _) in self.spans.items()}
        for number, batch in enumerate(track_together(context, self.keyframes)):
            for segment in segments.values() if number == 0 else ():
                segment.restart()
            for row in (row for row in batch if row.target in segments):
                segments[row.target].rows.append(row, context.maps, self)
            yield
        for segment in segments.values():
            segment.reaches_end, segment.earlier = True, NO_ROWS


class BackwardJob(Job):
    def __init__(self, keyframes: list[Keyframe]) -> None:
        super().__init__(keyframes)
        self.runs: dict[str, tuple[Backtrack, Segment | None]] = {}
        """Each with the segment that leads up to its box."""

    @property
    def key(self) -> Hashable:
        return *map(id, self.keyframes), *(backtrack for backtrack, _ in self.runs.values())

    @property
    def is_done(self) -> bool:
        return all(backtrack.is_done for backtrack, _ in self.runs.values())

    @property
    def is_ready(self) -> bool:
        return all(not before or before.is_tracked_to(backtrack.keyframe) for backtrack, before in self.runs.values())

    @property
    def rank(self) -> tuple[int, int]:
        """A correction's is short and awaited. The way back to the start may be long, so it comes last."""
        return 0 if all(before for _, before in self.runs.values()) else 2, self.keyframes[0].t_start_us

    def covered_us(self, recording: Recording) -> tuple[int, int]:
        start_us, tables = (
            self.keyframes[0].t_start_us,
            [one.rows.table for one, before in self.runs.values() if not before],
        )
        reached_us = min((int(table["t_start_us"][-1]) for table in tables if len(table)), default=start_us)
        return start_us - reached_us, max(1, start_us - (recording.t_first_us or 0) if tables else 0)

    def steps(self, context: Context) -> Iterator[None]:
        backtracks = {name: backtrack for name, (backtrack, _) in self.runs.items()}
        junctions = {
            name: Junction(before.parts(one.keyframe)[0]) for name, (one, before) in self.runs.items() if before
        }

        def finish(name: str) -> None:
            backtrack = backtracks.pop(name)
            for row in junctions[name].kept() if name in junctions else ():
                backtrack.rows.append(row, context.maps, self)
            backtrack.is_done, backtrack.earlier = True, NO_ROWS

        def take(row: Result) -> None:
            if not (junction := junctions.get(row.target)):
                backtracks[row.target].rows.append(row, context.maps, self)
            elif not junction.is_decided:
                junction.add(row)

        batches = track_together(context, self.keyframes, backwards=True)
        for backtrack in backtracks.values():
            backtrack.restart()
        for batch in batches:
            for row in batch:
                if row.target in backtracks:
                    take(row)
            for name in [name for name in backtracks if name in junctions and junctions[name].is_decided]:
                finish(name)
            yield
        for name in list(backtracks):
            finish(name)


def open_jobs(targets: Sequence[Target]) -> list[Job]:
    """The jobs for every run that is neither finished nor stored, in the order of the targets and their boxes."""
    forward: dict[int, ForwardJob] = {}
    backward: dict[int, BackwardJob] = {}
    jobs: dict[Job, None] = {}
    for target in targets:
        for before, (segment, later) in zip((None, *target.segments), target.spans(), strict=False):
            backtrack = target.backtrack_from(segment.keyframe)
            goes_back = backtrack and not backtrack.is_done and not backtrack.is_stored
            goes_on = not segment.is_stored and not segment.is_tracked_to(later)
            if not (goes_back or goes_on):
                continue
            group = companions(targets, segment.keyframe)
            name = str(next(index for index, keyframe in enumerate(group) if keyframe is segment.keyframe))
            if backtrack and goes_back:
                backward.setdefault(id(group[0]), BackwardJob(group)).runs[name] = backtrack, before
                jobs[backward[id(group[0])]] = None
            if goes_on:
                forward.setdefault(id(group[0]), ForwardJob(group)).spans[name] = segment, later
                jobs[forward[id(group[0])]] = None
    return list(jobs)
