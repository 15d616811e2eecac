"""The eval command."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

from evtrack import interrupts
from evtrack.cli.console import add_assumptions, complain, progress_bar, say, show, tell
from evtrack.cli.options import (
    Device,
    LongTerm,
    Memory,
    ModelName,
    Precision,
    Queue,
    Raw,
    Read,
    Scan,
    Scheduler,
    ShortTerm,
    UpdateInterval,
    UpdateThreshold,
    Weights,
    WindowScale,
    model_choice,
    refuse_others,
)
from evtrack.errors import OutputError, SettingsError
from evtrack.files import output_errors
from evtrack.outputs import check_output

if TYPE_CHECKING:
    from evtrack.batch.workers import Placement
    from evtrack.evaluation.ledger import Run
    from evtrack.evaluation.result_folder import ResultFolder
    from evtrack.evaluation.scoring import Scored
    from evtrack.evaluation.sequences import Sequence

DEFAULT_OUT = Path("results")
MAX_SHOWN_FAULTS = 10
SCORING_OPTIONS = ("datasets", "results", "out", "overwrite", "name")


def eval(
    context: Context,
    datasets: Annotated[
        list[Path],
        Argument(metavar="DATASET", help="A benchmark's folder, recordings with truth files, or sessions."),
    ],
    results: Annotated[
        list[Path] | None,
        Option(metavar="FOLDER|ZIP", help="Score these result files instead of running a model; may be repeated."),
    ] = None,
    out: Annotated[Path, Option(metavar="FOLDER", help="For results, scores and plots.")] = DEFAULT_OUT,
    name: Annotated[str | None, Option(help="What the files are called. Default: after the model.")] = None,
    model: ModelName = None,
    weights: Weights = None,
    raw: Raw = False,
    window: Annotated[
        str | None, Option(metavar="TIME", help="For recordings. Default: the time between true boxes.")
    ] = None,
    window_scale: WindowScale = 1,
    from_events: Annotated[bool, Option("--from-events", help="Use EventVOT's raw CSV, not its pictures.")] = False,
    read: Read = None,
    jobs: Annotated[int | None, Option(min=1, max=256, help="Processes. Default: one per GPU, or per core.")] = None,
    scheduler: Scheduler = None,
    device: Device = "auto",
    scan: Scan = "auto",
    precision: Precision = "auto",
    memory: Memory = None,
    short_term: ShortTerm = None,
    long_term: LongTerm = None,
    update_interval: UpdateInterval = None,
    update_threshold: UpdateThreshold = None,
    queue: Queue = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace earlier results instead of resuming.")] = False,
) -> int:
    """Score a model, or existing result files, against true boxes."""
    from evtrack.evaluation.datasets import find_sequences
    from evtrack.evaluation.report import report_files
    from evtrack.evaluation.scoring import RESULT_SUFFIX, score_results
    from evtrack.ingest.options import parse_options
    from evtrack.quantities import parse_windowing
    from evtrack.settings import ByDuration

    if name is not None and not re.fullmatch(r"\w[\w.+-]{0,99}", name):
        raise SettingsError(f"{name!r} cannot be part of a file's name; use letters, digits, - and _.")
    choice, windowing = model_choice(context), parse_windowing(window)
    if not isinstance(windowing, ByDuration | None) or not 1 <= window_scale <= 64:
        raise SettingsError("Here --window is a duration, such as 20ms, and --window-scale is from 1 to 64.")
    if results:
        refuse_others(context, SCORING_OPTIONS, "--results scores files that are already made")
    options = parse_options(read or ())
    sequences = find_sequences(datasets, options, from_events)
    with output_errors(out):
        if out.exists() and not out.is_dir():
            raise OutputError(f"{out} is a file; give --out a folder.")
    if results:
        trackers = [score_results(path, sequences) for path in results]
        name = name or "+".join(scored.tracker for scored in trackers)[:100]
        _report(trackers, len(sequences), out, name, overwrite, datasets)
        return 0
    from evtrack.batch.workers import Placement
    from evtrack.evaluation.ledger import Ledger, Run
    from evtrack.evaluation.result_folder import ResultFolder

    name = name or choice.path.name.partition(".")[0]
    run = Run(choice, raw, windowing.length_us if windowing else None, window_scale)
    ledger = Ledger.begin(run, datasets, (options, from_events))
    folder = ResultFolder(out / f"{name}{RESULT_SUFFIX}", ledger, sequences, report_files(out, name), overwrite)
    if not _fill(folder, sequences, run, Placement(device, jobs, scheduler)):
        return 1
    scored = replace(score_results(folder.filling, sequences), tracker=name)
    with interrupts.deferred():
        # The folder has made sure that any earlier scores may be replaced.
        _report([scored], len(sequences), out, name, True, datasets)
        folder.finish()
    return 0


def _fill(folder: "ResultFolder", sequences: list["Sequence"], run: "Run", placement: "Placement") -> bool:
    """Tracks the sequences that the folder lacks. Returns whether all now have results."""
    from evtrack.evaluation.runs import tracking

    faults, count = [], len(sequences)
    tell(f"Tracking {count:,} sequences {'raw' if run.raw else 'with the engine'}, into {folder.path}.")
    with progress_bar("Tracking") as progress, tracking(folder.waiting, run, placement, progress) as outcomes:
        for sequence, outcome in outcomes:
            if isinstance(outcome, str):
                faults.append(outcome)
            else:
                folder.add(sequence, outcome)
    for sequence in sequences:
        add_assumptions(sequence.source, folder.ledger.assumptions.get(sequence.name, ()))
    for fault in list(dict.fromkeys(faults))[:MAX_SHOWN_FAULTS]:
        complain(fault)
    if faults:
        say(f"{len(faults):,} of {count:,} sequences failed, so there is no score; mend them and resume.")
    return not faults


def _report(
    trackers: list["Scored"], dataset_size: int, out: Path, name: str, overwrite: bool, inputs: list[Path]
) -> None:
    from evtrack.evaluation.report import report_files, scores_json, table, write_report

    for scored in trackers:
        show(table(scored, dataset_size))
    scores, plots = report_files(out, name)
    with output_errors(out):
        out.mkdir(parents=True, exist_ok=True)
        is_same = scores.is_file() and scores.read_bytes() == scores_json(trackers)
    for path in (scores, plots):
        check_output(path, overwrite or is_same, *inputs)
    write_report(scores, plots, trackers)
    say(f"Wrote {scores} and {plots}.")
