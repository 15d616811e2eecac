"""Text in an archive."""

import tempfile

from evtrack.ingest.formats import archives
from evtrack.ingest.formats.text import TextRecording
from evtrack.ingest.shared_file import SharedFile


class PackedTextRecording(TextRecording):
    format = "packed text"
    own_options = (*TextRecording.own_options, "camera")

    def _open_text(self) -> SharedFile:
        unpacked = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._is_cut = not archives.unpack(self.path, unpacked, self._progress, self._choose_member)
        if self._is_cut:
            self._report_loss("The archive is cut or damaged; what comes before that is read.")
        if not unpacked.tell():
            raise self._fault("unpacks to nothing")
        return SharedFile(unpacked)

    def _choose_member(self, names: list[str], others: list[str]) -> int:
        chosen = self._choose_camera(names, "text files")
        self._unread += [f"the file {name}" for name in names + others if name != names[chosen]]
        return chosen
