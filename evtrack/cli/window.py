"""Commands that open the window: gui and demo."""

import os
import tempfile
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evtrack.cli.console import say
from evtrack.cli.display import display_problem
from evtrack.cli.options import Device, Overwrite, Read
from evtrack.errors import EvtrackError, RecordingError
from evtrack.files import unused_name


def gui(
    source: Annotated[
        str | None, Argument(help="A recording, an image folder, a session, camera[:SERIAL] or tcp://HOST:PORT.")
    ] = None,
    read: Read = None,
    device: Device = "auto",
) -> int:
    """Open the window."""
    from evtrack.ingest.live.addresses import is_live
    from evtrack.ingest.options import parse_options

    options = parse_options(read or ())
    if source and not is_live(source) and not os.path.exists(source):  # noqa: PTH110
        raise RecordingError(f"{source} does not exist; check the path.")
    if problem := display_problem():
        raise EvtrackError(problem)
    from evtrack.gui.application import run_window

    return run_window(source, options, device)


def demo(
    out: Annotated[Path | None, Option(metavar="FILE", help="Track without a window, into this CSV.")] = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> int:
    """Track the bundled recording, which is simulated."""
    from evtrack.export.tables import read_tracks
    from evtrack.ingest.options import ReadOptions
    from evtrack.recordings import DEMO, DEMO_TRUTH, DEMO_WINDOW

    box = read_tracks(DEMO_TRUTH)[""][0].box
    assert box is not None
    if out is None and not (problem := display_problem()):
        from evtrack.gui.application import run_window

        return run_window(str(DEMO), ReadOptions(), device, first_box=(box, DEMO_WINDOW))
    from evtrack import api
    from evtrack.cli.rows import check_track_output
    from evtrack.cli.single_source import write_track

    if out is None:
        say(
            f"{problem.partition(';')[0] if problem else ''}, so the demo, a simulated recording, is tracked "
            "without a window."
        )
        folder = Path.cwd() if os.access(Path.cwd(), os.W_OK) else Path(tempfile.mkdtemp(prefix="evtrack-"))
        out = unused_name(folder / "demo-track.csv")
    check_track_output(out, overwrite, DEMO, DEMO_TRUTH)
    with api.track(DEMO, box, window=DEMO_WINDOW, device=device) as running:
        return write_track(running, out, overwrite)
