"""A session knows its recording by content."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from evtrack.errors import EvtrackWarning, MissingRecordingError, RecordingError
from evtrack.ingest.opening import open_recording
from evtrack.ingest.options import ReadOptions
from evtrack.session import fingerprint as fingerprints
from evtrack.session.document import read_document, read_session, write_session
from evtrack.session.fingerprint import fingerprint
from evtrack.session.state import SessionState
from support.checkpoints import save_pictures
from support.data import FIXTURES, RING_PATH, random_events, ring_box, ring_events, ring_recording
from support.formats import WRITERS
from support.sessions import description, stored_document


def make_file(folder, variant=0):
    """Its variants have one name, size, sensor and first time, and differ in one event in the middle."""
    folder.mkdir(exist_ok=True)
    events = np.array([(100 * t, t % 64, t % 48, t % 2) for t in range(4000)], [(name, "i4") for name in "txyp"])
    events["x"][2001] += variant
    np.save(folder / "trial.npy", events)
    return folder / "trial.npy"


def make_images(folder, variant=0):
    folder.mkdir(exist_ok=True)
    pictures = np.full((9, 24, 32, 3), 255, np.uint8)
    pictures[:, 3, 3], pictures[4, 9, 9 + variant] = 0, 0
    return save_pictures(folder / "trial", pictures)


def save_session(recording_path):
    with open_recording(recording_path) as recording:
        write_session(path := recording_path.parent / "a.evtrack", recording, SessionState())
    return path


def recording_of(session_path):
    with read_session(session_path)[0] as recording:
        return recording.path


@pytest.mark.parametrize("make", [make_file, make_images])
def test_a_session_moved_beside_a_namesake_finds_the_original_or_nothing(tmp_path, make, refusal):
    original, namesake = make(tmp_path / "monday"), make(tmp_path / "tuesday", variant=1)
    path = save_session(original).rename(namesake.with_name("a.evtrack"))
    assert recording_of(path) == original
    shutil.rmtree(original.parent)
    assert f"{namesake} is not the recording" in refusal("track", path)
    shutil.rmtree(namesake) if namesake.is_dir() else namesake.unlink()
    assert "is not there" in refusal("track", path)


@pytest.mark.parametrize("make", [make_file, make_images])
def test_a_renamed_copy_is_found_also_when_another_has_taken_its_name(tmp_path, make):
    path = save_session(original := make(tmp_path / "monday"))
    renamed = original.rename(original.with_stem("fly 7"))
    make(tmp_path / "monday", variant=1)
    assert recording_of(path) == renamed
    shutil.copytree(path.parent, tmp_path / "archive", copy_function=shutil.copy)
    shutil.rmtree(path.parent)
    assert recording_of(tmp_path / "archive" / path.name) == tmp_path / "archive" / renamed.name


def test_only_a_folders_images_count(tmp_path):
    pictures = np.arange(3, dtype=np.uint8).reshape(3, 1, 1, 1) * np.ones((3, 4, 4, 3), np.uint8)
    events, camera = (save_pictures(tmp_path / name, pictures) for name in ("event_imgs", "vis_imgs"))
    before = fingerprint(tmp_path)
    for addition in ("groundtruth.txt", "plot.png", "event_imgs/notes.txt", "event_imgs/.hidden.png"):
        (tmp_path / addition).write_text("added")
    assert before.matches(tmp_path)
    first, second, _ = sorted(camera.iterdir())
    first.rename(second.with_stem(second.stem + "a"))
    assert not before.matches(tmp_path)
    assert not before.matches(events)


def test_a_large_recording_is_sampled_from_end_to_end(tmp_path):
    size_bytes = 2**30
    with (path := tmp_path / "sparse").open("wb", buffering=0) as file:
        file.truncate(size_bytes)
        known = fingerprint(path)
        for place in (0, size_bytes - 1, 64 * (size_bytes - fingerprints.SAMPLE_BYTES) // 127):
            for value, is_same in ((b"\1", False), (b"\0", True)):
                file.seek(place)
                file.write(value)
                assert known.matches(path) == is_same
    path.unlink()


def test_the_rule_for_fingerprints_has_not_changed(tmp_path):
    """Stored sessions rely on it. Samples cross from one file into the next here."""
    (tmp_path / "img").mkdir()
    for number in range(150):
        (tmp_path / "img" / f"{number}.bmp").write_bytes(bytes(range(number, 251)) * 1300)
    assert fingerprint(tmp_path).sha256 == "3b8d2377ed63991701e91a6550bcdf017a9bc38e9c03550e377cf89533c89b68"


def test_a_recording_replaced_while_it_is_open_does_not_become_the_sessions(tmp_path, open_session):
    session = open_session(original := make_file(tmp_path / "monday"))
    make_file(tmp_path / "tuesday", variant=1).replace(original)
    session.save(tmp_path / "a.evtrack")
    with pytest.raises(MissingRecordingError, match="has changed since"):
        read_session(tmp_path / "a.evtrack")


def test_the_operator_may_choose_a_recording_with_the_same_sensor_and_start(tmp_path, open_session):
    path, edited = save_session(make_file(tmp_path / "monday")), make_file(tmp_path / "tuesday", variant=1)
    session = open_session(path, chosen_recording=edited)
    assert session.has_unsaved_work
    session.save(path)
    assert recording_of(path) == edited
    with pytest.raises(MissingRecordingError, match="is not the recording"):
        open_session(path, chosen_recording=ring_recording(tmp_path))


def test_format_1_opens_whole_and_is_saved_as_format_3_with_nothing_lost(tmp_path, open_session):
    recording, path = ring_recording(tmp_path), Path(shutil.copy(FIXTURES / "session-format-1.evtrack", tmp_path))
    old = json.loads(path.read_text())
    with pytest.warns(EvtrackWarning, match="only by its name"):
        session = open_session(path)
    assert [(target.name, len(target.segments), len(target.table())) for target in session.work.targets] == [
        ("target 1", 2, 10),
        ("second", 1, 5),
    ]
    keyframe = session.work.targets[1].segments[0].keyframe
    assert (keyframe.box, keyframe.settings.model.name) == (ring_box(RING_PATH[45]), "sttrack")
    session.save(path)
    saved = read_document(path).work
    assert description(saved) == description(session.work) and saved.calibration.mm_per_px == old["mm_per_px"]
    lines = [line.split(",") for target in old["targets"] for box in target["boxes"] for line in box["rows"]]
    rows = np.concatenate([run.table() for run in saved.runs])
    assert rows["box"].tolist() == [list(map(float, cells[2:6])) for cells in lines]
    assert read_document(path).source.content == fingerprint(recording)


def test_format_1_does_not_choose_between_two_recordings_that_fit(tmp_path):
    path = save_session(original := make_file(tmp_path / "monday"))
    with stored_document(path) as document:
        del document["source"]["content"]
    copy = make_file(tmp_path / "tuesday")
    (moved := copy.with_name(path.name)).write_text(json.dumps(document | {"format_version": 1}))
    for content in (original.read_bytes(), b"\0no recording"):
        original.write_bytes(content)
        with pytest.warns(EvtrackWarning, match="only by its name"):
            assert recording_of(moved) == copy
    make_file(original.parent, variant=1)
    with pytest.raises(MissingRecordingError, match=r"does not say whether .*tuesday.* or .*monday"):
        read_session(moved)


def test_format_1_keeps_the_time_unit_that_its_rows_were_tracked_with(tmp_path, open_session):
    """The times are whole milliseconds, which format 1 took for microseconds."""
    events = ring_events(RING_PATH)
    table = np.column_stack([events["t_us"] // 1000, events["x"], events["y"], events["on"]])
    np.savetxt(tmp_path / "ring.txt", table, "%d", header="160 120", comments="")
    document = json.loads((FIXTURES / "session-format-1.evtrack").read_text())
    document["source"] |= {"path": "ring.txt", "read": {"sensor": [160, 120]}}
    (path := tmp_path / "a.evtrack").write_text(json.dumps(document))
    with pytest.warns(EvtrackWarning, match="only by its name"):
        session = open_session(path)
    session.save(path)
    assert session.source.t_last_us == open_session(path).source.t_last_us == 499


def test_format_2_opens_whole(open_session):
    session = open_session(FIXTURES / "session-format-2.evtrack")
    assert session.source.path.samefile(FIXTURES / "session-format-2.aedat4")
    (target,) = session.work.targets
    assert [(len(one.table), one.is_earlier) for one in target.pieces()] == [(4, False), (2, False), (4, True)]
    assert (target.name, session.work.calibration.mm_per_px, session.is_complete) == ("fly", 0.25, False)


def test_a_session_with_a_zeroed_stretch_is_refused(tmp_path):
    whole = (FIXTURES / "session-format-2.evtrack").read_bytes()
    for place in range(0, len(whole) - 8, 7):
        (tmp_path / "a.evtrack").write_bytes(whole[:place] + bytes(8) + whole[place + 8 :])
        with pytest.raises(RecordingError, match="not a readable session"):
            read_document(tmp_path / "a.evtrack")


@pytest.mark.parametrize("name", ["ros2 folder", "npz folder"])
def test_a_folder_of_parts_is_known_by_its_parts(tmp_path, name):
    for seed in range(2):
        WRITERS[name](tmp_path / str(seed), random_events(seed=seed))
    assert fingerprint(tmp_path / "0").matches(tmp_path / "0") and not fingerprint(tmp_path / "0").matches(
        tmp_path / "1"
    )


def test_a_session_opens_although_its_tables_unit_is_now_asked_about(tmp_path):
    WRITERS["npz"](path := tmp_path / "a.npz", random_events(500, length_us=50_000))
    with open_recording(path, ReadOptions(time_unit="us")) as recording:
        recording.options = ReadOptions()
        write_session(tmp_path / "a.evtrack", recording, SessionState())
    assert recording_of(tmp_path / "a.evtrack") == path
