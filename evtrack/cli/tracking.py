"""The track command."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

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
    Scheduler,
    ShortTerm,
    Start,
    UpdateInterval,
    UpdateThreshold,
    Weights,
    WindowScale,
    refuse_others,
)
from evtrack.cli.single_source import Outlets, track_source
from evtrack.errors import SettingsError

if TYPE_CHECKING:
    from evtrack.requesting import Request

DEFAULT_OUT = Path("track.csv")
SESSION_OPTIONS = ("sources", "out", "device", "overwrite", "jobs")
SINGLE_SOURCE_OPTIONS = ("at", "record", "jsonl", "osc", "lead")
# All others are those of `parse_request`.
FRONT_END_OPTIONS = (
    "sources",
    "like",
    "out",
    "overwrite",
    "read",
    "record",
    "jsonl",
    "osc",
    "lead",
    "jobs",
    "scheduler",
)


def track(
    context: Context,
    sources: Annotated[
        list[str],
        Argument(
            metavar="SOURCE",
            help="Recordings, image folders or sessions; or one camera[:SERIAL] or tcp://HOST:PORT.",
        ),
    ],
    box: Annotated[
        list[str] | None, Option(metavar="X,Y,W,H", help="Top-left corner and size; repeat it for several targets.")
    ] = None,
    detect: Annotated[bool, Option("--detect", help="Make a target of every moving object as it appears.")] = False,
    min_size: Annotated[
        float | None, Option(metavar="PX", help="For --detect: the least length of an object's box. Default: 6.")
    ] = None,
    max_size: Annotated[
        float | None, Option(metavar="PX", help="The greatest. Default: the sensor's shorter side.")
    ] = None,
    max_targets: Annotated[int | None, Option(help="For --detect: targets at one time. Default: 20.")] = None,
    like: Annotated[
        Path | None, Option(metavar="SESSION", help="Take its settings, scale, regions and zones; options overrule it.")
    ] = None,
    at: Annotated[
        str | None, Option(metavar="TIME", help="Where the boxes belong. Default: --start. Tracks in both directions.")
    ] = None,
    start: Start = "0s",
    end: End = None,
    window: Annotated[
        str | None, Option(metavar="20ms|5000ev|frames", help="Default: chosen from the first objects' events.")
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
        Option(metavar="FILE|FOLDER", help="Default: track.csv; - is standard output. For several sources, a folder."),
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
    lead: Annotated[
        str | None, Option(metavar="TIME", help="Also send where the target will be this long after each message.")
    ] = None,
    jobs: Annotated[
        int | None, Option(min=1, max=256, help="Recordings or sessions tracked at once. Default: one per core.")
    ] = None,
    scheduler: Scheduler = None,
) -> int:
    """Track objects without a window, and write one row for each time window and target."""
    from evtrack.cli.batches import expanded, is_batch, track_batch
    from evtrack.requesting import parse_request
    from evtrack.session.document import is_session, read_document

    sources = expanded(sources)
    # A Path would drop the slash.
    is_folder, path = bool(out and out.endswith(("/", os.sep))), None if out is None else Path(out)
    if all(is_session(Path(source)) for source in sources):
        from evtrack.cli.sessions import track_sessions

        refuse_others(context, SESSION_OPTIONS, "A session brings its own boxes and settings")
        return track_sessions([Path(source) for source in sources], path, is_folder, device, overwrite, jobs)
    session = read_document(like) if like else None
    options = {name: value for name, value in context.params.items() if name not in FRONT_END_OPTIONS}
    options["box"] = box or None

    def request() -> "Request":
        return parse_request(session and session.work, **options)

    if is_batch(sources, path, is_folder, bool(like or detect), scheduler):
        allowed = tuple(name for name in context.params if name not in SINGLE_SOURCE_OPTIONS)
        refuse_others(context, allowed, "A batch tracks recordings forwards, into files")
        return track_batch(sources, path, request, session, read, overwrite, jobs, scheduler)
    if is_folder:
        raise SettingsError(f"{out} names a folder; give --out a file, such as {out}{DEFAULT_OUT}.")
    outlets = Outlets(path or DEFAULT_OUT, overwrite, record, jsonl, osc, lead)
    return track_source(sources[0], request, session, read, outlets, *filter(None, [weights, like]))
