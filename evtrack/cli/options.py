"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from evtrack.cli.console import progress_bar

if TYPE_CHECKING:
    from evtrack.ingest.recording import Recording

Read = Annotated[
    list[str] | None,
    Option(
        metavar="KEY=VALUE",
        help="Overrule an assumption about the file; may be repeated. Keys: sensor, time-unit, time-offset-us, "
        "columns, datasets, camera, chip, flip-x, flip-y, invert-polarity.",
    ),
]
Start = Annotated[str, Option(metavar="TIME", help="Where to begin, counted from the first event, such as 1.4s.")]
End = Annotated[str | None, Option(metavar="TIME", help="Where to stop, counted from the first event.")]
Device = Annotated[str, Option(metavar="auto|cpu|cuda", help="auto is CUDA when there is one.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output file if it exists.")]


def open_file(path: Path, read: list[str] | None) -> "Recording":
    from evtrack.ingest.opening import open_recording
    from evtrack.ingest.options import parse_options

    with progress_bar(f"Indexing {path.name}") as progress:
        return open_recording(path, parse_options(read or ()), progress)
