"""A session measures as the command line does, also across a correction."""

import csv
from pathlib import Path

import numpy as np

from evtrack.session.exporting import export_table
from support.data import RING_PATH, ring_box
from support.sessions import draw


def velocities(session):
    export_table("track", session.source, session.work, Path("session.csv"), id)
    rows = csv.DictReader(Path("session.csv").read_text().splitlines())
    return np.array([complex(float(row["vx_px_s"]), float(row["vy_px_s"])) for row in rows])


def test_the_csv_is_the_command_lines_and_a_correction_makes_no_jump(session, cli):
    draw(session, 0)
    before, box = velocities(session), ",".join(map(str, ring_box(RING_PATH[0])))
    assert cli("track", session.source.path, "--box", box, "--window", "10ms", "--out", "direct.csv")[0] == 0
    assert Path("direct.csv").read_text() == Path("session.csv").read_text()
    # Two rows' way off the course.
    draw(session, 20, ring_box(RING_PATH[20] + 4j))
    assert np.abs(velocities(session) - before)[15:25].max() < 0.15 * abs(before[20])
