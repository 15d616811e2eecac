"""Format 3, and what an autosave writes."""

import numpy as np
import pytest

from evtrack.boxes import Box
from evtrack.errors import RecordingError
from evtrack.measuring.calibration import Calibration
from evtrack.results import ROW_DTYPE
from evtrack.session import autosave, blocks, containers
from evtrack.session.building import state_from_runs
from evtrack.session.document import read_document, write_session
from evtrack.session.runs import Keyframe
from evtrack.session.state import SessionState
from evtrack.settings import ByDuration, Detect, Settings
from support.data import FIXTURES
from support.sessions import description, show, stored_document

ROWS = 100_000


@pytest.fixture
def large(session, tmp_path, open_session):
    """A saved session with two targets of ROWS rows each."""
    keyframe, tables = Keyframe(0, Box(9, 9, 9, 9), Settings(ByDuration(5, 5)), ""), np.zeros((2, ROWS), ROW_DTYPE)
    tables["t_start_us"] = 5 * np.arange(ROWS)
    tables["t_us"], tables["box"] = tables["t_start_us"] + 5, np.random.default_rng(0).uniform(5, 50, (2, ROWS, 4))
    work = state_from_runs(SessionState(), [("a", keyframe, tables[0]), ("b", keyframe, tables[1])])
    write_session(tmp_path / "large.evtrack", session.source, work)
    return open_session(tmp_path / "large.evtrack")


def test_format_3_opens_whole(open_session):
    session = open_session(FIXTURES / "session-format-3.evtrack")
    work, (fly, found) = session.work, session.work.targets
    assert (work.calibration, work.detect) == (Calibration(0.25, "um", (80, 60), 30, True), Detect(8, 40))
    assert ([zone.name for zone in work.zones], work.range_us, work.orientation) == (["food"], (0, 90_000), (1, True))
    assert (fly.name, fly.colour, fly.absent, found.start_us) == ("fly", 4, ((10_000, 20_000),), 60_000)
    assert [keyframe.origin for keyframe in fly.keyframes + found.keyframes] == ["operator", "tracker"]
    table = np.concatenate([fly.table(), found.table()])
    assert table["t_us"].tolist() == list(range(10_000, 100_000, 10_000)) and session.is_complete
    assert table["box"][3].tolist() == [24, 30, 24, 24] and table["state"].tolist() == [0, 3, *[0] * 7]


def test_any_damage_to_a_file_is_noticed_or_changes_nothing(tmp_path):
    whole, path = (FIXTURES / "session-format-3.evtrack").read_bytes(), tmp_path / "a.evtrack"
    wanted, rng, refused = (
        description(read_document(FIXTURES / "session-format-3.evtrack").work),
        np.random.default_rng(0),
        0,
    )
    flipped = [np.frombuffer(whole, np.uint8).copy() for _ in range(0, len(whole), 5)]
    for number, content in enumerate(flipped):
        content[5 * number] ^= 1 << rng.integers(8)
    for content in [*flipped, *(whole[:size] for size in range(0, len(whole), 97))]:
        path.write_bytes(bytes(content))
        try:
            assert description(read_document(path).work) == wanted
        except RecordingError:
            refused += 1
    assert refused > 0.8 * len(flipped)


def test_rows_are_never_read_from_outside_the_session_nor_without_limit(large, monkeypatch):
    with stored_document(large.path) as document:
        document["targets"][0]["boxes"][0]["rows"] *= 3
    monkeypatch.setattr(containers, "MAX_SESSION_BYTES", large.path.stat().st_size)
    with pytest.raises(RecordingError, match="its rows are larger than the limit"):
        read_document(large.path)
    with stored_document(large.path) as document:
        document["targets"][0]["boxes"][0]["rows"] = ["../large.evtrack"]
    with pytest.raises(RecordingError, match="no valid names"):
        read_document(large.path)


def test_old_formats_give_the_same_rows_however_their_text_is_parted(monkeypatch, tmp_path):
    text = (FIXTURES / "session-format-2.evtrack").read_text().replace('"fly"', r'"\"rows\": [ ]"')
    (path := tmp_path / "a.evtrack").write_text(text, encoding="utf-8-sig", newline="\r\n")
    (wanted,) = read_document(FIXTURES / "session-format-2.evtrack").work.targets
    monkeypatch.setattr(containers, "TEXT_PART_BYTES", 100)
    (target,) = read_document(path).work.targets
    assert (target.name, target.table().tobytes()) == ('"rows": [ ]', wanted.table().tobytes())


def test_an_autosave_reads_and_writes_only_the_rows_that_changed(large, monkeypatch):
    def encode(block):
        encoded.append(len(block))
        return plain_encode(block)

    large._storage.autosave.save_now()
    assert autosave.abandoned_work() == [] and not list(autosave.autosave_folder().glob("*.evtrack"))
    encoded, plain_encode = [], blocks.encode
    for module in (blocks, autosave):
        monkeypatch.setattr(module, "encode", encode)
    large.rename_target("renamed")
    large.mark_absent(1000, 90_000)
    large._storage.autosave.save_now()
    assert encoded == []
    show(large, 250_000)
    large.swap_from_here(1)
    large._storage.autosave.save_now()
    assert 0 < sum(encoded) < ROWS / 4
    large.remove_target()
    large.close(keep_autosave=True)
    (kept,) = autosave.abandoned_work()
    assert description(read_document(kept).work) == description(large.work)
    sizes = [block.stat().st_size for block in containers.rows_folder(kept).iterdir()]
    assert sum(sizes) <= 1.5 * ROWS * blocks.STORED_ROW.itemsize, "the removed target's rows are gone"


def test_an_autosave_with_damaged_rows_is_refused_and_rows_without_one_are_cleared(large):
    large.rename_target("renamed")
    large.close(keep_autosave=True)
    (kept,) = autosave.abandoned_work()
    block = next(containers.rows_folder(kept).iterdir())
    block.write_bytes(bytes(block.stat().st_size))
    with pytest.raises(RecordingError, match="its rows are damaged"):
        read_document(kept)
    kept.unlink()
    assert autosave.abandoned_work() == [] and not containers.rows_folder(kept).exists()
