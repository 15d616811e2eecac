"""What was assumed or repaired in the recordings that a command opened, gathered so that each line is printed once."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evtrack.ingest.recording import Recording

# As in "Repaired stray times: 12.", which grows for as long as the recording is read.
RUNNING_TOTAL = re.compile(r": [\d,]+\.$")
MAX_NAMED_RECORDINGS = 3


class Assumptions:
    def __init__(self) -> None:
        self._open: list[Recording] = []
        self._waiting: dict[tuple[str, str], str] = {}
        self._shown: set[str] = set()

    def watch(self, recording: "Recording") -> None:
        # A dataset's closed recordings must not pile up in memory.
        self._collect(is_final=False)
        self._open.append(recording)

    def add(self, source: object, lines: Iterable[str]) -> None:
        """For a recording that another process, or an earlier run, has read."""
        for line in lines:
            self._waiting[str(source), RUNNING_TOTAL.sub("", line)] = line

    def is_new(self, message: str) -> bool:
        """Whether `message` is yet to be shown. From now on it counts as shown."""
        is_new = message not in self._shown
        self._shown.add(message)
        return is_new

    def take(self, is_final: bool = False) -> list[str]:
        """The lines not yet shown. Recordings with the same assumption share one."""
        self._collect(is_final)
        waiting, self._waiting = self._waiting, {}
        sources: dict[str, list[str]] = {}
        for (source, _), line in waiting.items():
            if self.is_new(f"{source}: {line}"):
                sources.setdefault(line, []).append(source)
        return [f"{_listed(names)}: {line}" for line, names in sources.items()]

    def _collect(self, is_final: bool) -> None:
        for recording in list(self._open):
            is_read = is_final or recording.closed
            lines = recording.assumptions
            self.add(recording.path, (line for line in lines if is_read or not RUNNING_TOTAL.search(line)))
            if is_read:
                self._open.remove(recording)


def _listed(names: list[str]) -> str:
    named = ", ".join(names[:MAX_NAMED_RECORDINGS])
    return named if len(names) <= MAX_NAMED_RECORDINGS else f"{named} and {len(names) - MAX_NAMED_RECORDINGS:,} more"
