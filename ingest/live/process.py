"""The parent's end of one capture process."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import IO, Any

from evtrack.ingest.live.cameras import Listing
from evtrack.ingest.live.capture import LIST

# -P keeps a user's own modules in the working folder from shadowing ours.
CAPTURE_COMMAND = (sys.executable, "-P", "-m", "evtrack.ingest.live.capture")
TAIL_BYTES, MAX_CAUSE_LETTERS = 2**14, 300


class CaptureProcess:
    def __init__(self, address: str, ring_file: IO[bytes] | None, command: Sequence[str] = CAPTURE_COMMAND) -> None:
        # A file, because a pipe that nobody reads would block a talkative driver.
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [*command, address],
            stdin=ring_file or subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            **_apart_from_ctrl_c(),
        )
        self.pid = self._process.pid

    def messages(self) -> Generator[tuple[Any, ...], None, None]:
        """Until the process ends, and then a fault that says why. Any thread may `kill` it meanwhile."""
        assert self._process.stdout is not None
        try:
            while True:
                yield pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            yield "fault", f"The capture process crashed{self._last_words()}; check the camera and its cable."
        finally:
            self.kill()
            self._process.stdout.close()
            self._process.wait()
            self._errors.close()

    def kill(self) -> None:
        self._process.kill()

    def _last_words(self) -> str:
        """In brackets, the last line of its standard error that is no part of a stack trace; if there is one."""
        self._errors.seek(max(0, self._errors.seek(0, os.SEEK_END) - TAIL_BYTES))
        lines = self._errors.read().decode(errors="replace").splitlines()
        said = [line for line in lines if line[:1].strip() and not line.endswith(":")]
        return f" ({said[-1][:MAX_CAUSE_LETTERS]})" if said else ""


def find_cameras() -> Listing:
    with closing(CaptureProcess(LIST, None).messages()) as messages:
        kind, answer = next(messages)
    return answer if kind == "cameras" else Listing([], [answer.removesuffix(".")])


def _apart_from_ctrl_c() -> dict[str, Any]:
    """Popen's options for that. The parent stops the process in order, with nothing left in the ring."""
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW}
    return {"start_new_session": True}
