"""Live sources through the real capture process, with `evtrack serve` as the camera.

`loop [SECONDS]`: the delay of OSC messages and the rows skipped, for one target and for four, while recording.
`record`: a minute at 10 million events a second.
"""

import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import psutil
from common import RING_RADIUS_PX, one_lap, ring_centres, write_laps

import evtrack
from evtrack.boxes import Box
from evtrack.evaluation.rings import LAP_US
from evtrack.events import Events, join_events
from evtrack.export.messages import Datagrams, Osc
from evtrack.ingest.live.source import LiveSource
from evtrack.results import Result

EVTRACK = sys.executable, "-P", "-m", "evtrack"
SENSOR, EVENTS_PER_S, ROW_US = (640, 480), 2_000_000, 5000
# The track begins by catching up with the stream.
SETTLING_US = 1_000_000


@contextmanager
def serving(path: Path, *options: str) -> Iterator[str]:
    with subprocess.Popen(
        [*EVTRACK, "serve", str(path), "--port", "0", *options], stderr=subprocess.PIPE, text=True
    ) as server:
        assert server.stderr is not None
        try:
            yield next(word for word in server.stderr.readline().split() if word.startswith("tcp://")).rstrip(";")
        finally:
            server.terminate()


def record(folder: Path) -> None:
    lap, count = one_lap(1280, 720, 10_000_000), 60_000_000 // LAP_US
    with serving(write_laps(folder / "in.aedat4", lap, count, 1280, 720, packet_events=2**16)) as address:
        began_s = time.monotonic()
        subprocess.run([*EVTRACK, "record", address, "--out", str(folder / "out.aedat4")], check=True)
        seconds = time.monotonic() - began_s
    with evtrack.open(folder / "out.aedat4") as recording:
        recorded = sum(map(len, recording.events()))
    print(f"in {count * len(lap):,}, out {recorded:,}, in {seconds:.1f} s with start and end")


def rings(count: int) -> Events:
    """One lap of so many rings, evenly spaced."""
    laps = [one_lap(*SENSOR, EVENTS_PER_S // count) for _ in range(count)]
    for index, lap in enumerate(laps):
        lap["t_us"] = (lap["t_us"] + index - index * LAP_US // count) % LAP_US
    events = join_events(laps)
    return events[np.argsort(events["t_us"], kind="stable")]


def ring_box(index: int, count: int, t_us: float) -> Box:
    centre = complex(ring_centres(np.array(t_us + index * LAP_US / count), *SENSOR))
    return Box.around(centre.real, centre.imag, 2 * RING_RADIUS_PX + 4, 2 * RING_RADIUS_PX + 4)


class TimedOsc(Osc):
    sent_s = sent_unix_s = 0.0

    def __call__(self, row: Result) -> None:
        super().__call__(row)
        self.sent_s, self.sent_unix_s = time.perf_counter(), time.time()


def loop(folder: Path, count: int, seconds: int) -> None:
    lap, out = rings(count), folder / f"{count}.aedat4"
    boxes = {str(index): ring_box(index, count, ROW_US / 2) for index in range(count)}
    sent: list[Result] = []
    delays_ms: list[tuple[float, float]] = []
    with (
        serving(write_laps(folder / "lap.aedat4", lap, 1, *SENSOR), "--loop") as address,
        socket.socket(type=socket.SOCK_DGRAM) as receiver,
    ):
        receiver.bind(("127.0.0.1", 0))
        osc = TimedOsc(Datagrams(f"127.0.0.1:{receiver.getsockname()[1]}", never_waits=True))
        end = f"{seconds + SETTLING_US / 1e6}s"
        with evtrack.track(address, boxes, window=f"{ROW_US}us", end=end, record=out) as track:
            assert isinstance(track.source, LiveSource)
            # As `evtrack track --osc` does. So each row's message has left when the loop gets the row.
            track.send_to(osc, osc.never_waits)
            began_s, stolen_before_s, rows = time.thread_time(), stolen_s(), 0
            for row in track:
                rows += 1
                if row.t_us > SETTLING_US and row.timing:
                    since_due_s = row.timing.delay_us / 1e6 + osc.sent_unix_s - row.timing.host_s
                    arrival_s = track.source.arrival_s(row.t_start_us, row.t_us) or osc.sent_s - since_due_s
                    delays_ms.append((1000 * since_due_s, 1000 * (osc.sent_s - arrival_s)))
                    sent.append(replace(row.without_maps(), search_region=row.search_region))
            cpu_ms = 1000 * (time.thread_time() - began_s) * count / rows
            stolen_share = (stolen_s() - stolen_before_s) * 1e6 * count / (rows * ROW_US)
    # The model does not step in every window. Where it has, the search region is a new one.
    pairs = pairwise(row for row in sent if row.target == "0")
    stepped = (row.timing for before, row in pairs if row.search_region != before.search_region)
    steps_us = [timing.step_us for timing in stepped if timing]
    step_ms = np.median(steps_us) / 1000
    truths = (ring_box(int(row.target), count, row.t_us - ROW_US / 2) for row in sent)
    hits = [bool(row.box and row.box.iou(truth) > 0.5) for row, truth in zip(sent, truths, strict=True)]
    unsent = 1 - len(sent) / (count * seconds * 1e6 / ROW_US)
    print(f"Targets: {count}")
    print(f"  a model step: {step_ms:.2f} ms, in {len(steps_us) * count / len(sent):.0%} of the windows")
    print(f"  the tracker's CPU time for a window: {cpu_ms:.2f} ms")
    print(f"  taken by the host of this virtual machine, if it is one: {stolen_share:.1%} of a core")
    # The first also counts how late the stand-in camera sends, and how late the capture process wakes.
    starts = "the last event's due time", "its arrival"
    for start, (middle_ms, worst_ms) in zip(starts, np.percentile(delays_ms, [50, 99], axis=0).T, strict=True):
        print(
            f"  to the message from {start}: median {middle_ms:.2f} ms, 99th percentile {worst_ms:.2f} ms"
            f" = {worst_ms / step_ms:.1f} model steps"
        )
    print(
        f"  rows skipped or unsent: {unsent:.2%}; on target: {np.mean(hits):.1%}\n"
        f"  events missing from the recording: {missing_events(out, lap):,}",
        flush=True,
    )


def stolen_s() -> float:
    return getattr(psutil.cpu_times(), "steal", 0.0)


def missing_events(path: Path, lap: Events) -> int:
    """Of those that were sent before the recording's last one."""
    with evtrack.open(path) as recording:
        last_us = recording.t_last_us or 0
        recorded = sum(map(len, recording.events(0, last_us)))
    return last_us // LAP_US * len(lap) + int(np.count_nonzero(lap["t_us"] < last_us % LAP_US)) - recorded


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[1] == "record":
            record(Path(scratch))
        else:
            for targets in (1, 4):
                loop(Path(scratch), targets, int((sys.argv[2:] or ["15"])[0]))
