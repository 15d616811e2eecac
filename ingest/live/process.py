"""The parent's end of one capture process."""

import pickle
import subprocess
import sys
from collections.abc import Iterator, Sequence
from typing import IO, Any

from evtrack.ingest.live.cameras import Found
from evtrack.ingest.live.capture import LIST

# -P keeps a user's own modules in the working folder from shadowing ours.
CAPTURE_COMMAND = (sys.executable, "-P", "-m", "evtrack.ingest.live.capture")


class CaptureProcess:
    def __init__(self, address: str, ring_file: IO[bytes] | None, command: Sequence[str] = CAPTURE_COMMAND) -> None:
        # Its own session keeps Ctrl-C away from it: the parent stops it in order, with nothing left in the ring.
        self._process = subprocess.Popen(
            [*command, address],
            stdin=ring_file or subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self.pid = self._process.pid

    def messages(self) -> Iterator[tuple[Any, ...]]:
        """Until the process ends. Any thread may `kill` it meanwhile."""
        assert self._process.stdout is not None
        try:
            while True:
                yield pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            return
        finally:
            self.kill()
            self._process.stdout.close()
            self._process.wait()

    def kill(self) -> None:
        self._process.kill()


def find_cameras() -> list[Found]:
    return [found for kind, *rest in CaptureProcess(LIST, None).messages() if kind == "cameras" for found in rest[0]]
