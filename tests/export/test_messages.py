"""What a rig receives."""

import errno
import io
import json
import math
import signal
import struct
from dataclasses import replace
from unittest import mock

import pytest

from evtrack.boxes import Box
from evtrack.errors import EvtrackWarning, OutputError, SettingsError
from evtrack.export.messages import Datagrams, JsonLines, Osc
from evtrack.measuring.zones import Zone
from evtrack.results import Result, Timing
from support.bonsai import parse_like_bonsai
from support.streams import udp_receiver

ROW_TAG, ZONE_TAG = "shs[ff][ff][ffff][fid]", "sssh"
ROW = Result(
    2**40,
    2**40 + 10_000,
    Box(10, 20, 4, 6),
    0.5,
    "tracking",
    timing=Timing(1.5e9 + 0.25, 3000, 1000, 0, 0),
    target="fly",
    velocity_px_s=(100, -200),
)
LOST = Result(0, 5, None, 0, "lost", target="=fly")
LEFT, RIGHT = Zone.rectangle("left", Box(0, 0, 50, 50)), Zone.rectangle("right", Box(50, 0, 50, 50))


def at(x, step, target="fly"):
    return Result(1000 * step, 1000 * step + 1000, Box.around(x, 20, 4, 4), 1, "tracking", target=target)


def test_bonsai_parses_every_osc_message_with_the_documented_tag():
    with udp_receiver() as (address, receive):
        osc = Osc(Datagrams(address))
        osc.set_zones([LEFT])
        osc(ROW)
        osc(LOST)
        row, entry, lost = receive(), receive(), receive()
    wanted = "fly", 2**40 + 10_000, "tracking", (12, 23), (100, -200), (10, 20, 4, 6), (0.5, 3000, 1.5e9 + 0.25)
    assert parse_like_bonsai(row, ROW_TAG) == ("/evtrack", wanted)
    assert parse_like_bonsai(entry, ZONE_TAG) == ("/evtrack/zone", ("fly", "left", "entry", 2**40 + 5000))
    name, _, state, centre, velocity, box, _ = parse_like_bonsai(lost, ROW_TAG)[1]
    assert (name, state, all(map(math.isnan, centre + velocity + box))) == ("=fly", "lost", True)


def test_the_stand_in_for_bonsai_refuses_what_bonsai_does():
    with pytest.raises(ValueError, match="more than eight"):
        parse_like_bonsai(b"/a\0\0,iiiiiiiii\0\0" + struct.pack(">9i", *range(9)), "i" * 9)


def test_a_lead_time_counts_from_the_message_and_not_from_the_window():
    with udp_receiver() as (address, receive):
        for messages in (Osc(Datagrams(address)), JsonLines(Datagrams(address))):
            messages.set_lead(12_000)
            messages(ROW)
        osc, line = parse_like_bonsai(receive(), ROW_TAG)[1], json.loads(receive())
    # Half a window, the delay and the lead make 20 ms.
    assert osc[3] == (line["predicted_x"], line["predicted_y"]) == pytest.approx((14, 19))
    assert (osc[5], line["centre_x"]) == ((10, 20, 4, 6), 12)
    with pytest.raises(SettingsError, match="at most 1s"):
        messages.set_lead(2_000_000)


def test_every_entry_gets_its_exit_whatever_ends_the_visit():
    lines = JsonLines(stream := io.StringIO())
    lines.set_zones([LEFT])
    lines(at(20, 0))
    lines.set_zones([LEFT, RIGHT])
    for row in (at(40, 1), at(60, 2), at(20, 2, "moth"), replace(LOST, target="moth"), at(20, 3, "bee")):
        lines(row)
    lines.set_zones([LEFT])
    lines(at(60, 3))
    lines.close()
    crossings = [one for one in map(json.loads, stream.getvalue().splitlines()) if "zone" in one]
    assert [" ".join([one["target"], one["kind"], one["zone"]]) for one in crossings] == [
        "fly entry left",
        "fly exit left",
        "fly entry right",
        "moth entry left",
        "moth exit left",
        "bee entry left",
        "fly exit right",
        "bee exit left",
    ]
    assert crossings[1]["t_us"] == crossings[2]["t_us"] == 2000


def test_ctrl_c_does_not_cost_a_visit_its_exit():
    def write(line):
        if '"entry"' in line:
            signal.raise_signal(signal.SIGINT)
        written.append(json.loads(line).get("kind"))

    lines, written = JsonLines(mock.Mock(write=write)), []
    lines.set_zones([LEFT])
    with pytest.raises(KeyboardInterrupt):
        lines(at(20, 0))
    lines.close()
    assert written == [None, "entry", "exit"]


def test_only_a_socket_that_cannot_block_is_said_never_to_wait():
    with udp_receiver() as (address, _):
        for datagrams in (Datagrams(address), Datagrams(address, never_waits=True)):
            assert Osc(datagrams).never_waits == JsonLines(datagrams).never_waits != datagrams._socket.getblocking()
    assert not JsonLines(io.StringIO()).never_waits


def test_a_network_that_fails_in_mid_run_is_told_of_once_and_ends_nothing():
    down = mock.patch("socket.socket.sendto", side_effect=OSError(errno.ENETUNREACH, "Network is unreachable"))
    with udp_receiver() as (address, receive):
        datagrams = Datagrams(address)
        with down, pytest.raises(OutputError, match="check the address"):
            datagrams.send(b"0")
        datagrams.send(b"1")
        with down, pytest.warns(EvtrackWarning, match="being lost .Network is unreachable") as told:
            datagrams.send(b"2")
            datagrams.send(b"3")
        datagrams.send(b"4")
        assert (receive(), receive(), len(told)) == (b"1", b"4", 1)
