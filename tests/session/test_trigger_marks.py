from contextlib import closing

from evtrack.events import GAP, PULSE, make_triggers
from evtrack.session.replay_session import ReplaySession
from support.data import ring_recording, wait_for


def test_the_timeline_has_a_rigs_pulse_without_the_marks_of_frames_and_gaps(tmp_path):
    triggers = make_triggers([10, 20, 30, 40, 50, 60], [6, 8, PULSE, 9, 7, GAP])
    with closing(ReplaySession(ring_recording(tmp_path, triggers=triggers))) as session:
        assert wait_for(lambda: session.trigger_times_us.tolist()) == [30]
