from dataclasses import replace

import cv2
import numpy as np
import pytest

from evtrack.boxes import Box
from evtrack.measuring.kinematics import kinematics
from evtrack.measuring.visits import ZoneWatcher, depth_in, visits
from evtrack.measuring.zones import Zone
from evtrack.results import plain_result
from support.tables import jitter, table_of

NEST = Zone.rectangle("nest", Box(100, 0, 50, 100))


def visits_of(xs, zone=NEST):
    return visits(kinematics(table_of(np.add(xs, 50j)), 0), zone)


def test_times_are_those_at_the_edges():
    (visit,) = visits_of(np.arange(0, 200, 8))
    assert (visit.entry_s, visit.dwell_s, visit.ended_by) == (pytest.approx(0.013), pytest.approx(0.00625), "exit")


def test_jitter_on_an_edge_is_one_visit():
    xs = np.r_[np.arange(80, 100), 100 + jitter(500, 0.7).real, np.arange(99, 80, -1)]
    assert np.count_nonzero(np.diff(xs >= 100)) > 100
    assert [visit.dwell_s for visit in visits_of(xs)] == [pytest.approx(0.5, abs=0.01)]


def test_a_visit_ends_where_the_target_is_lost_or_the_track_ends():
    assert [(round(1000 * a, 1), round(1000 * b, 1), end) for a, b, end in visits_of([120, 121, np.nan, 122, 123])] == [
        (0.5, 1.5, "lost"),
        (3.5, 4.5, "end"),
    ]
    assert [visit.ended_by for visit in visits_of([102, 101, 99])] == ["exit"]
    assert visits_of([90, np.nan, 160]) == visits_of([]) == []


def test_a_polygon_against_opencv():
    corners, points = jitter(9, 30, 1).astype(np.complex64), jitter(300, 30).astype(np.complex64)
    plain = [cv2.pointPolygonTest(corners.view("f4").reshape(-1, 2), (z.real, z.imag), True) for z in points.tolist()]
    assert np.allclose([depth_in(corners.astype(complex), z) for z in points.tolist()], plain, atol=1e-4)
    assert 10 < np.count_nonzero(np.array(plain) > 0) < 290


def test_row_by_row_gives_the_same_visits():
    zones, steps = [NEST, Zone("wedge", ((60, 0), (140, 50), (60, 100)))], np.arange(400)
    tables = {
        name: table_of(110 + 50j + 60 * np.sin(steps / n) + jitter(400, 1, n)) for name, n in (("a", 9), ("b", 14))
    }
    tables["a"]["box"][115:118] = np.nan
    rows = [replace(plain_result(table[step]), target=name) for step in steps for name, table in tables.items()]
    watcher = ZoneWatcher(zones)
    crossings = [crossing for row in rows for crossing in watcher.crossings(row)] + watcher.finish()
    for name, table in tables.items():
        for zone in zones:
            found = visits(kinematics(table, 0), zone)
            edges = [
                (kind, round(1e6 * t_s)) for one in found for kind, t_s in zip(("entry", "exit"), one, strict=False)
            ]
            assert len(found) > 3 and [one[2:] for one in crossings if one[:2] == (name, zone.name)] == edges
