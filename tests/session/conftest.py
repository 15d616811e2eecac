import pytest

from evtrack.session.replay_session import ReplaySession
from support.data import ring_recording
from support.sessions import WINDOW


@pytest.fixture
def open_session():
    opened = []

    def make(path, **options):
        opened.append(ReplaySession(path, **options))
        return opened[-1]

    yield make
    for session in opened:
        session.close()


@pytest.fixture
def session(tmp_path, open_session):
    (tmp_path / "day").mkdir()
    session = open_session(ring_recording(tmp_path / "day"))
    session.change_settings(windowing=WINDOW)
    return session
