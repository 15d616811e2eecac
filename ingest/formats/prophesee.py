"""Prophesee's RAW and DAT: `% key value` lines, then EVT 2.0, 2.1 or 3.0 words, or plain 8-byte records."""

import re
from functools import partial
from typing import Any

import numpy as np

from evtrack.errors import RecordingError
from evtrack.events import make_events
from evtrack.ingest.formats.prophesee_codecs import (
    HELD,
    decode_evt2,
    decode_evt3,
    decode_evt21,
    initial_state,
)
from evtrack.ingest.formats.text_header import read_header
from evtrack.ingest.scanned import Decoded, ScannedRecording, State

BLOCK_WORDS = 2**17
CODECS: dict[str, tuple[Any, np.dtype[Any]]] = {
    "2.0": (decode_evt2, np.dtype("<u4")),
    "2.1": (decode_evt21, np.dtype("<u8")),
    "3.0": (decode_evt3, np.dtype("<u2")),
}
FORMAT_NAMES = {"EVT2": "2.0", "EVT21": "2.1", "EVT3": "3.0"}
# Older files state no geometry, but name the camera's plugin.
PLUGIN_SENSORS = {"gen31?_": (640, 480), "gen41?_|imx636": (1280, 720), "genx320": (320, 320)}
# The oldest give only the number of Prophesee's board, for which OpenEB assumes this encoding and sensor.
SYSTEMS = {
    str(number): system
    for system, numbers in {
        ("2.0", (640, 480)): (21, 23, 25, 28, 29, 33, 34, 35, 41, 151, 153, 161, 162),
        ("2.0", (1280, 720)): (26, 31, 39),
        ("3.0", (640, 480)): (40,),
        ("3.0", (1280, 720)): (30, 46, 48, 49, 50),
    }.items()
    for number in numbers
}
DAT_DTYPE = np.dtype([("t_us", "<u4"), ("data", "<u4")])
# The event type (Event2d or EventCD) and the record size, which follow a DAT file's header.
DAT_MARKS = (b"\x00\x08", b"\x0c\x08")


class PropheseeRecording(ScannedRecording):
    _uses_numba = True

    def _open(self) -> None:
        with self.path.open("rb") as file:
            lines = read_header(file, rb"% [ -~]{3}", b"% end")
            data_start, mark = file.tell(), file.read(2)
        header = {key.lower(): value.strip() for key, _, value in (line[2:].partition(" ") for line in lines)}
        version = FORMAT_NAMES.get(name := header.get("format", "").split(";")[0], header.get("evt") or name)
        is_prophesee = header.get("integrator_name", "Prophesee") == "Prophesee"
        system = SYSTEMS.get(header.get("system_id", "")) if is_prophesee else None
        self._codec = None
        if mark in DAT_MARKS and ("data" in header or not (version or system)):
            if header.get("version") != "2":
                raise RecordingError(f"{self.path} is DAT of a version before 2; convert it with Prophesee's tools.")
            self.format, data_start, system = "Prophesee DAT", data_start + len(mark), None
        else:
            if system and not version:
                version = system[0]
                self._note(f"The file states no encoding; EVT {version} is assumed from its system_ID.")
            self.format, self._codec = f"Prophesee RAW (EVT {version})", self._choose_codec(version, data_start, lines)
        self._scan(np.append(data_start, initial_state()), self._stated_sensor(header, system[1] if system else None))
        if held := self._index["last_state"][1 + HELD]:
            self._note(f"Repaired small steps back of the sensor's clock: {held:,}.")

    def _choose_codec(self, version: str, data_start: int, lines: list[str]) -> tuple[Any, np.dtype[Any]]:
        if version not in CODECS:
            raise RecordingError(
                f"{self.path} is not Prophesee DAT with CD events, nor RAW with EVT 2.0, 2.1 or 3.0 (its header names "
                f"{(version or 'no encoding')[:20]}); convert it to one of those, or to AEDAT4."
            )
        decode, word = CODECS[version]
        if version == "2.1":
            # Headers need not state the order of a word's halves, but a TIME_HIGH shows it: its other half is unused.
            data = self._file.read_at(data_start, 8 * BLOCK_WORDS)
            halves = np.frombuffer(data, "<u4", len(data) // 8 * 2).reshape(-1, 2)
            first, second = ((halves >> 28 == 0x8) & (halves[:, ::-1] == 0)).sum(axis=0)
            says_legacy = any(re.search("endianness[ =]legacy", line) for line in lines)
            decode = partial(decode, is_legacy=says_legacy if first == second else bool(first > second))
        return decode, word

    def _stated_sensor(self, header: dict[str, str], of_system: tuple[int, int] | None) -> tuple[int, int] | None:
        sides = header | dict(re.findall(r"(width|height)=(\d+)", header.get("format", "")))
        for text in (f"{sides.get('width')}x{sides.get('height')}", header.get("geometry", "")):
            if size := re.fullmatch(r"(\d{1,9})x(\d{1,9})", text, re.ASCII):
                return int(size[1]), int(size[2])
        plugin = header.get("plugin_name", "")[:80]
        of_plugin = next((size for pattern, size in PLUGIN_SENSORS.items() if re.search(pattern, plugin)), None)
        if sensor := of_plugin or of_system:
            camera = plugin if of_plugin else f"system_ID {header['system_id']}"
            self._note(
                f"The file states no sensor size; {sensor[0]}×{sensor[1]} is assumed from its camera ({camera})."
            )
        return sensor

    def _survey(self, state: State, needs_all: bool) -> Decoded:
        return self._decode(state, is_skim=not needs_all)

    def _decode(self, state: State, is_skim: bool = False) -> Decoded:
        if self._codec is None:
            records = self._without_zeroed(self._records(state, DAT_DTYPE, BLOCK_WORDS), state)
            data = records["data"]
            return Decoded(make_events(records["t_us"], data & 0x3FFF, data >> 14 & 0x3FFF, data >> 28 > 0))
        decode, word = self._codec
        if is_skim and decode is decode_evt3:
            decode = partial(decode, is_skim=True)
        return Decoded(*decode(self._without_zeroed(self._records(state, word, BLOCK_WORDS), state), state[1:]))
