import re
import time

import numpy as np
import pytest

from evtrack.events import RISING_EDGE, make_events, make_triggers
from evtrack.pipeline.camera_check import _clock_ratio
from evtrack.representations.filters import add_counts
from support.data import write_aedat4
from support.faulty_stream import Fault, faulty_stream
from support.scenes import SENSOR, merged
from support.streams import serving


def second_of_noise():
    """Two events for each pixel, and two hot pixels."""
    rng, count = np.random.default_rng(0), 2 * SENSOR[0] * SENSOR[1]
    noise = make_events(*(rng.integers(0, top, count) for top in (1_000_000, *SENSOR, 2)))
    return merged(noise, *(make_events(np.arange(0, 10**6, step), x, 7, True) for x, step in ((5, 1000), (90, 500))))


def findings(printed):
    return {line[:13].strip(): line[13:] for line in printed.splitlines()}


def test_the_check_finds_what_was_put_into_a_stream(cli, tmp_path):
    triggers = make_triggers([100_000, 200_000, 300_000], [RISING_EDGE, 6, RISING_EDGE])
    with serving(
        write_aedat4(tmp_path / "a.aedat4", second_of_noise(), *SENSOR, triggers=triggers), frames=True
    ) as address:
        status, printed, _ = cli("doctor", address, "--duration", "100s")
    found = findings(printed)
    rate, noise = (float(found[name].split()[0].replace(",", "")) for name in ("rate", "noise"))
    assert (status, rate, noise) == (0, pytest.approx(41_400, rel=0.01), pytest.approx(2, rel=0.05))
    assert re.match(r"2, with 7\.[23]% of the events; most at \(90, 7\), \(5, 7\)", found["hot pixels"])
    assert found["drops"].startswith("0 events dropped, 0 gaps") and found["clock"].endswith("0 restarts")
    assert (found["triggers"], found["frames"]) == ("2 external edges and pulses", "none")


def test_the_check_counts_a_restart_and_its_gap(cli):
    with faulty_stream(second_of_noise(), SENSOR, [Fault(500_000, "restart", 0)]) as address:
        found = findings(cli("doctor", address, "--duration", "100s")[1])
    assert int(re.search(r"1 gaps; the longest wait for data was (\d+) ms", found["drops"])[1]) > 400
    assert found["clock"].endswith("1 restarts")


def test_late_packets_do_not_bend_the_clocks_rate():
    sensor_s = np.arange(500) * 0.02
    late_s = np.random.default_rng(0).exponential(0.02, 500) * (np.arange(500) % 10 > 0)
    assert _clock_ratio(sensor_s / 1.002 + late_s, sensor_s) == pytest.approx(1.002, abs=1e-4)


def test_a_file_is_no_camera(refusal):
    assert "use evtrack info" in refusal("doctor", "a.aedat4")


def test_a_slow_compiler_takes_nothing_from_the_check(cli, monkeypatch):
    first_call_s = [1]

    def compiled_late(counts, events):
        time.sleep(first_call_s.pop() if first_call_s else 0)
        add_counts(counts, events)

    monkeypatch.setattr("evtrack.pipeline.camera_check.add_counts", compiled_late)
    with faulty_stream(second_of_noise(), SENSOR, []) as address:
        found = findings(cli("doctor", address, "--duration", "900ms")[1])
    assert float(re.search(r"over ([.\d]+) s", found["rate"])[1]) >= 0.3


def test_the_versions_are_given_also_when_the_source_does_not_open(cli):
    with faulty_stream(second_of_noise(), (0, 0), []) as address:
        status, printed, _ = cli("doctor", address)
    assert (status, list(findings(printed))) == (1, ["evtrack", "drivers"])
