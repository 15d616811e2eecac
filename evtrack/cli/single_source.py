"""`evtrack track` on one recording or live source."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from evtrack.cli.collecting import uncollected
from evtrack.cli.console import counted, progress_bar, say
from evtrack.cli.live import closed_loop, recorded_session, report_live
from evtrack.cli.options import open_file
from evtrack.errors import OutputError, SettingsError
from evtrack.outputs import check_distinct

if TYPE_CHECKING:
    from evtrack.api import Track
    from evtrack.requesting import Request
    from evtrack.session.document import StoredSession
    from evtrack.session.state import SessionState


class Outlets(NamedTuple):
    """Where the rows and events go."""

    csv: Path
    overwrite: bool
    record: Path | None
    jsonl: bool
    osc: str | None
    lead: str | None


def track_source(
    name: str,
    request: Callable[[], "Request"],
    like: "StoredSession | None",
    read: list[str] | None,
    outlets: Outlets,
    *inputs: Path,
) -> int:
    """Returns the exit status. `request` is asked last, so that a wrong file is reported before a missing box."""
    from evtrack.api import Track
    from evtrack.batch.likeness import check_sensor, reading_like
    from evtrack.cli.rows import STANDARD_OUTPUT, check_track_output
    from evtrack.ingest.live.addresses import is_live
    from evtrack.ingest.live.recorder import check_recording_path
    from evtrack.quantities import format_windowing
    from evtrack.session.state import SessionState

    live, work = is_live(name), like.work if like else SessionState()
    if outlets.record and live:
        check_distinct(outlets.csv, outlets.record)
        check_recording_path(outlets.record)
    check_track_output(outlets.csv, outlets.overwrite, Path(name), *inputs)
    if outlets.jsonl and outlets.csv == STANDARD_OUTPUT:
        raise SettingsError("--jsonl and --out - would share standard output; write the CSV to a file.")
    with ExitStack() as resources:
        consumers = resources.enter_context(closed_loop(outlets.jsonl, outlets.osc, outlets.lead, work.zones, live))
        source = name if live else resources.enter_context(open_file(Path(name), reading_like(like, Path(name), read)))
        with uncollected():
            running = Track(source, request(), dict.fromkeys(read or ()) if live else {}, outlets.record)
        resources.enter_context(running)
        check_sensor(like, running.source)
        for consumer in consumers:
            running.send_to(consumer, consumer.never_waits)
        if running.request.settings.windowing is None:
            window = format_windowing(running.settings.windowing)
            say(f"Window: {window}, chosen from the source; --window sets another.")
        return write_track(running, outlets.csv, outlets.overwrite, work, outlets.record)


def write_track(
    running: "Track", out: Path, overwrite: bool, like: "SessionState | None" = None, record: Path | None = None
) -> int:
    """Returns the exit status. `like` gives the scale, axes and zones, and `record` is where a live source goes."""
    from evtrack.cli.rows import RowFile, run_provenance
    from evtrack.ingest.live.source import LiveSource
    from evtrack.session.state import SessionState

    live = running.source if isinstance(running.source, LiveSource) else None
    request = running.request
    at_us = running.span_us[0] + request.at_us - request.start_us - (running.source.t_origin_us or 0)
    provenance = run_provenance(running.source, running.settings, request.boxes, at_us, request.detect)
    like = like or SessionState()
    provenance = provenance._replace(calibration=like.calibration, zones=like.zones)
    is_named = bool(request.detect) or len(request.boxes) > 1
    skipped, status, timing = 0, 0, None
    with (
        recorded_session(running, record, like) as keep,
        RowFile(out, overwrite, provenance, bool(live), is_named) as rows,
        progress_bar("Tracking") as progress,
    ):
        running.on_window = lambda: report_live(live) if live else progress(running.progress)
        try:
            for result in running:
                keep(result)
                try:
                    rows.write(result)
                except OutputError as error:
                    if not live or not rows.count:
                        raise
                    # A rig may depend on the other outputs.
                    say(f"{error} Tracking goes on.")
                    status = 1
                # The rows of one window share their timing.
                if result.timing and result.timing is not timing:
                    skipped, timing = skipped + result.timing.skipped_windows, result.timing
        except KeyboardInterrupt:
            # That is how a live run is meant to end.
            if not live:
                raise
    if request.detect:
        say(f"Detect found {counted(len(running.manager.detected), 'moving object')}.")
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
