"""Two programs, one session file."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from evtrack.errors import SaveConflictError
from evtrack.session import autosave
from evtrack.session.document import read_document
from support.sessions import draw


@pytest.fixture
def path(session):
    draw(session, 45)
    session.save(path := session.source.path.with_suffix(".evtrack"))
    return path


def names(path):
    return [target.name for target in read_document(path).work.targets]


def test_the_second_to_save_is_told_and_both_keep_their_work(path, session, open_session):
    second = open_session(path)
    session.rename_target("first's")
    second.rename_target("second's")
    session.save(path)
    (link := path.with_name("link.evtrack")).symlink_to(path)
    for spelling in (path, link, path.parent / ".." / "day" / path.name):
        with pytest.raises(SaveConflictError, match="changed by another program"):
            second.save(spelling, overwrite=True)
    assert (session.has_unsaved_work, second.has_unsaved_work) == (False, True)
    second.save(copy := path.with_name("copy.evtrack"))
    assert (names(path), names(copy), second.has_unsaved_work) == (["first's"], ["second's"], False)


def test_a_session_that_never_read_the_file_does_not_replace_it_unasked(path, session, open_session):
    with pytest.raises(SaveConflictError, match="already exists"):
        open_session(session.source.path).save(path)
    assert len(read_document(path).work.targets[0].table()) == 50


@pytest.mark.parametrize("is_deleted", [False, True])
def test_work_whose_file_is_replaced_counts_as_unsaved_and_is_autosaved(path, session, open_session, is_deleted):
    path.unlink() if is_deleted else open_session(session.source.path).save(path, overwrite=True)
    assert session.has_unsaved_work
    session.tick(0)
    session.tick(0)
    (warning,) = session.errors
    assert "another program" in str(warning)
    session.close(keep_autosave=True)
    (kept,) = autosave.abandoned_work()
    assert len(read_document(kept).work.targets[0].table()) == 50


def test_a_file_that_was_only_touched_or_deleted_is_no_conflict(path, session):
    path.write_bytes(path.read_bytes())
    assert not session.has_unsaved_work
    session.save(path)
    path.unlink()
    session.save(path)
    assert not session.has_unsaved_work and names(path) == ["target 1"]


def test_of_several_that_save_at_once_exactly_one_succeeds(path, open_session):
    sessions = [open_session(path) for _ in range(3)]
    together = threading.Barrier(len(sessions))

    def save(number):
        sessions[number].rename_target(str(number))
        together.wait()
        try:
            sessions[number].save(path)
        except SaveConflictError:
            return []
        return [str(number)]

    with ThreadPoolExecutor(len(sessions)) as pool:
        assert [name for saved in pool.map(save, range(len(sessions))) for name in saved] == names(path)
    assert sorted(entry.name for entry in path.parent.iterdir()) == ["ring.aedat4", "ring.evtrack"]


def test_each_program_has_its_own_autosave_and_only_one_can_claim_it(path, session, open_session):
    for number, each in enumerate((session, open_session(path))):
        each.rename_target(str(number))
        each.close(keep_autosave=True)
    first, second = sorted(autosave.abandoned_work(), key=names)
    assert (names(first), names(second), names(path)) == (["0"], ["1"], ["target 1"])
    claim = autosave.claim(first)
    assert (autosave.claim(first), autosave.abandoned_work()) == (None, [second])
    claim.release()
    opened = open_session(first)
    assert (opened.path, opened.has_unsaved_work) == (None, True), "an autosave is never a session's own file"


def test_tracking_a_session_leaves_its_file_to_the_window(path, session, cli):
    session.rename_target("edited meanwhile")
    assert cli("track", path)[0] == 0
    session.save(path)
    session.save(other := path.with_name("other.evtrack"))
    assert cli("track", path, "--out", other, "--overwrite")[0] != 0
    assert names(other) == ["edited meanwhile"]
