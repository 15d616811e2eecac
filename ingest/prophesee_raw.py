"""Prophesee RAW: `% key value` lines, then EVT 2.0 or EVT 3.0 words."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from evtrack.errors import RecordingError
from evtrack.events import EVENT_DTYPE, TRIGGER_DTYPE, Events, Triggers, join_events
from evtrack.ingest.prophesee_codecs import decode_evt2, decode_evt3, initial_state
from evtrack.ingest.recording import Recording
from evtrack.ingest.sensors import infer_sensor
from evtrack.ingest.text_header import read_header

BLOCK_WORDS = 2**17
# Decoder, word type and the most events that a word holds.
CODECS = {"2.0": (decode_evt2, np.dtype("<u4"), 1), "3.0": (decode_evt3, np.dtype("<u2"), 12)}
FORMAT_NAMES = {"EVT2": "2.0", "EVT21": "2.1", "EVT3": "3.0"}
# Older files state no geometry, but name the camera's plugin.
PLUGIN_SENSORS = {"gen31?_": (640, 480), "gen41?_|imx636": (1280, 720), "genx320": (320, 320)}


class RawRecording(Recording):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with path.open("rb") as file:
            lines = read_header(file, rb"% [ -~]{3}", b"% end")
            data_start = file.tell()
        header = {key.lower(): value.strip() for key, _, value in (line[2:].partition(" ") for line in lines)}
        version = FORMAT_NAMES.get(header.get("format", "").split(";")[0], header.get("evt"))
        if version not in CODECS:
            raise RecordingError(
                f"{path} is not Prophesee RAW with EVT 2.0 or 3.0 (its header names {version or 'no encoding'}); "
                "convert it to one of those, or to AEDAT4."
            )
        self.format = f"Prophesee RAW (EVT {version})"
        self._decoder, self._word, events_per_word = CODECS[version]
        self._scratch = np.zeros(BLOCK_WORDS * events_per_word, EVENT_DTYPE), np.zeros(BLOCK_WORDS, TRIGGER_DTYPE)
        largest_x, largest_y = self._index(data_start)
        self._set_sensor(*self._find_sensor(header, largest_x, largest_y))

    def triggers(self) -> Triggers:
        return self._triggers.copy()

    def _index(self, data_start: int) -> tuple[int, int]:
        """Decodes the file once, noting where each block can be resumed. Returns the largest x and y."""
        size = self.path.stat().st_size
        if (size - data_start) % self._word.itemsize:
            self._report_loss("The file is cut inside its last word.")
        self._blocks: list[tuple[int, NDArray[np.int64]]] = []
        state, spans_us, triggers, largest = initial_state(), [], [np.zeros(0, TRIGGER_DTYPE)], (0, 0)
        for offset in range(data_start, size, BLOCK_WORDS * self._word.itemsize):
            block = (offset, state.copy())
            events, block_triggers = self._decode(offset, state)
            triggers.append(block_triggers.copy())
            if len(events):
                self._blocks.append(block)
                spans_us.append((int(events["t_us"][0]), int(events["t_us"][-1])))
                largest = max(largest[0], int(events["x"].max())), max(largest[1], int(events["y"].max()))
        self._triggers = np.concatenate(triggers)
        self._set_blocks(spans_us)
        return largest

    def _find_sensor(self, header: dict[str, str], largest_x: int, largest_y: int) -> tuple[int, int]:
        stated = dict(re.findall(r"(width|height)=(\d{1,9})", header.get("format", "")))
        if len(stated) == 2:
            return int(stated["width"]), int(stated["height"])
        if geometry := re.fullmatch(r"(\d{1,9})x(\d{1,9})", header.get("geometry", "")):
            return int(geometry[1]), int(geometry[2])
        plugin = header.get("plugin_name", "")
        for pattern, (width, height) in PLUGIN_SENSORS.items():
            if re.search(pattern, plugin) and largest_x < width and largest_y < height:
                self._note(f"The file states no sensor size; {width}×{height} is assumed from its camera ({plugin}).")
                return width, height
        width, height, assumption = infer_sensor(largest_x, largest_y)
        self._note(assumption)
        return width, height

    def _read_block(self, block: int) -> Events:
        offset, state = self._blocks[block]
        return join_events([self._decode(offset, state.copy())[0]])

    def _decode(self, offset: int, state: NDArray[np.int64]) -> tuple[Events, Triggers]:
        """Views of the scratch arrays, valid until the next call."""
        events, triggers = self._scratch
        words = np.fromfile(self.path, self._word, BLOCK_WORDS, offset=offset)
        event_count, trigger_count = self._decoder(words, state, events, triggers)
        return events[:event_count], triggers[:trigger_count]
