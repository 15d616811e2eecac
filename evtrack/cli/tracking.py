"""The track command."""

import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

from evtrack.cli.console import progress_bar, say
from evtrack.cli.options import (
    Device,
    End,
    LongTerm,
    Memory,
    ModelName,
    Overwrite,
    Precision,
    Queue,
    Raw,
    Read,
    Scan,
    ShortTerm,
    Start,
    UpdateInterval,
    UpdateThreshold,
    Weights,
    WindowScale,
    open_file,
    refuse_others,
)
from evtrack.errors import OutputError, SettingsError
from evtrack.outputs import check_distinct

if TYPE_CHECKING:
    from evtrack.api import Track

DEFAULT_OUT = Path("track.csv")
SESSION_OPTIONS = ("sources", "out", "device", "overwrite", "jobs")


def track(
    context: Context,
    sources: Annotated[
        list[str],
        Argument(
            metavar="SOURCE",
            help="A recording, an image folder, camera[:SERIAL], tcp://HOST:PORT, or one or more sessions.",
        ),
    ],
    box: Annotated[
        list[str] | None, Option(metavar="X,Y,W,H", help="Top-left corner and size; repeat it for several targets.")
    ] = None,
    at: Annotated[
        str | None, Option(metavar="TIME", help="Where the boxes belong. Default: --start. Tracks in both directions.")
    ] = None,
    start: Start = "0s",
    end: End = None,
    window: Annotated[
        str | None, Option(metavar="20ms|5000ev|frames", help="Default: chosen from the events in the box.")
    ] = None,
    stride: Annotated[
        str | None, Option(metavar="TIME", help="From one window's start to the next. Default: its length.")
    ] = None,
    window_scale: WindowScale = 1,
    model: ModelName = None,
    weights: Weights = None,
    device: Device = "auto",
    scan: Scan = "auto",
    precision: Precision = "auto",
    raw: Raw = False,
    out: Annotated[
        str | None,
        Option(metavar="FILE", help="Default: track.csv; - is standard output. For several sessions, a folder."),
    ] = None,
    overwrite: Overwrite = False,
    read: Read = None,
    hot_pixels: Annotated[bool, Option("--hot-pixels", help="Filter out hot pixels.")] = False,
    noise_filter: Annotated[
        str | None, Option(metavar="TIME", help="Keep an event only if a neighbour fired this shortly before.")
    ] = None,
    refractory: Annotated[
        str | None, Option(metavar="TIME", help="Drop an event this soon after its pixel's last.")
    ] = None,
    exclude: Annotated[list[str] | None, Option(metavar="X,Y,W,H", help="Ignore a region; may be repeated.")] = None,
    memory: Memory = None,
    short_term: ShortTerm = None,
    long_term: LongTerm = None,
    update_interval: UpdateInterval = None,
    update_threshold: UpdateThreshold = None,
    queue: Queue = None,
    record: Annotated[Path | None, Option(metavar="FILE.aedat4", help="Also record the live source.")] = None,
    jsonl: Annotated[bool, Option("--jsonl", help="Also print each result as a line of JSON.")] = False,
    osc: Annotated[str | None, Option(metavar="HOST:PORT", help="Also send each result over UDP as OSC.")] = None,
    jobs: Annotated[int | None, Option(min=1, help="Sessions tracked at once. Default: one per core.")] = None,
) -> int:
    """Track objects without a window, and write one row for each time window and target."""
    from evtrack import api
    from evtrack.cli.rows import STANDARD_OUTPUT, check_track_output
    from evtrack.export.sinks import Consumer, JsonLines, Osc
    from evtrack.ingest.live.addresses import is_live
    from evtrack.ingest.live.recorder import check_recording_path
    from evtrack.session.document import is_session

    # A Path would drop the slash.
    is_folder, csv = bool(out and out.endswith(("/", os.sep))), None if out is None else Path(out)
    if len(sources) > 1 or is_session(Path(sources[0])):
        from evtrack.cli.sessions import track_sessions

        if stranger := next((source for source in sources if not is_session(Path(source))), None):
            if not is_live(stranger) and not Path(stranger).exists():
                raise SettingsError(f"{stranger} does not exist; check the path, and put quotes round one with spaces.")
            raise SettingsError(
                f"track takes one recording at a time, and got {len(sources)} sources; run it once for each."
            )
        refuse_others(context, SESSION_OPTIONS, "A session brings its own boxes and settings")
        return track_sessions([Path(source) for source in sources], csv, is_folder, device, overwrite, jobs)
    if is_folder:
        raise SettingsError(f"{out} names a folder; give --out a file, such as {out}{DEFAULT_OUT}.")
    csv, live = csv or DEFAULT_OUT, is_live(sources[0])
    if record and live:
        check_distinct(csv, record)
        check_recording_path(record)
    check_track_output(csv, overwrite, Path(sources[0]), *filter(None, [weights]))
    if jsonl and csv == STANDARD_OUTPUT:
        raise SettingsError("--jsonl and --out - would share standard output; write the CSV to a file.")
    named = len(box or ()) > 1
    consumers: list[Consumer] = [
        *([JsonLines(sys.stdout, named)] if jsonl else []),
        *([Osc(osc, named)] if osc else []),
    ]
    with ExitStack() as resources:
        source = sources[0] if live else resources.enter_context(open_file(Path(sources[0]), read))
        if not box:
            raise SettingsError("There is no box; add --box X,Y,W,H, or draw one in the window with evtrack SOURCE.")
        running = api.track(
            source,
            box,
            at=at,
            start=start,
            end=end,
            window=window,
            stride=stride,
            window_scale=window_scale,
            model=model,
            weights=weights,
            device=device,
            raw=raw,
            hot_pixels=hot_pixels,
            noise_filter=noise_filter,
            refractory=refractory,
            exclude=exclude or (),
            read=dict.fromkeys(read or ()) if live else None,
            record=record,
            memory=memory,
            short_term=short_term,
            long_term=long_term,
            update_interval=update_interval,
            update_threshold=update_threshold,
            queue=queue,
            scan=scan,
            precision=precision,
        )
        for consumer in consumers:
            running.send_to(consumer)
        if window is None:
            from evtrack.quantities import format_windowing

            say(
                f"Window: {format_windowing(running.settings.windowing)}, chosen from the source; --window sets "
                "another."
            )
        return write_track(resources.enter_context(running), csv, overwrite)


