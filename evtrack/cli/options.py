"""Options that several commands share."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Context, Option

from evtrack.cli.console import progress_bar
from evtrack.errors import RecordingError, SettingsError

if TYPE_CHECKING:
    from evtrack.ingest.recording import Recording
    from evtrack.settings import ModelChoice

Read = Annotated[
    list[str] | None,
    Option(
        metavar="KEY=VALUE",
        help="Overrule an assumption about the file; may be repeated. Keys: sensor, time-unit, time-offset-us, "
        "time-jumps, columns, datasets, camera, chip, flip-x, flip-y, invert-polarity.",
    ),
]
Start = Annotated[str, Option(metavar="TIME", help="Where to begin, counted from the first event, such as 1.4s.")]
End = Annotated[str | None, Option(metavar="TIME", help="Where to stop, counted from the first event.")]
Device = Annotated[str, Option(metavar="auto|cpu|cuda[:N]", help="auto is CUDA when there is one.")]
Scan = Annotated[
    str, Option(metavar="auto|numba|triton|mamba-ssm|reference", help="auto is Numba on a CPU, and Triton on a GPU.")
]
Precision = Annotated[
    str, Option(metavar="auto|float32|half", help="auto is half on a GPU, and mostly 8 bits on most x86 CPUs.")
]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace an earlier output, but never a recording or a session.")
]
Scheduler = Annotated[
    str | None, Option(metavar="tcp://HOST:PORT", help="Hand the jobs to this Dask scheduler; needs evtrack[dask].")
]
WindowScale = Annotated[float, Option(help="Lengthen the window but not the stride; the paper uses 1, 4 and 6.")]
ModelName = Annotated[str | None, Option(metavar="mambaevt|sttrack", help="Default: the weights file's, or mambaevt.")]
Weights = Annotated[Path | None, Option(metavar="FILE", help="Your own weights, or the authors' checkpoint.")]
Raw = Annotated[bool, Option("--raw", help="The network's box on every row, as benchmarks score it.")]
Memory = Annotated[str | None, Option(metavar="libraries|queue", help="MambaEVT's memory rule.")]
ShortTerm = Annotated[int | None, Option(help="Templates in MambaEVT's short-term library or queue.")]
LongTerm = Annotated[int | None, Option(help="Templates in MambaEVT's long-term library.")]
UpdateInterval = Annotated[int | None, Option(help="Steps between template updates.")]
UpdateThreshold = Annotated[float | None, Option(help="The score that STTrack's template update needs.")]
Queue = Annotated[str | None, Option(metavar="v2024|v2025", help="The queue rule of the authors' STTrack.")]


def model_choice(context: Context) -> "ModelChoice":
    """From whichever of its options the command has."""
    from evtrack.settings import ModelChoice, checked

    given = {name: value for name, value in context.params.items() if name in ModelChoice.__struct_fields__}
    name, weights = context.params["model"], context.params["weights"]
    return checked(ModelChoice, **given | {"name": name and name.lower(), "weights": weights and str(weights)})


def refuse_others(context: Context, allowed: tuple[str, ...], reason: str) -> None:
    for option in context.command.params:
        if option.name not in allowed and context.params[option.name or ""] not in (option.default, ()):
            raise SettingsError(f"{reason}; leave out {option.opts[0]}.")


def open_file(path: Path, read: list[str] | None) -> "Recording":
    from evtrack.ingest.opening import open_recording
    from evtrack.ingest.options import parse_options

    try:
        with progress_bar(f"Indexing {path.name}") as progress:
            return open_recording(path, parse_options(read or ()), progress)
    except RecordingError as error:
        if kind := _result_kind(path):
            raise RecordingError(
                f"{path} is {kind}, not a recording; give the recording that it belongs to."
            ) from error
        raise


def _result_kind(path: Path) -> str | None:
    from evtrack.outputs import is_track
    from evtrack.session.document import is_session

    with suppress(OSError):
        if is_session(path):
            return "a session"
        if path.is_file() and is_track(path):
            return "a track"
    return None
