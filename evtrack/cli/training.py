"""The train command."""

import os
import shlex
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from evtrack.cli.console import progress_bar, say
from evtrack.cli.options import Device, Overwrite, Read
from evtrack.errors import SettingsError
from evtrack.outputs import check_output
from evtrack.weights import bundled_weights

if TYPE_CHECKING:
    from evtrack.training.run import Outcome

PRESETS = "mambaevt|sttrack|mambaevt-paper|mambaevt-p-paper|sttrack-paper"
FINE_TUNING_STEPS, FINE_TUNING_RATE_SHARE = 1000, 0.15
# Simulated scenes among a lab's few keep the model from forgetting everything else.
FINE_TUNING_SIMULATED_SHARE, FINE_TUNING_KEPT_SHARE = 0.5, 0.2


def train(
    out: Annotated[Path, Option(metavar="FILE.safetensors", help="An interrupted run resumes from FILE.checkpoint.")],
    datasets: Annotated[
        list[Path] | None,
        Argument(metavar="[DATASET]...", help="Sessions, or anything that eval takes. Default: simulated scenes."),
    ] = None,
    preset: Annotated[str, Option("--preset", "--model", metavar="NAME", help=PRESETS.replace("|", ", "))] = "mambaevt",
    start: Annotated[
        str | None,
        Option(
            "--from",
            metavar="FILE|bundled|nothing",
            help="A tracker's weights, Vim-S or OSTrack. Default: with a dataset, the bundled model.",
        ),
    ] = None,
    simulated: Annotated[
        float | None, Option(min=0, max=1, help="The share of simulated samples. Default: 0.5, or 0 as in the papers.")
    ] = None,
    keep_back: Annotated[
        float | None, Option(min=0, max=0.5, help="The share of the data to score on. Default: 0.2, or 0 likewise.")
    ] = None,
    validate: Annotated[
        list[Path] | None, Option(metavar="DATASET", help="Score on this instead; may be repeated.")
    ] = None,
    steps: Annotated[int | None, Option(min=1, help="Default: the preset's, like --batch, --rate and --seed.")] = None,
    batch: Annotated[int | None, Option(min=1, max=4096, help="Over all processes.")] = None,
    rate: Annotated[float | None, Option(min=1e-9, max=1)] = None,
    seed: Annotated[int | None, Option(min=0)] = None,
    reuse: Annotated[int, Option(min=1, max=64, help="How often each sample is used; about 3 keeps a GPU busy.")] = 1,
    workers: Annotated[int, Option(min=0, max=128, help="Processes that make batches, for each trainer.")] = 1,
    precision: Annotated[str, Option(metavar="auto|float32|half", help="auto is mixed where that is quick.")] = "auto",
    device: Device = "auto",
    read: Read = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a model, or fine-tune one on your own corrected sessions."""
    preset, datasets, is_main = preset.lower(), datasets or [], os.environ.get("RANK", "0") == "0"
    if preset not in PRESETS.split("|"):
        raise SettingsError(f"There is no preset {preset!r}; choose from {PRESETS.replace('|', ', ')}.")
    if precision not in ("auto", "float32", "half"):
        raise SettingsError(f"There is no precision {precision!r}; choose auto, float32 or half.")
    is_ours = not preset.endswith("-paper")
    if not is_ours and start in (None, "bundled"):
        needed = "OSTrack-256" if preset.startswith("sttrack") else "Vim-S"
        raise SettingsError(f"The paper starts from {needed}; pass --from with that file, or --from nothing.")
    start = start or ("bundled" if datasets else "nothing")
    start_path = None if start == "nothing" else bundled_weights(preset) if start == "bundled" else Path(start)
    if is_main:
        check_output(out, overwrite, *datasets, *filter(None, [start_path]))
        check_output(out.with_name(f"{out.name}.checkpoint"), True)

    import torch

    from evtrack.evaluation.datasets import find_sequences
    from evtrack.ingest.options import parse_options
    from evtrack.nn.devices import half_dtype, has_fast_bfloat16, run_on
    from evtrack.nn.isolation import full_float32
    from evtrack.training import dataset, run
    from evtrack.training.distributed import Distributed, joined_processes
    from evtrack.training.optimising import Schedule
    from evtrack.training.paper_recipes import PAPER_RECIPES
    from evtrack.training.recipes import RECIPES

    recipe, is_tuning = (RECIPES | PAPER_RECIPES)[preset], is_ours and start_path is not None
    usual = recipe.schedule
    schedule = Schedule(
        steps or (FINE_TUNING_STEPS if is_tuning else usual.steps),
        batch or usual.batch,
        rate or usual.rate * (FINE_TUNING_RATE_SHARE if is_tuning else 1),
        usual.seed if seed is None else seed,
        reuse,
    )
    simulated = 1 if not datasets else FINE_TUNING_SIMULATED_SHARE * is_ours if simulated is None else simulated
    keep_back = 0 if validate else FINE_TUNING_KEPT_SHARE * is_ours if keep_back is None else keep_back
    sequences, kept = (
        dataset.keep_back(find_sequences(datasets, parse_options(read or ())), keep_back) if datasets else ([], [])
    )
    kept = find_sequences(validate, parse_options(read or ())) if validate else kept
    # Names only: the command is stored in the weights, which may be passed on.
    words = [*(path.resolve().name for path in datasets), "--preset", preset]
    words += ["--from", Path(start).name] * (start_path is not None or not is_ours or bool(datasets))
    words += f"--simulated {simulated:g} --keep-back {keep_back:g}".split() * bool(datasets)
    words += (
        f"--steps {schedule.steps} --batch {schedule.batch} --rate {schedule.rate:g} --seed {schedule.seed}".split()
    )
    words += ["--reuse", str(reuse)] * (reuse > 1)
    command = shlex.join(["evtrack", "train", *words, "--out", out.name])
    with joined_processes(device) as processes, progress_bar("Training") as progress:

        def train_on(target: torch.device) -> "Outcome | None":
            is_quick = target.type == "cuda" or has_fast_bfloat16(target)
            is_half = precision == "half" or (precision == "auto" and is_quick)
            supply = start_path, sequences, kept, simulated, half_dtype(target) if is_half else torch.float32, workers
            plan = run.Plan(replace(recipe, schedule=schedule), out, command, *supply)
            with nullcontext() if is_half else full_float32(target.type):
                return run.train(plan, Distributed(target, processes.rank, processes.size), say, progress)

        # On the CPU it goes on from the last checkpoint.
        outcome = run_on(processes.device, train_on, may_fall_back=device == "auto" and processes.size == 1)
    if outcome:
        _report(outcome, out, sum(len(sequence.truth.boxes) for sequence in kept))


def _report(outcome: "Outcome", out: Path, kept_rows: int) -> None:
    record = outcome.record
    say(f"Wrote {out}. Validation IoU: {record.iou:.3f}; with a wrong template: {record.iou_with_wrong_template:.3f}.")
    if outcome.success_rates:
        before, after = outcome.success_rates
        advice = f"Use it with --weights {out}." if after > before else "It scores no better than the earlier model."
        say(f"SR on the {kept_rows:,} rows kept back: {before:.1f} before, {after:.1f} after. {advice}")
