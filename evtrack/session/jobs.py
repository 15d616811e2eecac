"""The tracking that a session's boxes still need. The window's worker and `evtrack track SESSION` both run these."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from evtrack.boxes import Box
from evtrack.ingest.recording import Progress, Recording
from evtrack.pipeline.request import resolve
from evtrack.pipeline.track_manager import TrackManager
from evtrack.representations.window_reader import WindowReader
from evtrack.session.joining import Junction
from evtrack.session.loaded_models import Models, with_present_weights
from evtrack.session.rows import MapBudget
from evtrack.session.runs import Run, Segment
from evtrack.session.spans import Span
from evtrack.session.targets import Leg, Target
from evtrack.settings import Settings

if TYPE_CHECKING:
    from evtrack.pipeline.run import Batches


class Context(NamedTuple):
    recording: Recording
    models: Models
    maps: MapBudget | None = None


class Group(NamedTuple):
    """Boxes that were drawn on one window with the same settings. One pass of the engine tracks them all."""

    t_start_us: int
    settings: Settings
    boxes: tuple[Box, ...]
    ends_us: tuple[int, ...]
    """Of their targets."""

    def track(self, context: Context, backwards: bool) -> "Batches":
        """To the recording's end or start. A row's `target` is its box's index, as text."""
        from evtrack.pipeline.replay import replay, replay_backwards

        recording, boxes = context.recording, {str(index): box for index, box in enumerate(self.boxes)}
        tracker = context.models.get(self.settings.model)
        settings = resolve(recording, self.boxes, self.t_start_us, self.settings)
        assert settings.windowing is not None
        if backwards:
            own = next(WindowReader(recording, settings.filters).run(settings.windowing, self.t_start_us), None)
            if own:
                yield from replay_backwards(recording, boxes, own.t_us, recording.t_first_us or 0, settings, tracker)
            return
        manager = TrackManager()
        for batch in replay(recording, boxes, self.t_start_us, None, settings, tracker, manager):
            for row in batch:
                # A target that has ended must not compete for the others' objects.
                if row.t_start_us >= self.ends_us[int(row.target)]:
                    manager.end(row.target)
            yield batch


def groups_of(targets: Sequence[Target]) -> dict[Run, tuple[Group, str]]:
    """For each run its group, and the name that its rows have in the group's pass."""
    together = defaultdict(list)
    for target in targets:
        for segment in target.segments:
            together[segment.keyframe.t_start_us, segment.keyframe.settings].append((target, segment))
    found: dict[Run, tuple[Group, str]] = {}
    for (t_us, settings), members in together.items():
        boxes, ends_us = zip(*((segment.keyframe.box, target.end_us) for target, segment in members), strict=True)
        group = Group(t_us, settings, boxes, ends_us)
        for index, (target, segment) in enumerate(members):
            found.update((run, (group, str(index))) for run in (segment, target.backtrack_at(t_us)) if run)
    return found


class Job(ABC):
    """One pass of the engine."""

    group: Group | None = None

    @property
    @abstractmethod
    def key(self) -> Hashable:
        """The same for a job that can take up this one's pass."""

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

    @property
    def ahead_us(self) -> Span | None:
        """What it has yet to track forwards, and playback waits for."""
        return None


class GroupJob(Job):
    """Tracks a group's legs in one direction. The boxes that need no rows still serve as neighbours."""

    group: Group

    def __init__(self, group: Group, legs: dict[str, Leg]) -> None:
        self.group, self.legs = group, legs

    @property
    def is_done(self) -> bool:
        return all(leg.is_complete for leg in self.legs.values())

    def _batches(self, context: Context, backwards: bool) -> "Batches":
        """The runs begin anew only once the tracker has started."""
        runs = [leg.run for leg in self.legs.values()]
        keyframes = [with_present_weights(run.keyframe) for run in runs]
        for number, batch in enumerate(self.group.track(context, backwards)):
            for run, keyframe in zip(runs, keyframes, strict=True) if number == 0 else ():
                run.restart(keyframe)
            yield [row for row in batch if row.target in self.legs]


