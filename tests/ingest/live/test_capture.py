"""The real capture process, against real servers and against cameras that misbehave."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import dv_processing as dv
import numpy as np
import psutil
import pytest

import evtrack
from evtrack.errors import DeviceError, SettingsError
from evtrack.events import GAP, RISING_EDGE, CameraFrame, join_events, make_events, make_triggers
from evtrack.ingest.formats.aedat4 import payloads
from evtrack.ingest.formats.aedat4.header import MAGIC, NO_INDEX, Stream, encode_header
from evtrack.ingest.formats.aedat4.packets import PACKET_HEADER
from evtrack.ingest.live import event_buffer
from evtrack.ingest.live.clock import LiveClock
from evtrack.ingest.live.device import CameraSettings
from evtrack.ingest.live.gathering import WindowEnds
from evtrack.ingest.live.gil import SWITCH_INTERVAL_S
from evtrack.ingest.live.inivation import DvInput
from evtrack.ingest.live.network import NetworkDevice
from evtrack.ingest.live.ring import RING_EVENTS, Ring, ring_file
from evtrack.ingest.live.source import LiveSource
from support.data import random_events, read_all, same_events, wait_for, write_aedat4
from support.faulty_stream import Fault, faulty_stream
from support.streams import SCRIPTED_CAPTURE, serving

EVENTS = random_events(30_000)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def scripted(script, **options):
    return LiveSource(f"camera:{script}", command=SCRIPTED_CAPTURE, **options)


def wait_for_data_after_reconnection(live):
    """The gaps do not tell: one counts from its start, and any pause of a busy machine is a doubted hole."""
    wait_for(lambda: "Reconnected; the gap is marked." in list(live.notices))
    wait_for(lambda: live.clock_restarts)


def test_a_served_recording_arrives_whole_and_no_faster_than_real_time(tmp_path):
    frames = [CameraFrame(t_us, np.full((260, 346), t_us % 251, np.uint8)) for t_us in (50_000, 150_000)]
    # A DAVIS's four marks of a frame, round one edge of a rig's own.
    triggers = make_triggers([50_000, 51_000, 60_000, 61_000, 62_000], [6, 8, RISING_EDGE, 9, 7])
    path = write_aedat4(tmp_path / "a.aedat4", EVENTS, frames=frames, triggers=triggers)
    began_s = time.monotonic()
    with serving(path, frames=True) as address, evtrack.open(address) as live:
        wait_for(lambda: live.health == "ended")
        assert time.monotonic() - began_s > 0.2
        assert same_events(read_all(live), EVENTS)
        assert same_events(
            read_all(live, 70_000, 90_000), EVENTS[(EVENTS["t_us"] >= 70_000) & (EVENTS["t_us"] < 90_000)]
        )
        assert np.array_equal(live.latest_frame(149_999).pixels, frames[0].pixels)
        assert (list(live.trigger_times_us), live.gaps.count, live.dropped_events) == ([60_000], 0, 0)


def test_time_rises_across_loops(tmp_path):
    with serving(write_aedat4(tmp_path / "a.aedat4", EVENTS), loop=True) as address, evtrack.open(address) as live:
        wait_for(lambda: live.received_events >= 3 * len(EVENTS))
        period_us = EVENTS["t_us"][-1] - EVENTS["t_us"][0] + 1
        assert np.array_equal(
            read_all(live)["t_us"][: 3 * len(EVENTS)],
            np.concatenate([EVENTS["t_us"] + k * period_us for k in range(3)]),
        )
        assert not live.gaps.count


def test_dv_reads_our_stream(tmp_path):
    """Through the same polling as a camera. The server is a process, because dv-processing holds the GIL."""
    path, port = write_aedat4(tmp_path / "a.aedat4", EVENTS), free_port()
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "evtrack", "serve", path, "--port", str(port)], stderr=subprocess.PIPE, text=True
    ) as server:
        assert f"tcp://127.0.0.1:{port}" in server.stderr.readline()
        assert {connection.laddr.ip for connection in psutil.Process(server.pid).net_connections()} == {"127.0.0.1"}
        device, pieces = DvInput(dv.io.NetworkReader("127.0.0.1", port), ""), []
        with pytest.raises(DeviceError, match="unplugged"):
            while True:
                pieces += [batch.events for batch in filter(None, [device.poll()])]
    assert server.returncode == 0
    assert same_events(join_events(pieces), EVENTS)


def test_we_read_dvs_stream():
    port = free_port()
    script = f"""
