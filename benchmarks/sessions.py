"""A session of a million rows: what each action costs, and how long it keeps the window's thread waiting.

Opening and saving run on another thread, as in the window, while this one wakes every millisecond.
"""

import gc
import json
import os
import resource
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import psutil
from common import one_lap, write_laps

from evtrack.boxes import Box
from evtrack.ingest.opening import open_recording
from evtrack.results import ROW_DTYPE, Table
from evtrack.session.building import state_from_runs
from evtrack.session.containers import open_container
from evtrack.session.document import write_session
from evtrack.session.loaded_models import weights_sha256
from evtrack.session.replay_session import ReplaySession
from evtrack.session.runs import Keyframe
from evtrack.session.state import SessionState
from evtrack.settings import ByDuration, Settings

ROWS, WINDOW_US, LAPS = 1_000_000, 100, 50
TICKS_PER_S = 60


def random_walk(count: int, seed: int) -> Table:
    rng, table = np.random.default_rng(seed), np.zeros(count, ROW_DTYPE)
    table["t_start_us"] = WINDOW_US * np.arange(count)
    table["t_us"], table["score"] = table["t_start_us"] + WINDOW_US, rng.random(count)
    table["box"] = 50 + rng.normal(0, 0.01, (count, 4)).cumsum(0)
    return table


def write_inputs(folder: Path, targets: int) -> None:
    """`3.evtrack` and `2.evtrack`: one session in those formats."""
    settings, tables = (
        Settings(ByDuration(WINDOW_US, WINDOW_US)),
        [random_walk(ROWS // targets, n) for n in range(targets)],
    )
    keyframe = Keyframe(0, Box(50, 50, 50, 50), settings, weights_sha256(settings.model))
    work = state_from_runs(SessionState(), ((f"fly {n}", keyframe, table) for n, table in enumerate(tables)))
    with open_recording(write_laps(folder / "laps.aedat4", one_lap(320, 240, 5000), LAPS, 320, 240)) as recording:
        write_session(folder / "3.evtrack", recording, work)
    with open_container(folder / "3.evtrack") as container:
        document = json.loads(container.document) | {"format_version": 2}
    for target, table in zip(document["targets"], tables, strict=True):
        rows = zip(*(table[name].tolist() for name in ("t_start_us", "t_us", "box", "score")), strict=True)
        target["boxes"][0]["rows"] = [
            f"{start_us},{end_us},{x:.3f},{y:.3f},{w:.3f},{h:.3f},{score:.4f},tracking"
            for start_us, end_us, (x, y, w, h), score in rows
        ]
    (folder / "2.evtrack").write_text(json.dumps(document, indent=2))


def waited_for_core_s() -> float:
    """How long this thread has been ready while other programs had the cores. Linux only."""
    return int(Path("/proc/thread-self/schedstat").read_text().split()[1]) / 1e9


def in_background(title: str, action: Callable[[], object]) -> None:
    def timed() -> None:
        action()
        cpu_s.append(time.thread_time())

    cpu_s, written_bytes = list[float](), psutil.Process().io_counters().write_chars
    thread, beats_s = threading.Thread(target=timed), [time.perf_counter() - waited_for_core_s()]
    thread.start()
    while thread.is_alive():
        time.sleep(0.001)
        beats_s.append(time.perf_counter() - waited_for_core_s())
    written_mb = (psutil.Process().io_counters().write_chars - written_bytes) / 1e6
    stall_ms = 1000 * max(np.diff(beats_s), default=0)
    print(f"  {title}: {cpu_s[0]:.3f} s of CPU, {written_mb:.3f} MB written, longest stall {stall_ms:.0f} ms")


def cpu_ms(action: Callable[[], object], times: int = 1) -> float:
    began_s = time.thread_time()
    for _ in range(times):
        action()
    return 1000 * (time.thread_time() - began_s) / times


def measure(path: Path) -> None:
    # As the window does.
    gc.freeze()
    # The first kernel makes Numba load, whatever is opened.
    in_background("open the recording alone", lambda: ReplaySession(path.with_name("laps.aedat4")).close())
    opened, before_mb = list[ReplaySession](), psutil.Process().memory_info().rss / 1e6
    in_background("open", lambda: opened.append(ReplaySession(path)))
    (session,) = opened
    autosave = session._storage.autosave.save_now
    in_background("the autosave's copy of the rows", autosave)
    session.rename_target("renamed")
    in_background("autosave after a rename", autosave)
    session.add_target()
    session.active, middle_us = 0, session.work.targets[0].end_us // 2
    session.seek(middle_us)
    edits: dict[str, Callable[[], object]] = {
        "mark absent": lambda: session.mark_absent(middle_us // 2, middle_us - 1000),
        "swap": lambda: session.swap_from_here(1),
        "join": lambda: session.join(1),
        "undo": session.undo,
        "next doubt": session.jump_to_doubt,
    }
    print("  on the window's thread: " + ", ".join(f"{title} {cpu_ms(edit):.1f} ms" for title, edit in edits.items()))
    in_background("autosave after those", autosave)
    in_background("save", lambda: session.save(path.with_stem("copy"), overwrite=True))

    def poll() -> object:
        session.tick(0)
        return (
            session.revision,
            session.has_unsaved_work,
            session.results_shown(),
            session.progress,
            session.is_complete,
        )

    print(f"  idle, polled {TICKS_PER_S} times a second: {cpu_ms(poll, 300) * TICKS_PER_S / 10:.2f} % of a core")
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    print(f"  memory: {peak_mb:.0f} MB at the peak, of which {before_mb:.0f} before opening")
    print(f"  close: {cpu_ms(session.close):.0f} ms")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["write", folder, targets]:
            write_inputs(Path(folder), int(targets))
        case ["measure", path]:
            measure(Path(path))
        case _:
            # A process for each step, so that its peak memory is its own.
            for count, version in ((1, 3), (10, 3), (1000, 3), (1, 2)):
                with tempfile.TemporaryDirectory() as scratch:
                    os.environ["XDG_STATE_HOME"] = scratch
                    print(f"{ROWS:,} rows of {count} target(s), format {version}", flush=True)
                    for step in (("write", scratch, str(count)), ("measure", f"{scratch}/{version}.evtrack")):
                        subprocess.run([sys.executable, __file__, *step], check=True)
