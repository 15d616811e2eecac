"""Live targets through the real capture process: `record` at 10 Mev/s, and `delay [MINUTES]` while tracking."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
from common import LAP_US, first_ring_box, one_lap, write_laps

import evtrack

EVTRACK = sys.executable, "-P", "-m", "evtrack"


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


def delay(folder: Path, minutes: int) -> None:
    path, me = write_laps(folder / "lap.aedat4", one_lap(346, 260, 250_000), 1, 346, 260), psutil.Process()
    options = {"window": "10ms", "end": f"{60 * minutes}s", "record": folder / "out.aedat4"}
    with serving(path, "--loop") as address, evtrack.track(address, first_ring_box(346, 260), **options) as track:  # type: ignore[arg-type]
        timings, tracking = [], 0
        for result in track:
            assert result.timing is not None
            timings.append((result.timing.delay_us, result.timing.step_us, result.timing.skipped_windows))
            tracking += result.state == "tracking"
            minute, into_us = divmod(result.t_us - track.span_us[0], 60_000_000)
            if into_us < 10_000 * (1 + result.timing.skipped_windows) and minute:
                delays_us, steps_us, skipped = np.transpose(timings)
                worst_us, step_us = np.percentile(delays_us, 99), np.median(steps_us)
                own = [me, *(child for child in me.children() if "capture" in " ".join(child.cmdline()))]
                print(
                    f"minute {minute}: step {step_us / 1000:.1f} ms, delay median "
                    f"{np.median(delays_us) / 1000:.1f} ms, "
                    f"p99 {worst_us / 1000:.1f} ms = {worst_us / step_us:.1f} steps, skipped {skipped.sum()}, tracking "
                    f"{tracking / len(timings):.0%}, memory {sum(p.memory_info().rss for p in own) / 2**20:.0f} MiB",
                    flush=True,
                )
                timings, tracking = [], 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        record(Path(scratch)) if sys.argv[1] == "record" else delay(Path(scratch), int((sys.argv[2:] or ["20"])[0]))