import time, dv_processing as dv
writer = dv.io.NetworkWriter("127.0.0.1", {port}, dv.io.Stream.EventStream(0, "events", "DVX", (64, 48)))
print(flush=True)
for t_us in range(0, 60_000_000, 10_000):
    store = dv.EventStore(); store.push_back(t_us, 63, 47, True); writer.writeEvents(store); time.sleep(0.01)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()
            with evtrack.open(f"tcp://127.0.0.1:{port}") as live:
                wait_for(lambda: live.received_events > 5)
                assert (live.info.name, live.width, live.height) == ("DVX", 64, 48)
                assert {event[1:] for event in read_all(live).tolist()} == {(63, 47, True)}
        finally:
            server.kill()


def test_a_stream_that_stalls_in_mid_packet_is_waited_for():
    content = payloads.encode_events(EVENTS[:100])
    packet, polled = PACKET_HEADER.pack(0, len(content)) + content, []
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as opener:
        opening = opener.submit(NetworkDevice, f"tcp://127.0.0.1:{listener.getsockname()[1]}")
        with listener.accept()[0] as server:
            header = encode_header([Stream(0, payloads.EVENTS, "a", 346, 260)], NO_INDEX, payloads.UNCOMPRESSED)
            server.sendall(header[len(MAGIC) :])
            for part in (packet[:3], packet[3:500]):
                server.sendall(part)
                polled.append(opening.result().poll())
            server.sendall(packet[500:])
            assert polled == [None, None] and same_events(wait_for(opening.result().poll).events, EVENTS[:100])


