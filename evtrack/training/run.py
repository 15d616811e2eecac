"""One training run, from its starting weights to a weights file."""

import copy
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import torch
from tensorboardX import SummaryWriter

from evtrack.errors import SettingsError
from evtrack.evaluation.metrics import mean_curves, sequence_curves
from evtrack.evaluation.sequence_results import track_sequence
from evtrack.evaluation.sequences import Sequence
from evtrack.models.base import with_options
from evtrack.models.loading import prepare_model
from evtrack.models.specs import Model, TrainingRecord
from evtrack.models.weights_files import Weights, write_weights
from evtrack.nn.scan import usual_back_end
from evtrack.training.batches import Batches, Feed
from evtrack.training.dataset import MIN_ROWS, MIN_VISIBLE_ROWS, is_learnable
from evtrack.training.distributed import Distributed
from evtrack.training.fitting import fit_evidence
from evtrack.training.recipes import Recipe
from evtrack.training.starting import starting_weights
from evtrack.training.trainer import Trainer
from evtrack.training.validation import mean_iou, validation_samples

VALIDATION_SAMPLES = 300
MAX_FITTING_RUNS, STEPS_PER_FITTING_RUN = 400, 10
REPORTS, REPORTS_PER_VALIDATION = 50, 5


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    out: Path
    command: str
    """The options that decide the result."""
    start: Path | None = None
    sequences: list[Sequence] = field(default_factory=list)
    kept_back: list[Sequence] = field(default_factory=list)
    simulated_share: float = 1
    dtype: torch.dtype = torch.float32
    workers: int = 1
    """Processes that make batches; with none, the trainer makes its own."""


class Outcome(NamedTuple):
    record: TrainingRecord
    success_rates: tuple[float, float] | None
    """On the sequences kept back, before and after. Only a trained tracker has a before."""


def train(
    plan: Plan,
    processes: Distributed,
    say: Callable[[str], object] = lambda line: None,
    progress: Callable[[float], object] = lambda share: None,
) -> Outcome | None:
    """The leader writes `plan.out`, and returns the outcome. An interrupted run resumes from `OUT.checkpoint`."""
    out, schedule = plan.out, plan.recipe.schedule
    fresh_samples, left_over = divmod(schedule.batch, parts := processes.size * schedule.reuse)
    if left_over:
        raise SettingsError(
            f"A batch of {schedule.batch} does not divide into {parts} parts (processes × --reuse); change --batch."
        )
    learnable = [sequence for sequence in plan.sequences if is_learnable(sequence)]
    if plan.sequences and not learnable:
        raise SettingsError(
            f"No sequence has {MIN_ROWS} rows to learn from, {MIN_VISIBLE_ROWS} of them with a moving target; "
            "add longer ones."
        )
    start = starting_weights(plan.recipe, plan.start, _modality(learnable), keeps_spec=bool(learnable))
    recipe = replace(plan.recipe, spec=start.spec)
    network = copy.deepcopy(start.network).to(processes.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    checkpoint = out.with_name(f"{out.name}.checkpoint")
    trainer = Trainer(network, recipe, processes, plan.dtype, checkpoint, plan.command)
    recipe = replace(recipe, spec=trainer.spec)
    # Fails now, not in a minute, if the folder cannot be written.
    trainer.save()
    supply = recipe.spec, recipe.sampler, recipe.clips, learnable, plan.simulated_share
    batches = Batches(*supply, fresh_samples, schedule.seed, processes.rank)
    feed = Feed(batches, range(trainer.step, schedule.steps), plan.workers, pin_memory=processes.device.type == "cuda")
    losses = trainer.run(feed, feed.hear)
    if not processes.is_main:
        for _ in losses:
            pass
        return None
    if trainer.step:
        say(f"Resuming at step {trainer.step:,}.")
    samples = validation_samples(recipe, VALIDATION_SAMPLES, [s for s in plan.kept_back if is_learnable(s)])
    every, recent = max(1, schedule.steps // REPORTS), []
    # Curves that a killed run drew after its last checkpoint are hidden.
    with closing(SummaryWriter(f"{out}.logs", purge_step=trainer.step + 1, flush_secs=10)) as curves:
        for loss in losses:
            progress(trainer.step / schedule.steps)
            recent.append(loss)
            curves.add_scalar("loss", loss, trainer.step)
            if trainer.step % every == 0:
                curves.add_scalar("rate", trainer.rate, trainer.step)
                line, recent = f"Step {trainer.step:,} of {schedule.steps:,}: loss {sum(recent) / len(recent):.3f}", []
                if trainer.step % (every * REPORTS_PER_VALIDATION) == 0:
                    curves.add_scalar("validation IoU", iou := mean_iou(network, samples), trainer.step)
                    line += f", validation IoU {iou:.3f}"
                say(line)
    earlier = start.training
    command, steps = (f"{earlier.command} && ", earlier.steps) if earlier else ("", 0)
    ious = mean_iou(network, samples), mean_iou(network, samples, wrong_templates=True)
    record = TrainingRecord(command + plan.command, steps + schedule.steps, *ious)
    # The fit is made on simulated runs, which do not represent a lab's data, so fine-tuning keeps the earlier one.
    if recipe.spec.network.detail_width and not learnable:
        model = _model(Weights(network, recipe.spec, record), processes.device)
        evidence = fit_evidence(model, min(MAX_FITTING_RUNS, 1 + schedule.steps // STEPS_PER_FITTING_RUN))
        recipe = replace(recipe, spec=with_options(recipe.spec, evidence=evidence))
    write_weights(out, network, recipe.spec, record)
    checkpoint.unlink()
    if not plan.kept_back or not earlier:
        return Outcome(record, None)
    before, after = (
        _success_rate(w, plan.kept_back, processes.device) for w in (start, Weights(network, recipe.spec, record))
    )
    return Outcome(record, (before, after))


def _modality(sequences: list[Sequence]) -> str:
    if not sequences:
        return "events"
    with sequences[0].open() as recording:
        return recording.modality


def _model(weights: Weights, device: torch.device) -> Model:
    weights.network.eval().requires_grad_(False)
    return prepare_model(weights, device, usual_back_end(device), torch.float32)


def _success_rate(weights: Weights, sequences: list[Sequence], device: torch.device) -> float:
    """Of whole tracks, as `evtrack track` makes them."""
    model = _model(weights, device)
    tracks = (track_sequence(sequence, lambda recording: model, raw=False) for sequence in sequences)
    curves = (sequence_curves(track.boxes, one.truth, "python") for track, one in zip(tracks, sequences, strict=True))
    return mean_curves(curves, "python").scores()["SR"]
