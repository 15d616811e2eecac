"""Prophesee's ECF compression, which HDF5 has no filter for, through the optional evlib."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np

from evtrack.errors import RecordingError
from evtrack.ingest.tabular import Columns

ECF_FILTER = 0x8ECF
# evlib decodes whole files only, at some 40 bytes of memory an event.
MOST_ECF_EVENTS = 200_000_000


def decode_ecf(path: Path, rows: int) -> Columns:
    remedy = "put Prophesee's own ECF plugin on HDF5_PLUGIN_PATH, or open the original RAW file"
    if not find_spec("evlib"):
        raise RecordingError(f"{path} is compressed with Prophesee's ECF; pip install 'evtrack[ecf]', or {remedy}.")
    if rows > MOST_ECF_EVENTS:
        raise RecordingError(f"{path} has {rows:,} ECF events, and the limit is {MOST_ECF_EVENTS:,}; {remedy}.")
    import evlib

    try:
        table = evlib.load_events(str(path), sort=False).collect()
    except Exception as error:  # Its Rust core reports every fault as a plain exception.
        raise RecordingError(f"The ECF data in {path} cannot be decoded ({error}); {remedy}.") from error
    if len(table) != rows:
        raise RecordingError(f"Only {len(table):,} of the {rows:,} events in {path} could be decoded; {remedy}.")
    times_us = table["t"].dt.total_microseconds().to_numpy()
    return [times_us, table["x"].to_numpy(), table["y"].to_numpy(), np.greater(table["polarity"].to_numpy(), 0)]
