"""Commands that read a recording: info and convert."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evtrack.cli.console import omit_assumptions, progress_bar, say, show
from evtrack.cli.options import End, Overwrite, Read, open_file
from evtrack.outputs import check_output

Recording = Annotated[Path, Argument(metavar="SOURCE", help="A recording: a file or a folder.")]


def info(
    source: Recording,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    read: Read = None,
) -> None:
    """Describe a recording, with everything that was assumed or repaired."""
    with open_file(source, read) as recording:
        facts = recording.describe()
    omit_assumptions()
    if as_json:
        show([json.dumps(facts)])
        return
    assumptions = facts.pop("assumptions")
    if facts["events"]:
        facts["duration"] = f"{(facts['t_last_us'] - facts['t_first_us']) / 1e6:.6f} s"
    lines = [f"{name:12} {'none' if value is None else value}" for name, value in facts.items()]
    lines += [f"{'' if index else 'assumptions':12} {text}" for index, text in enumerate(assumptions or ["none"])]
    show(lines)


def convert(
    source: Recording,
    destination: Annotated[Path | None, Argument(metavar="OUT", help="The same as --out.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Ends in .aedat4, .h5, .hdf5, .csv or .npy.")] = None,
    start: Annotated[str | None, Option(metavar="TIME", help="Where to begin, counted from the first event.")] = None,
    end: End = None,
    read: Read = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a recording, or a span of it, as AEDAT4, HDF5, CSV or NumPy."""
    from evtrack.errors import SettingsError
    from evtrack.ingest import convert as converting
    from evtrack.pipeline.request import span_us
    from evtrack.quantities import parse_span_us

    if (target := out or destination) is None:
        raise SettingsError("There is no output file; add --out FILE.aedat4 or --out FILE.h5.")
    if out and destination and out != destination:
        raise SettingsError(f"There are two output files, {destination} and {out}; give one source and one output.")
    check_output(target, overwrite, source)
    with open_file(source, read) as recording, progress_bar("Converting") as progress:
        start_us, end_us = span_us(recording, *parse_span_us(start or "0s", end)) if start or end else (None, None)
        count = converting.convert(recording, target, start_us if start else None, end_us, progress)
    say(f"Wrote {count:,} events to {target}.")
