import numpy as np
import pytest

from evtrack.boxes import Box
from evtrack.events import join_events, make_events
from evtrack.ingest.opening import open_recording
from evtrack.representations.filters import FilteredEvents, add_counts, find_hot_pixels
from evtrack.settings import Filters
from support.data import RING_PATH, random_events, read_all, ring_events, same_events, write_aedat4


def plain_filter(events, filters):
    last_us, kept = {}, []
    for t_us, x, y, _ in events.tolist():
        blocked = any(region.touches(Box(x, y, 1, 1)) for region in filters.excluded)
        rested = t_us - last_us.get((x, y), -(10**9)) >= (filters.refractory_us or 0)
        near_us = max(last_us.get((x + dx, y + dy), -(10**9)) for dx in (-1, 0, 1) for dy in (-1, 0, 1) if dx or dy)
        kept.append(not blocked and rested and (not filters.noise_us or t_us - near_us <= filters.noise_us))
        if not blocked:
            last_us[x, y] = t_us
    return events[kept]


@pytest.mark.parametrize(
    "filters", [Filters(noise_us=900), Filters(refractory_us=9000), Filters(False, 3000, 2000, (Box(5, 5, 10.5, 8),))]
)
def test_filters_equal_their_twin_also_after_a_seek(tmp_path, filters):
    events = random_events(4000, 30, 20)
    wanted = plain_filter(events, filters)
    assert 0 < len(wanted) < len(events)
    with open_recording(write_aedat4(tmp_path / "a.aedat4", events, 30, 20, packet_events=333)) as recording:
        for start_us in (0, 77_777):
            assert same_events(
                read_all(FilteredEvents(recording, filters), start_us), wanted[wanted["t_us"] >= start_us]
            )


def test_hot_pixels_go_and_the_object_stays(tmp_path):
    scene = ring_events(RING_PATH)
    scene = scene[scene["y"] > 6]
    events = join_events([scene, *(make_events(range(0, 500_000, 4000), x, 3, True) for x in (20, 21, 159))])
    with open_recording(
        write_aedat4(tmp_path / "a.aedat4", events[np.argsort(events["t_us"], kind="stable")], 160, 120)
    ) as recording:
        assert same_events(read_all(FilteredEvents(recording, Filters(hot_pixels=True)), 0), scene)


@pytest.mark.parametrize("count", [2_500_000, 4_900_000])
def test_hot_pixels_are_found_in_a_busy_scene(count):
    hot = [make_events(np.zeros(3000), x, y, True) for x, y in ((20, 3), (21, 3), (200, 100))]
    found = find_hot_pixels([random_events(count), *hot], 346, 260)
    assert np.argwhere(found).tolist() == [[3, 20], [3, 21], [100, 200]]


def test_counting_equals_its_twin():
    events, counts = random_events(9000, 4, 3), np.zeros((3, 4), np.float32)
    add_counts(counts, events)
    assert np.array_equal(counts.ravel(), np.bincount(events["y"] * 4 + events["x"]))