class ForwardJob(GroupJob):
    @property
    def key(self) -> Hashable:
        return self.group, *(leg.run for leg in self.legs.values())

    @property
    def rank(self) -> tuple[int, int]:
        return 1, self.ahead_us[0]

    @property
    def ahead_us(self) -> Span:
        end_us = max(leg.limit_us for leg in self.legs.values())
        return min((leg.run.reached_us for leg in self.legs.values() if not leg.is_complete), default=end_us), end_us

    def covered_us(self, recording: Recording) -> tuple[int, int]:
        reached_us, end_us = (min(t_us, recording.t_last_us or 0) - self.group.t_start_us for t_us in self.ahead_us)
        return reached_us, max(1, end_us)

    def steps(self, context: Context) -> Iterator[None]:
        for batch in self._batches(context, backwards=False):
            for row in batch:
                self.legs[row.target].run.add(row, context.maps, self)
            yield
        for name, leg in self.legs.items():
            # The engine has left the others early, so a later end would need more rows.
            if leg.run.reached_us <= self.group.ends_us[int(name)]:
                leg.run.finish()


class BackwardJob(GroupJob):
    @property
    def key(self) -> Hashable:
        return self.group, *self.legs.values()

    @property
    def is_ready(self) -> bool:
        return all(leg.meets.is_complete for leg in self.legs.values() if leg.meets)

    @property
    def rank(self) -> tuple[int, int]:
        """A correction's is short and awaited. The way back to the start may be long, so it comes last."""
        return 0 if all(leg.meets for leg in self.legs.values()) else 2, self.group.t_start_us

    def covered_us(self, recording: Recording) -> tuple[int, int]:
        start_us, legs = self.group.t_start_us, [leg for leg in self.legs.values() if not leg.meets]
        reached_us = min((leg.run.reached_us for leg in legs), default=start_us)
        limit_us = max(min((leg.limit_us for leg in legs), default=start_us), recording.t_first_us or 0)
        return start_us - reached_us, max(1, start_us - limit_us)

    def steps(self, context: Context) -> Iterator[None]:
        junctions = {
            name: Junction(leg.run.keyframe.rows_before(leg.meets.run.rows.table))
            for name, leg in self.legs.items()
            if leg.meets
        }

        def finish(name: str) -> None:
            run = self.legs[name].run
            for row in junctions.pop(name).kept() if name in junctions else ():
                run.add(row, context.maps, self)
            run.finish()

        for batch in self._batches(context, backwards=True):
            for row in (row for row in batch if not self.legs[row.target].is_complete):
                if not (junction := junctions.get(row.target)):
                    self.legs[row.target].run.add(row, context.maps, self)
                    continue
                if not junction.is_decided:
                    junction.add(row)
                if junction.is_decided:
                    finish(row.target)
            yield
        for name in [name for name, leg in self.legs.items() if not leg.is_complete]:
            finish(name)


def open_jobs(targets: Sequence[Target]) -> list[Job]:
    """The jobs for every run that is neither complete nor stored, in the order of the targets and their boxes."""
    groups, legs = groups_of(targets), defaultdict[tuple[type[GroupJob], Group], dict[str, Leg]](dict)
    for leg in (leg for target in targets for leg in target.legs if not leg.run.is_stored and not leg.is_complete):
        group, name = groups[leg.run]
        legs[ForwardJob if isinstance(leg.run, Segment) else BackwardJob, group][name] = leg
    return [kind(group, named) for (kind, group), named in legs.items()]


def track_all(context: Context, targets: Sequence[Target], progress: Progress) -> None:
    """Does the targets' open jobs on this thread. If it is interrupted, they keep the rows so far."""
    jobs = open_jobs(targets)
    total = len(jobs)
    while job := next((job for job in jobs if job.is_ready), None):
        for _ in job.steps(context):
            done_us, whole_us = job.covered_us(context.recording)
            progress((total - len(jobs) + min(1, done_us / whole_us)) / total)
            if job.is_done:
                break
        jobs.remove(job)