def write_track(running: "Track", out: Path, overwrite: bool) -> int:
    """Returns the exit status."""
    from evtrack.cli.live import report_live
    from evtrack.cli.rows import RowFile
    from evtrack.ingest.live.source import LiveSource

    source, (start_us, end_us) = running.source, running.span_us
    live = source if isinstance(source, LiveSource) else None
    skipped, status = 0, 0
    with (
        RowFile(out, overwrite, live=bool(live), named=len(running.targets) > 1) as rows,
        progress_bar("Tracking") as progress,
    ):
        try:
            for result in running:
                try:
                    rows.write(result, result.target)
                except OutputError as error:
                    if not live or not rows.count:
                        raise
                    # A rig may depend on the other outputs.
                    say(f"{error} Tracking goes on.")
                    status = 1
                if live and result.timing:
                    skipped += result.timing.skipped_windows if result.target == running.targets[0] else 0
                    report_live(live)
                else:
                    progress((result.t_us - start_us) / max(1, (end_us or source.t_last_us or 0) - start_us))
        except KeyboardInterrupt:
            # That is how a live run is meant to end.
            if not live:
                raise
    if live:
        running.close()
        report_live(live)
        unsent = sum(sink.dropped_results for sink in running.sinks)
        say(
            f"Skipped windows: {skipped:,}. Dropped events: {live.dropped_events:,}."
            + f" Results that a slow reader missed: {unsent:,}." * bool(unsent)
        )
        status |= bool(live.recorder and live.recorder.fault)
    return status
