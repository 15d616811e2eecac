"""The eval command."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from evtrack.cli.console import complain, progress_bar, say, show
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
    ShortTerm,
    UpdateInterval,
    UpdateThreshold,
    Weights,
    WindowScale,
    model_choice,
    refuse_others,
)
from evtrack.errors import SettingsError
from evtrack.files import check_output, output_errors

DEFAULT_OUT = Path("results")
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
    from evtrack.evaluation.report import report_files, table, write_report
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
    sequences = find_sequences(datasets, parse_options(read or ()), from_events)
    if not results:
        from evtrack.evaluation.runs import Run, run_dataset

        name = name or choice.path.name.partition(".")[0]
        results, run = (
            [out / f"{name}{RESULT_SUFFIX}"],
            Run(choice, raw, windowing.length_us if windowing else None, window_scale),
        )
        say(f"Tracking {len(sequences):,} sequences {'without' if raw else 'with'} the supervisor, into {results[0]}.")
        with progress_bar("Tracking") as progress:
            faults = run_dataset(sequences, run, results[0], device, jobs, overwrite, progress)
        if faults:
            for fault in list(dict.fromkeys(faults.values()))[:10]:
                complain(fault)
            say(f"{len(faults):,} of {len(sequences):,} sequences failed, so there is no score; mend them and resume.")
            return 1
        overwrite = True
    trackers = [score_results(path, sequences) for path in results]
    for scored in trackers:
        show(table(scored, len(sequences)))
    with output_errors(out):
        out.mkdir(parents=True, exist_ok=True)
    files = report_files(out, name or "+".join(scored.tracker for scored in trackers)[:100])
    if overwrite or not any(map(Path.exists, files)):
        for path in files:
            check_output(path, True, *datasets)
        write_report(*files, trackers)
        say(f"Wrote {files[0]} and {files[1]}.")
    else:
        say(f"Left {files[0]} and {files[1]} as they were; pass --overwrite to replace them.")
    return 0
