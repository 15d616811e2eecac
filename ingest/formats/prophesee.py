"""Prophesee's RAW and DAT: `% key value` lines, then EVT 2.0 or EVT 3.0 words, or plain 8-byte records."""

import re
from typing import Any

import numpy as np

from evtrack.errors import RecordingError
from evtrack.events import EVENT_DTYPE, TRIGGER_DTYPE, join_events, make_events
from evtrack.ingest.formats.prophesee_codecs import HELD, STATE_WORDS, decode_evt2, decode_evt3
from evtrack.ingest.formats.text_header import read_header
from evtrack.ingest.scanned import Decoded, ScannedRecording, State

BLOCK_WORDS = 2**17
# Decoder, word type and the most events that a word holds.
CODECS: dict[str, tuple[Any, np.dtype[Any], int]] = {
    "2.0": (decode_evt2, np.dtype("<u4"), 1),
    "3.0": (decode_evt3, np.dtype("<u2"), 12),
}
FORMAT_NAMES = {"EVT2": "2.0", "EVT21": "2.1", "EVT3": "3.0"}
# Older files state no geometry, but name the camera's plugin.
PLUGIN_SENSORS = {"gen31?_": (640, 480), "gen41?_|imx636": (1280, 720), "genx320": (320, 320)}
DAT_DTYPE = np.dtype([("t_us", "<u4"), ("data", "<u4")])
# The event type (Event2d or EventCD) and the record size, which follow a DAT file's header.
DAT_MARKS = (b"\x00\x08", b"\x0c\x08")


class PropheseeRecording(ScannedRecording):
    def _open(self) -> None:
        with self.path.open("rb") as file:
            lines = read_header(file, rb"% [ -~]{3}", b"% end")
            data_start, mark = file.tell(), file.read(2)
        header = {key.lower(): value.strip() for key, _, value in (line[2:].partition(" ") for line in lines)}
        self._version = FORMAT_NAMES.get(header.get("format", "").split(";")[0], header.get("evt"))
        state = np.zeros(1 + STATE_WORDS, np.int64)
        if mark in DAT_MARKS and (self._version is None or "data" in header):
            if header.get("version") != "2":
                raise RecordingError(f"{self.path} is DAT of a version before 2; convert it with Prophesee's tools.")
            self.format, self._version, state[0] = "Prophesee DAT", None, data_start + len(mark)
        elif self._version in CODECS:
            # Until the first TIME_HIGH word the time is unknown, and events are dropped.
            self.format, state[:2] = f"Prophesee RAW (EVT {self._version})", (data_start, -1)
            most_events = BLOCK_WORDS * CODECS[self._version][2]
            self._scratch = np.zeros(most_events, EVENT_DTYPE), np.zeros(BLOCK_WORDS, TRIGGER_DTYPE)
        else:
            raise RecordingError(
                f"{self.path} is not Prophesee DAT with CD events, nor RAW with EVT 2.0 or 3.0 (its header names "
                f"{(self._version or 'no encoding')[:20]}); convert it to one of those, or to AEDAT4."
            )
        self._scan(state, self._stated_sensor(header))
        if held := self._index["last_state"][1 + HELD]:
            self._note(f"Repaired small steps back of the sensor's clock: {held:,}.")

    def _stated_sensor(self, header: dict[str, str]) -> tuple[int, int] | None:
        sides = header | dict(re.findall(r"(width|height)=(\d+)", header.get("format", "")))
        for text in (f"{sides.get('width')}x{sides.get('height')}", header.get("geometry", "")):
            if size := re.fullmatch(r"(\d{1,9})x(\d{1,9})", text, re.ASCII):
                return int(size[1]), int(size[2])
        plugin = header.get("plugin_name", "")[:80]
        for pattern, (width, height) in PLUGIN_SENSORS.items():
            if re.search(pattern, plugin):
                self._note(f"The file states no sensor size; {width}×{height} is assumed from its camera ({plugin}).")
                return width, height
        return None

    def _decode(self, state: State) -> Decoded:
        if self._version is None:
            records = self._without_zeroed(self._records(state, DAT_DTYPE, BLOCK_WORDS), state)
            data = records["data"]
            return Decoded(make_events(records["t_us"], data & 0x3FFF, data >> 14 & 0x3FFF, data >> 28 > 0))
        decode, word, _ = CODECS[self._version]
        events, triggers = self._scratch
        words = self._without_zeroed(self._records(state, word, BLOCK_WORDS), state)
        event_count, trigger_count = decode(words, state[1:], events, triggers)
        return Decoded(join_events([events[:event_count]]), triggers[:trigger_count])
