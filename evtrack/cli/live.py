"""Commands for live sources: cameras, record and serve."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from evtrack.cli.console import say, show
from evtrack.cli.options import Read, open_file
from evtrack.errors import DeviceError, SettingsError

if TYPE_CHECKING:
    from evtrack.api import Track
    from evtrack.export.messages import Messages
    from evtrack.ingest.live.source import LiveSource
    from evtrack.measuring.zones import Zone
    from evtrack.results import Result
    from evtrack.session.state import SessionState


def report_live(source: "LiveSource") -> None:
    while source.notices:
        say(source.notices.popleft())


def check_live(source: str, advice: str) -> None:
    from evtrack.ingest.live.addresses import is_live

    if not is_live(source):
        raise SettingsError(f"{source} is not camera[:SERIAL] or tcp://HOST:PORT; {advice}.")


@contextmanager
def closed_loop(
    jsonl: bool, osc: str | None, lead: str | None, zones: Sequence["Zone"], is_live: bool
) -> Iterator[list["Messages"]]:
    """The consumers that these options ask for. Leaving the block ends the zone visits that are still open."""
    from evtrack.export.messages import Datagrams, JsonLines, Osc
    from evtrack.quantities import parse_duration_us

    if lead and not (jsonl or osc):
        raise SettingsError("--lead applies to messages; add --osc or --jsonl, or leave it out.")
    outputs: list[Messages] = [Osc(Datagrams(osc, never_waits=is_live))] if osc else []
    if jsonl:
        outputs.append(JsonLines(sys.stdout))
    with ExitStack() as closing:
        for messages in outputs:
            messages.set_lead(parse_duration_us(lead) if lead else None)
            messages.set_zones(zones)
            closing.callback(messages.close)
        yield outputs


@contextmanager
def recorded_session(
    running: "Track", record: Path | None, like: "SessionState"
) -> Iterator[Callable[["Result"], object]]:
    """Gives a function for each row. If the track is recorded, leaving the block ends it and saves its session."""
    from evtrack.session.recorded_run import RecordedRun

    if not record:
        yield lambda row: None
        return
    recorded, request = RecordedRun(record), running.request
    try:
        yield lambda row: recorded.add_unedited(row, running.settings, row.target in running.manager.detected)
    finally:
        running.close()
        if path := recorded.save(replace(like, settings=request.settings, detect=request.detect)):
            say(f"Saved the session {path}, which opens the recording with its tracks.")


def cameras() -> None:
    """List the event cameras that are plugged in."""
    from evtrack.ingest.live.process import find_cameras

    listing = find_cameras()
    show(f"camera:{found.serial}\t{found.model}" for found in listing.cameras)
    if advice := listing.advice():
        say(advice)


def record(
    source: Annotated[str, Argument(help="camera[:SERIAL] or tcp://HOST:PORT.")],
    out: Annotated[Path, Option(metavar="FILE.aedat4", help="Never overwritten.")],
    end: Annotated[str | None, Option("--end", "--duration", metavar="TIME", help="Default: until Ctrl-C.")] = None,
) -> int:
    """Record a live source as it comes, unfiltered."""
    from evtrack.ingest.live.recorder import check_recording_path
    from evtrack.ingest.live.source import LiveSource
    from evtrack.quantities import parse_duration_us

    check_live(source, "to copy a file, use evtrack convert")
    length_us = parse_duration_us(end) if end else None
    check_recording_path(out)
    is_cut_short = False
    with LiveSource(source, record_to=out) as live, suppress(KeyboardInterrupt):
        recorder = live.recorder
        assert recorder is not None
        say(f"Recording {live.info.name} ({live.width}×{live.height}) to {out}; Ctrl-C stops.")
        while live.health != "ended" and recorder.is_running:
            if (
                length_us is not None
                and live.t_origin_us is not None
                and live.has_outlasted(live.t_origin_us + length_us)
            ):
                is_cut_short = live.health == "reconnecting"
                break
            report_live(live)
            time.sleep(0.01)
    report_live(live)
    assert recorder is not None
    dropped = live.dropped_events + recorder.dropped_events
    say(
        f"Recorded {recorder.written_events:,} events to {out}. Dropped events: {dropped:,}. Gaps: {live.gaps.count:,}."
    )
    if live.fault:
        raise live.fault
    if is_cut_short:
        raise DeviceError(f"{source} did not come back before --end, so the recording is shorter; check the source.")
    return int(bool(recorder.fault))


def serve(
    source: Annotated[Path, Argument(metavar="FILE", help="A recording.")],
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 7777,
    host: Annotated[
        str, Option(help="The stream has no password; 0.0.0.0 offers it to the whole network.")
    ] = "127.0.0.1",
    loop: Annotated[bool, Option("--loop", help="Play again and again, with time rising.")] = False,
    frames: Annotated[
        bool, Option("--frames", help="Add camera frames and triggers, which only evtrack reads.")
    ] = False,
    read: Read = None,
) -> None:
    """Play a recording as a DV network stream, in real time."""
    from evtrack.ingest.live.server import StreamServer

    with open_file(source, read) as recording, StreamServer(recording, host, port, loop, frames) as server:
        say(f"Serving {source} at tcp://{host}:{server.server_address[1]}; Ctrl-C stops.")
        with suppress(KeyboardInterrupt):
            server.serve_forever(0.1)
        if server.error:
            raise server.error
