import pytest

from evtrack.session.replay_session import ReplaySession
from support.data import ring_events, ring_recording, write_aedat4
from support.scenes import merged
from support.sessions import HIGH_PATH, LOW_PATH, WINDOW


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


@pytest.fixture
def two_rings(tmp_path, open_session):
    events = merged(ring_events(LOW_PATH), ring_events(HIGH_PATH, seed=1))
    return open_session(write_aedat4(tmp_path / "two.aedat4", events, 160, 120))
