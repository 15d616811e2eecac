"""Samples from the tracker's own runs, so that it learns to recover from a drifted box or a polluted memory.

Many runs are under way at once. A batch takes the next window of some of them, and the network's answers move those
on, so the runs cost no pass of their own.
"""

from collections import deque
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from evtrack.events import Image
from evtrack.models.base import with_options
from evtrack.models.specs import Spec
from evtrack.tracking.raw import RawTrack
from evtrack.training.augmenting import View
from evtrack.training.clips import Clip
from evtrack.training.companions import accompanied, can_take_companion, has_plain_background, is_compatible
from evtrack.training.samples import (
    Answers,
    ClipSource,
    Floats,
    Sample,
    crop_template,
    jitter,
    labelled,
    scatter,
)
from evtrack.training.searches import WHOLE, drifted, plain_search, random_drift, random_search, search_at

# How many runs a batch chooses from. Each holds a scene in memory.
RUNS_PER_SAMPLE, MAX_READY_RUNS = 12, 192
# Short runs leave time for more scenes, from which a network learns more than from more windows of one.
MIN_RUN_ROWS, MAX_RUN_ROWS = 6, 22
# A run that has been off its target for so many windows is put back on it, with its memory as it is.
MAX_MISSES = 3
MISS_IOU = 0.1
MAX_UNSEEN_ROWS = 5
REMEMBERED_SCORE = 0.2
# How often the box is made to drift, and for at most how many windows it then stays so and fills the memory.
# On real recordings a network errs more, and for longer, than it does by itself on simulated ones.
DRIFT_SHARE, MAX_DRIFTED_ROWS = 0.08, 8
# Of the runs: those that begin so, as after a drift far longer than a run.
DRIFTED_START_SHARE = 0.35
# Of the second searches: those from another scene. Of these: the ones that the memory has taken in, so that only the
# first template speaks against them.
NEGATIVE_SHARE, POLLUTED_SHARE = 0.17, 0.25
# Of the runs: those whose target has a companion, from one of so many recent clips.
COMPANION_SHARE, RECENT_CLIPS = 0.4, 16


@dataclass(frozen=True)
class OwnRunsSampler:
    """The sampler for the bundled models.

    A sample has two searches, which share its templates: the run's next window, and one whose box is placed at random.
    """

    dynamic_template_odds: tuple[float, ...]
    """For one, two, three ... templates besides the first."""

    def supply(self, clips: ClipSource, spec: Spec, batch: int) -> "OwnRuns":
        return OwnRuns(clips, spec, batch, self.dynamic_template_odds)

    def plain(self, rng: Generator, clip: Clip, spec: Spec) -> Sample:
        visible = clip.visible_rows
        row = rng.choice(visible[:-1])
        rows = [row, visible[visible > row][0]]
        # A template cut from the very window that is searched could be matched by its noise.
        sources = rng.choice(np.setdiff1d(visible, rows), 1 + len(self.dynamic_template_odds))
        templates = [crop_template(clip, row, jitter(rng, clip.box(row), 0.03, 0.04), spec) for row in sources]
        return labelled(
            clip, templates, rows, [plain_search(clip, row, scatter(rng, clip.box(row)), spec) for row in rows]
        )


