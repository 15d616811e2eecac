"""Times whole commands, each in a new process, beside Python's import of PyTorch."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from tempfile import TemporaryDirectory

from evtrack.errors import EvtrackError

IMPORT, TRACK = "import torch", "evtrack track"


def time_commands(track_arguments: Sequence[str], rounds: int) -> tuple[dict[str, float], float]:
    """Each command's shortest seconds, and those of a very first `track`, which has an empty cache of its own."""
    with TemporaryDirectory() as folder:
        track = "-m", "evtrack", "track", "--out", f"{folder}/track.csv", "--overwrite", *track_arguments
        commands = {IMPORT: ("-c", IMPORT), "evtrack --help": ("-m", "evtrack", "--help"), TRACK: track}
        first_s = _seconds(track, folder)
        # The commands take turns, so that a busy spell of the machine slows all alike.
        seconds = [{name: _seconds(words, folder) for name, words in commands.items()} for _ in range(rounds)]
    return {name: min(one[name] for one in seconds) for name in commands}, first_s


def _seconds(words: Sequence[str], cache_folder: str) -> float:
    began_s, environment = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": cache_folder}
    done = subprocess.run([sys.executable, "-P", *words], capture_output=True, env=environment)
    if done.returncode:
        raise EvtrackError(f"A timed command failed: {' '.join(done.stderr.decode(errors='replace').split())}")
    return time.perf_counter() - began_s
