"""Where Windows and macOS differ from Linux. Each test plays the other system's part."""

import socket
import subprocess
import sys
from unittest import mock

import pytest

import evtrack
from evtrack.errors import DeviceError, OutputError
from evtrack.ingest.live import process
from evtrack.ingest.live.network import NetworkDevice
from evtrack.ingest.live.server import StreamServer
from evtrack.ingest.live.source import LiveSource
from support.data import ring_recording, wait_for
from support.streams import serving

# As CPython's mmapmodule.c does on Windows.
CAPTURE_WHERE_0_IS_ANONYMOUS = """
import mmap, sys
from evtrack.ingest.live import capture
real = mmap.mmap
mmap.mmap = lambda descriptor, length: real(descriptor or -1, length)
capture.main(sys.argv[1])
"""


def test_events_arrive_where_descriptor_0_cannot_be_mapped(tmp_path):
    command = sys.executable, "-P", "-c", CAPTURE_WHERE_0_IS_ANONYMOUS
    with serving(ring_recording(tmp_path)) as address, LiveSource(address, command=command) as live:
        wait_for(lambda: live.received_events or live.notices)
        assert (live.received_events > 0, list(live.notices)) == (True, [])


def test_why_the_capture_process_cannot_start_is_shown():
    with pytest.raises(DeviceError, match=r"crashed \(ModuleNotFoundError: No module named 'absent'\)"):
        LiveSource("camera", command=(sys.executable, "-c", "import absent"))


@pytest.mark.parametrize(
    ("platform", "wanted"), [("win32", {"creationflags": 0x08000200}), ("darwin", {"start_new_session": True})]
)
def test_ctrl_c_is_kept_from_the_capture_process(monkeypatch, platform, wanted):
    monkeypatch.setattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0x200, raising=False)
    monkeypatch.setattr(subprocess, "CREATE_NO_WINDOW", 0x08000000, raising=False)
    monkeypatch.setattr(subprocess, "Popen", mock.Mock())
    monkeypatch.setattr(process, "sys", mock.Mock(platform=platform))
    process.CaptureProcess("camera", None)
    options = subprocess.Popen.call_args.kwargs
    options["stderr"].close()
    assert {name: value for name, value in options.items() if not name.startswith("std")} == wanted


@pytest.mark.parametrize("platform", ["win32", sys.platform])
def test_a_second_server_cannot_take_the_port(tmp_path, monkeypatch, platform):
    monkeypatch.setattr("evtrack.ingest.live.server.sys", mock.Mock(platform=platform))
    with evtrack.open(ring_recording(tmp_path)) as recording, StreamServer(recording, "127.0.0.1", 0) as first:
        assert bool(first.socket.getsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR)) == (platform != "win32")
        with pytest.raises(OutputError, match="choose another port"):
            StreamServer(recording, "127.0.0.1", first.server_address[1])


def test_a_vanished_server_is_probed_for_where_the_option_has_the_macs_name(tmp_path, monkeypatch):
    idle = getattr(socket, "TCP_KEEPIDLE", None) or socket.TCP_KEEPALIVE
    monkeypatch.delattr(socket, "TCP_KEEPIDLE", raising=False)
    monkeypatch.setattr(socket, "TCP_KEEPALIVE", idle, raising=False)
    with serving(ring_recording(tmp_path)) as address, NetworkDevice(address)._socket as connection:
        assert connection.getsockopt(socket.IPPROTO_TCP, idle) == 1