class Run:
    """The tracker's state part of the way through a clip."""

    def __init__(self, rng: Generator, clip: Clip, spec: Spec) -> None:
        self.clip, self._spec, self._view = clip, spec, View.random(rng)
        starts, rows = clip.visible_rows[:-1], int(rng.integers(MIN_RUN_ROWS, MAX_RUN_ROWS + 1))
        self._row = int(rng.choice(starts[starts <= max(starts[0], starts[-1] - rows)]))
        self._last_row = min(self._row + rows, len(clip.boxes) - 1)
        # Late in a long track, the first template shows the target in another pose.
        first_row = self._row if rng.random() < 0.3 else int(rng.choice(starts))
        self._templates = [crop_template(clip, first_row, jitter(rng, clip.box(first_row), 0.03, 0.04), spec)]
        if first_row != self._row:
            self._templates.append(crop_template(clip, self._row, jitter(rng, clip.box(self._row), 0.05, 0.08), spec))
        # The engine's filter keeps all of a target's velocity, and a raw track less.
        decoding = with_options(spec.decoding, momentum=rng.uniform(spec.decoding.momentum, 1))
        self._track = RawTrack(jitter(rng, clip.box(self._row), 0.03, 0.04), decoding)
        self._remember_every, self._misses, self._unseen_rows = int(rng.integers(2, 9)), 0, 0
        self._queue = np.zeros(spec.queue_shape, np.float32)
        self._drift, self._drifted_until_row = WHOLE, 0
        if rng.random() < DRIFTED_START_SHARE:
            self._begin_drift(rng)
            self._templates += [crop_template(clip, self._row, drifted(clip.box(self._row), self._drift), spec)] * 3

    @property
    def is_over(self) -> bool:
        return self._row >= self._last_row

    def sample(self, rng: Generator, dynamic_templates: int) -> Sample:
        """The next window. Call `believe` with the answer before asking for another."""
        clip, spec = self.clip, self._spec
        self._row += 1
        if self._row >= self._drifted_until_row and rng.random() < DRIFT_SHARE:
            self._begin_drift(rng)
        prior = self._track.expected
        if self._row < self._drifted_until_row:
            prior = jitter(rng, drifted(clip.box(self._row), self._drift), 0.08, 0.06)
        self._search = search_at(rng, clip, self._row, prior, spec)
        # STTrack's searches are in time order, so that the second reads what the first put into the queue.
        row = min(self._row + 1, len(clip.boxes) - 1) if len(self._queue) else int(rng.choice(clip.visible_rows))
        second, shows_target = random_search(rng, clip, row, spec)
        sample = labelled(clip, self._library(rng, dynamic_templates), [self._row, row], [self._search, second])
        sample.visibility[1] *= shows_target
        return self._view.of(sample._replace(queue=self._queue))

    def believe(self, peak: Floats, queue: Floats) -> None:
        """Moves on by the network's answer, as a raw track would."""
        clip, row, spec = self.clip, self._row, self._spec
        found, (score, prior) = self._search.to_sensor(*self._view.undo(peak[:4]).tolist()), peak[4:].tolist()
        frame = clip.frame(row)
        self._track, self._queue = self._track.moved_to(found, score, frame.width, frame.height), queue
        box = self._track.box
        if row + 1 < self._drifted_until_row:
            self._templates.append(crop_template(clip, row, drifted(clip.box(row), self._drift), spec))
        elif row % self._remember_every == 0 and score * prior >= REMEMBERED_SCORE:
            self._templates.append(crop_template(clip, row, box, spec))
        self._unseen_rows = 0 if clip.visibility[row] else self._unseen_rows + 1
        if self._unseen_rows >= MAX_UNSEEN_ROWS:
            # Little is learnt from a long rest or absence, so the run goes on where the target shows again.
            later = clip.visible_rows[clip.visible_rows > row]
            self._row, self._unseen_rows = int(later[0]) - 1 if len(later) else self._last_row, 0
        elif clip.visibility[row]:
            self._misses = self._misses + 1 if box.iou(clip.box(row)) < MISS_IOU else 0
        # A run that has gone over to a look-alike has nothing left to tell it so.
        if self._misses >= (1 if clip.has_look_alike else MAX_MISSES):
            self._track, self._misses = RawTrack(clip.box(row), self._track.decoding), 0

    def _begin_drift(self, rng: Generator) -> None:
        self._drift = random_drift(rng, self.clip, self._row, may_leave=not self.clip.has_look_alike)
        self._drifted_until_row = self._row + 1 + int(rng.integers(MAX_DRIFTED_ROWS))

    def _library(self, rng: Generator, count: int) -> list[Image]:
        """The first template, then `count` others: the latest, as in a short-term library, or any."""
        held = len(self._templates)
        is_short_term = rng.random() < (0.9 if len(self._queue) else 0.7)
        picks = np.arange(held - count, held).clip(0) if is_short_term else np.sort(rng.integers(held, size=count))
        return [self._templates[index] for index in (0, *picks)]


class OwnRuns:
    def __init__(self, clips: ClipSource, spec: Spec, batch: int, dynamic_template_odds: tuple[float, ...]) -> None:
        self._clips, self._spec, self._batch, self._odds = clips, spec, batch, dynamic_template_odds
        self._ready: list[Run] = []
        self._waiting: dict[int, list[Run]] = {}
        self._recent: deque[Clip] = deque(maxlen=RECENT_CLIPS)

    def draw(self, rng: Generator, step: int) -> list[Sample]:
        runs = self._waiting[step] = [self._take_run(rng) for _ in range(self._batch)]
        dynamic_templates = 1 + int(rng.choice(len(self._odds), p=self._odds))
        plain = [run.sample(rng, dynamic_templates) for run in runs]
        samples = list(plain)
        for index, run in enumerate(runs):
            if rng.random() < NEGATIVE_SHARE and _are_unrelated(run.clip, runs[index - 1].clip):
                samples[index] = _with_negative(plain[index], plain[index - 1], rng.random() < POLLUTED_SHARE)
        return samples

    def hear(self, step: int, answers: Answers) -> None:
        for run, peak, queue in zip(self._waiting.pop(step), *answers, strict=True):
            run.believe(peak, queue)
            if not run.is_over:
                self._ready.append(run)

    def _take_run(self, rng: Generator) -> Run:
        """A random one of many, so that successive batches have little in common."""
        index = int(rng.integers(min(RUNS_PER_SAMPLE * self._batch, MAX_READY_RUNS)))
        return self._ready.pop(index) if index < len(self._ready) else Run(rng, self._next_clip(rng), self._spec)

    def _next_clip(self, rng: Generator) -> Clip:
        clip = self._clips(rng)
        if not can_take_companion(clip):
            return clip
        suitable = [other for other in self._recent if is_compatible(clip, other)]
        if has_plain_background(clip):
            self._recent.append(clip)
        if suitable and rng.random() < COMPANION_SHARE:
            return accompanied(rng, clip, suitable[rng.integers(len(suitable))])
        return clip


def _are_unrelated(clip: Clip, other: Clip) -> bool:
    """Whether `other` surely lacks the target of `clip`, and the presence of camera frames does not give that away."""
    return (
        None not in (clip.scene, other.scene) and clip.scene is not other.scene and clip.has_camera == other.has_camera
    )


def _with_negative(sample: Sample, other: Sample, is_remembered: bool) -> Sample:
    """The sample with its last search region taken from another scene, where its target is not to be found.

    Without these, a high score would mean that something is there, not that the target is.
    """
    searches, visibility, others = sample.searches.copy(), sample.visibility.copy(), sample.others.copy()
    searches[-1], visibility[-1], others[-1] = other.searches[-1], 0, other.others[-1]
    templates = np.concatenate([sample.templates[:-1], (other if is_remembered else sample).templates[-1:]])
    return sample._replace(templates=templates, searches=searches, visibility=visibility, others=others)
