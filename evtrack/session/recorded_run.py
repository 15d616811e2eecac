"""The rows of a live run that is being recorded, and the session that they become."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from evtrack.events import LATEST_US
from evtrack.files import unused_name
from evtrack.ingest.opening import open_recording
from evtrack.results import Result, Table, plain_result
from evtrack.session.building import state_from_runs
from evtrack.session.document import SUFFIX, write_session
from evtrack.session.loaded_models import weights_sha256
from evtrack.session.rows import Rows, within
from evtrack.session.runs import Keyframe, Origin
from evtrack.session.spans import Span
from evtrack.session.state import SessionState
from evtrack.settings import Settings


class RecordedRun:
    def __init__(self, recording_path: Path) -> None:
        self._path, self._rows = recording_path, defaultdict[str, Rows](Rows)
        self._keyframes = defaultdict[str, list[Keyframe]](list)

    def add(self, row: Result, keyframe: Keyframe) -> None:
        """`keyframe` is the box that the row was tracked from."""
        self._rows[row.target].append(row)
        if (keyframes := self._keyframes[row.target])[-1:] != [keyframe]:
            # A box that was drawn further back overrules the later ones.
            keyframes[:] = [*(one for one in keyframes if one.t_start_us < keyframe.t_start_us), keyframe]

    def add_unedited(self, row: Result, settings: Settings, is_detected: bool) -> None:
        """For a run in which each target's first row is its only box."""
        if keyframes := self._keyframes[row.target]:
            self.add(row, keyframes[0])
        elif row.box:
            origin: Origin = "detector" if is_detected else "operator"
            self.add(row, Keyframe(row.t_start_us, row.box, settings, weights_sha256(settings.model), origin))

    def rename(self, name: str, new_name: str) -> None:
        """An earlier target that had the new name keeps it, and this one's later rows carry it on."""
        if name in self._rows and new_name not in self._rows:
            self._rows[new_name], self._keyframes[new_name] = self._rows.pop(name), self._keyframes.pop(name)

    def save(self, like: SessionState) -> Path | None:
        """Writes the session beside the finished recording, unless that is empty. All but the targets is `like`'s."""
        with open_recording(self._path) as recording:
            if recording.t_first_us is None or recording.t_last_us is None:
                return None
            span_us = recording.t_first_us, recording.t_last_us + 1
            runs = ((name, *run) for name in self._rows for run in self._runs(name, span_us))
            write_session(path := unused_name(self._path.with_suffix(SUFFIX)), recording, state_from_runs(like, runs))
        return path

    def _runs(self, name: str, span_us: Span) -> Iterator[tuple[Keyframe, Table]]:
        keyframes, recorded = self._keyframes[name], within(self._rows[name].table, span_us)
        for keyframe, end_us in zip(keyframes, [*(one.t_start_us for one in keyframes[1:]), LATEST_US], strict=True):
            table = within(recorded, (keyframe.t_start_us, end_us))
            if not (first := next((row for row in map(plain_result, table) if row.box), None)):
                continue
            if keyframe.t_start_us < span_us[0]:
                # The box was drawn before the recording began.
                keyframe = replace(keyframe, t_start_us=first.t_start_us, box=first.box, origin="tracker")
            yield keyframe, within(table, (keyframe.t_start_us, end_us))