def test_a_missing_or_foreign_server_is_named():
    with pytest.raises(DeviceError, match="Cannot connect"):
        evtrack.open(f"tcp://127.0.0.1:{free_port()}")
    with pytest.raises(SettingsError, match="host and a port"):
        evtrack.open("tcp://127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        talker = threading.Thread(target=lambda: listener.accept()[0].sendall(b"SSH-2.0-something\r\n"))
        talker.start()
        with pytest.raises(DeviceError, match="does not send a DV event stream"):
            evtrack.open(f"tcp://127.0.0.1:{listener.getsockname()[1]}")
        talker.join()


@pytest.mark.parametrize(
    ("script", "notice"),
    [
        ("unplug", "unplugged"),
        ("abort", "crashed"),
        ("bug", "crashed (ValueError: a fault in evtrack itself)"),
        ("driver-error", "driver failed (UsbError: transfer failed)"),
        ("hang", "stopped answering"),
        ("freeze", "No data is arriving"),
    ],
)
def test_a_fault_is_reported_and_the_camera_reconnects_with_the_gap_marked(tmp_path, script, notice):
    with scripted(script, record_to=tmp_path / "r.aedat4") as live:
        wait_for_data_after_reconnection(live)
        assert notice in live.notices[0]
    with evtrack.open(tmp_path / "r.aedat4") as recording:
        assert len(read_all(recording)) == live.received_events
        (start_us, first_kind), (end_us, second_kind), *_ = recording.triggers().tolist()
        assert (first_kind, second_kind, live.gaps.end_us(start_us, start_us + 1)) == (GAP, GAP, end_us)
        assert (recording.assumptions, end_us - start_us > 400_000) == ([], True)


def test_what_a_stopped_capture_process_had_already_sent_does_not_end_its_gap(tmp_path, monkeypatch):
    read = Ring.read

    def read_once_too_late(ring, count):
        monkeypatch.setattr(Ring, "read", read)
        wait_for(lambda: live.health == "reconnecting")
        return read(ring, count)

    with scripted("steady", record_to=tmp_path / "r.aedat4") as live:
        wait_for(lambda: live.reaches(200_000))
        monkeypatch.setattr(Ring, "read", read_once_too_late)
        wait_for_data_after_reconnection(live)
    with evtrack.open(tmp_path / "r.aedat4") as recording:
        assert (live.gaps.count, recording.triggers()["kind"].tolist()) == (1, [GAP, GAP])


def test_a_quiet_camera_is_left_alone_and_its_own_clock_is_followed():
    with scripted("quiet") as live:
        assert live.wait_until(2_000_000, threading.Event())
        assert (live.health, list(live.notices), len(read_all(live, 400_000))) == ("running", [], 0)


def test_a_flood_is_dropped_counted_and_marked_and_memory_stays_bounded(monkeypatch):
    monkeypatch.setattr(event_buffer, "MAX_KEPT_EVENTS", 2_000_000)
    read = Ring.read
    monkeypatch.setattr(Ring, "read", lambda ring, count: time.sleep(count / 3e6) or read(ring, count))
    with scripted("flood") as live:
        wait_for(lambda: live.dropped_events and live.gaps.count)
        assert "faster than they can be taken" in live.notices[0]
        assert len(read_all(live)) <= 2_000_000


def test_the_gil_changes_hands_promptly_until_the_last_source_is_closed():
    usual_s = sys.getswitchinterval()
    with scripted("steady") as first, scripted("steady"):
        first.close()
        assert sys.getswitchinterval() == pytest.approx(SWITCH_INTERVAL_S, rel=0.02)
    assert sys.getswitchinterval() == pytest.approx(usual_s, rel=0.02)


def test_camera_settings_reach_the_camera_and_are_remembered():
    def row(live):
        return read_all(live)["y"][-1:].tolist()

    with scripted("steady") as live:
        live.configure(CameraSettings(3))
        wait_for(lambda: row(live) == [13])
    with scripted("steady") as live:
        wait_for(lambda: row(live) == [13])
        assert live.camera_settings == CameraSettings(3)


@pytest.mark.parametrize("script", ["steady", "hang"])
def test_the_capture_process_does_not_outlive_a_killed_application(script):
    code = (
        f"import time; from evtrack.ingest.live.source import LiveSource; s = LiveSource('camera:{script}', "
        f"command={SCRIPTED_CAPTURE}); time.sleep(0.6); print(s._process.pid, flush=True); time.sleep(99)"
    )
    with subprocess.Popen([sys.executable, "-P", "-c", code], stdout=subprocess.PIPE) as application:
        capture = psutil.Process(int(application.stdout.readline()))
        os.kill(application.pid, signal.SIGKILL)
    wait_for(lambda: not capture.is_running() or capture.status() == psutil.STATUS_ZOMBIE)


def test_the_ring_wraps():
    with ring_file() as file:
        writer, reader, events = Ring(file.fileno()), Ring(file.fileno()), random_events(RING_EVENTS // 3 + 1)
        for _ in range(4):
            writer.write(events)
            assert writer.room == RING_EVENTS - len(events)
            assert same_events(reader.read(len(events)), events)


def test_the_live_clock_never_runs_back_and_drops_strays():
    clock = LiveClock(10, 10)
    assert clock.order(make_events([500_000, 499_950, 500_010], [1, 2, 10], 0, True), 1.0)["t_us"].tolist() == [
        500_000,
        500_000,
    ]
    assert clock.order(make_events([7, 17], 1, 1, True), 1.5)["t_us"].tolist() == [1_000_001, 1_000_011]
    assert clock.restarts_us == [(500_000, 1_000_001)]
    assert [clock.reach(t_us, 1.6) for t_us in (10, 27)] == [None, 1_000_021]


def test_events_that_waited_on_their_way_are_known_to_be_late_but_a_paused_or_drifting_clock_is_not():
    def lateness_s(arrivals_s):
        """Of the last of packets that are 10 ms apart on the sensor's clock."""
        clock = LiveClock(10, 10)
        for index, arrival_s in enumerate(50 + arrivals_s):
            clock.order(make_events([7_000_000 + 10_000 * index], 0, 0, True), arrival_s)
        return arrival_s - clock.due_s(7_000_000 + 10_000 * index)

    due_s = np.arange(301) / 100
    starved_s, paused_s = np.maximum(due_s, 1.5 * due_s - 0.5), due_s + 0.5 * (due_s > 1)
    # A stall of 2 s, after which the data comes twice as fast as it was made.
    catching_up_s = np.where(due_s > 1, 2.5 + due_s / 2, due_s)
    assert [lateness_s(starved_s), lateness_s(catching_up_s)] == pytest.approx([1, 1], abs=0.01)
    assert [lateness_s(paused_s), lateness_s(due_s * 1.0002)] == pytest.approx([0, 0], abs=1e-6)


def test_a_served_packet_completes_its_millisecond_wherever_the_files_packets_end(tmp_path):
    events = make_events(np.arange(140_000) // 2, 0, 0, True)
    with serving(write_aedat4(tmp_path / "a.aedat4", events)) as address:
        device = NetworkDevice(address)
        with device._socket:
            packets = [wait_for(device.poll) for _ in range(70)]
    assert [(len(one.events), one.reached_us) for one in packets] == [(2000, 1000 * end) for end in range(1, 71)]


def test_a_trackers_windows_are_delivered_whole_also_after_the_clock_has_restarted():
    ends = WindowEnds(1000, 8000)
    with faulty_stream(EVENTS, (346, 260), [Fault(150_000, "restart", 0)]) as address, LiveSource(address) as live:
        with live.delivering_at(ends):
            wait_for(lambda: live.health == "ended")
        told, offset_us = live._ring.window_ends, live.t_last_us - EVENTS["t_us"][-1] + 150_000
        assert (live.clock_restarts, live.received_events) == (1, len(EVENTS))
        assert told.after(0) + offset_us == ends.after(offset_us)
