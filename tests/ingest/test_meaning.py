"""Units, column order, polarity, orientation and size: read right, overruled, or asked about."""

import csv
import re
import struct
import zipfile

import h5py
import numpy as np
import pytest

import evtrack
from evtrack.errors import EvtrackError, EvtrackWarning, RecordingError
from evtrack.events import FALLING_EDGE, RISING_EDGE, CameraFrame, make_events
from support import formats
from support.checkpoints import save_pictures
from support.data import random_events, read_all, same_events, write_aedat4
from support.formats import HEIGHT, WIDTH, WRITERS, hdf5, npy, text

EVENTS = random_events(3000)


def read(path, **options):
    with evtrack.open(path, **options) as recording:
        return read_all(recording)


@pytest.mark.parametrize(
    ("write", "message", "options"),
    [
        (
            hdf5(lambda f, t, x, y, p: f.create_dataset("events", data=np.stack([t, y, x, p], 1).astype("u4"))),
            "swapped.*columns=",
            {"columns": "t,y,x,p"},
        ),
        (text("%geometry:346,260\n", "{y},{x},{p},{t}\n"), "swapped.*columns=", {"columns": "y x p t"}),
        (npy(lambda t, x, y, p: {"t": t, "x": y, "y": x, "p": p}), "swapped.*columns=", {"columns": "tyxp"}),
        (text("", "7,{t},{x},{y},{p}\n"), "no names.*columns=", {"columns": "-,t,x,y,p"}),
        (
            npy(lambda t, x, y, p: {"t": 1000 * t, "x": x, "y": y, "p": p}),
            "unit.*unclear.*time-unit",
            {"time_unit": "ns"},
        ),
        (
            npy(lambda t, x, y, p: {"t": t / 1000, "x": x, "y": y, "p": p}),
            "unit.*unclear.*time-unit",
            {"time_unit": "ms"},
        ),
        (
            hdf5(lambda f, *c: formats.group(f, "g", "when col row sign", c, "i8 i2 i2 i1")),
            r"g/col \(3000,\).*datasets=",
            {"datasets": "g/when,g/col,g/row,g/sign"},
        ),
        (lambda path, events: formats.aedat2(path, events, chip="Mystery"), "Mystery.*chip=", {"chip": "DAVIS346"}),
    ],
)
def test_an_unclear_file_names_the_option_that_settles_it(tmp_path, write, message, options):
    write(tmp_path / "a", EVENTS)
    with pytest.raises(RecordingError, match=message):
        read(tmp_path / "a")
    assert same_events(read(tmp_path / "a", **options), EVENTS)


@pytest.mark.parametrize("scale", [1e-6, 1, 1000])
def test_unix_times_give_their_unit_away(tmp_path, scale):
    events = random_events(start_us=1_600_000_000_000_000)
    npy(lambda t, x, y, p: {"t": t * scale, "x": x, "y": y, "p": p})(tmp_path / "a", events)
    assert same_events(read(tmp_path / "a"), events)


@pytest.mark.parametrize(
    "polarity",
    [
        lambda p: np.arange(len(p)) % 4,
        lambda p: 255 * p,
        lambda p: 255 + 0 * p,
        lambda p: p + 1,
        lambda p: np.arange(len(p)) % 3 - 1,
        lambda p: p / 2,
    ],
)
def test_other_polarities_are_refused(tmp_path, polarity):
    npy(lambda t, x, y, p: {"t": t, "x": x, "y": y, "p": polarity(p)})(tmp_path / "a", EVENTS)
    with pytest.raises(RecordingError, match="polarities"):
        read(tmp_path / "a")


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8"])
def test_an_unsigned_minus_one_is_off(tmp_path, monkeypatch, dtype):
    formats.use_small_blocks(monkeypatch, 701, 9001)
    t_us, x, y, p = formats.columns(EVENTS)
    # The last block has no ON event.
    p[-1500:] = 0
    wrapped = (2 * p - 1).astype(dtype)
    np.savez(tmp_path / "a.npz", t=t_us, x=x, y=y, p=wrapped)
    np.savetxt(tmp_path / "a.txt", np.rec.fromarrays([t_us, x, y, wrapped]), "%d")
    assert all(same_events(read(tmp_path / name), make_events(t_us, x, y, p)) for name in ("a.npz", "a.txt"))


@pytest.mark.parametrize("name", ["aedat4", "dsec", "evt3", "rpg"])
def test_each_assumption_can_be_overruled(tmp_path, name):
    WRITERS[name](tmp_path / "a", EVENTS)
    offset_us = 5 - EVENTS["t_us"][0] * (name == "dsec")
    wanted = make_events(EVENTS["t_us"] + offset_us, 399 - EVENTS["x"], 299 - EVENTS["y"], ~EVENTS["on"])
    with evtrack.open(
        tmp_path / "a", sensor="400x300", flip_x=True, flip_y="yes", invert_polarity=True, time_offset_us=5
    ) as recording:
        assert same_events(read_all(recording), wanted)
        assert same_events(read_all(recording), wanted), "a second read must not flip back"
        assert "Read with sensor=400x300, as you asked." in recording.assumptions


@pytest.mark.parametrize(
    "options",
    [
        {"time_unit": "s"},
        {"sensor": "346"},
        {"sensor": "9999x9999"},
        {"sensor": "100x100"},
        {"colour": "red"},
        {"camera": "3"},
    ],
)
def test_an_option_that_cannot_apply_is_refused(tmp_path, options):
    WRITERS["aedat4"](tmp_path / "a", EVENTS)
    with pytest.raises(EvtrackError):
        read(tmp_path / "a", **options)


@pytest.mark.parametrize("name", ["mvsec", "m3ed"])
def test_the_other_camera_of_a_stereo_pair(tmp_path, name):
    WRITERS[name](tmp_path / "a", EVENTS)
    for camera in ("right", "2"):
        assert np.array_equal(read(tmp_path / "a", camera=camera)["on"], ~EVENTS["on"])


@pytest.mark.parametrize("stray", [WIDTH, -1, 65_536 + 5])
def test_stray_events_are_left_out_and_counted(tmp_path, stray):
    def fill(file, t, x, y, p):
        x[100] = stray
        formats.group(file, "events", "t x y p", (t, x, y, p), "i8 i4 i4 i1")
        file["events/width"], file["events/height"] = WIDTH, HEIGHT

    hdf5(fill)(tmp_path / "a", EVENTS)
    with pytest.warns(EvtrackWarning, match="outside"), evtrack.open(tmp_path / "a") as recording:
        assert same_events(read_all(recording), np.delete(EVENTS, 100))
        assert "Events outside the sensor, left out: 1." in recording.assumptions


def test_times_that_a_spreadsheet_rounded_are_refused(tmp_path):
    (tmp_path / "a.csv").write_text("t,x,y,p\n" + "1.63395E+15,3,4,1\n" * 50)
    with pytest.raises(RecordingError, match=r"Line 2 .* rounded"):
        read(tmp_path / "a.csv")


def test_a_damaged_first_row_is_reported_and_thousands_marks_are_asked_about(tmp_path):
    for cell in ("n/a", "#VALUE!"):
        (tmp_path / "a.csv").write_text(f"t,x,y,p\n{cell},3,4,1\n7,5,6,0\n")
        with pytest.warns(EvtrackWarning, match="Line 2 is damaged"):
            assert read(tmp_path / "a.csv").tolist() == [(7, 5, 6, False)]
    (tmp_path / "a.csv").write_text("t;x;y;p\n11.705;3;4;1\n12.000;5;6;0\n")
    with pytest.raises(RecordingError, match="decimal or for thousands"):
        read(tmp_path / "a.csv")
    assert read(tmp_path / "a.csv", time_unit="ms")["t_us"].tolist() == [11_705, 12_000]


@pytest.mark.parametrize(("separator", "mark"), [(",", ","), (";", "."), ("\t", ","), (";", "\xa0"), (";", "'")])
@pytest.mark.parametrize("places", [range(5), [1]])
def test_thousands_marks_in_unnamed_columns_are_named(tmp_path, separator, mark, places):
    """In the coordinates alone, 1.279 would pass for a fraction of a pixel."""
    t_us, x, y, p = formats.columns(EVENTS)
    rows = np.stack([y, 3 * x, 7 * x, 2 * p - 1, t_us + 10**6], axis=1).tolist()
    with (tmp_path / "a").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator).writerows(
            [f"{n:,}".replace(",", mark) if place in places else n for place, n in enumerate(row)] for row in rows
        )
    with pytest.raises(RecordingError, match="thousands marks, such as 1"):
        read(tmp_path / "a")


def test_fractions_of_a_pixel_are_not_taken_for_thousands(tmp_path):
    (tmp_path / "a").write_text("t_us;x;y;p\n5;1.279;4;1\n7;25.500;6;0\n")
    assert read(tmp_path / "a").tolist() == [(5, 1, 4, True), (7, 25, 6, False)]


def test_a_readme_in_a_zip_file_is_not_taken_for_the_table(tmp_path):
    with zipfile.ZipFile(tmp_path / "a", "w") as archive:
        archive.writestr("README.txt", "A run.")
        archive.writestr("left.csv", "t_us,x,y,p\n5,1,2,1\n")
        archive.writestr("right.csv", "t_us,x,y,p\n6,3,4,0\n")
    assert read(tmp_path / "a").tolist() == [(5, 1, 2, True)]
    assert read(tmp_path / "a", camera=2).tolist() == [(6, 3, 4, False)]


def test_dvs128_addresses(tmp_path):
    records = np.array([[100 << 8 | 20 << 1, 5], [0x8000, 6], [3 << 8 | 127 << 1 | 1, 7]])
    formats.aedat2(tmp_path / "a", None, "ch.unizh.ini.jaer.chip.retina.DVS128", records)
    assert read(tmp_path / "a").tolist() == [(5, 107, 27, True), (7, 0, 124, False)]


def test_aedat2_frames_lie_under_their_events(tmp_path):
    """An F, which shows any mirroring, both as events and as two frames after an incomplete one."""
    letter = np.zeros((HEIGHT, WIDTH), bool)
    letter[20:120, 30:40] = letter[20:30, 30:90] = letter[60:70, 30:70] = True
    y, x = np.indices(letter.shape).reshape(2, -1)
    pixel = 1 << 31 | (HEIGHT - 1 - y) << 22 | x << 12

    def frame(t_us, level):
        address = np.append(pixel | 900, pixel | 1 << 10 | (900 - level * letter.ravel()))
        return np.stack([address, np.full(len(address), t_us)], axis=1)

    events = make_events(np.full(letter.sum(), 25), x[letter.ravel()], y[letter.ravel()], True)
    imu, edges = [[1 << 31 | 3 << 10 | 77, 26]], [[1 << 10 | 3, 27], [1 << 10 | 2, 28]]
    formats.aedat2(
        tmp_path / "a",
        None,
        records=np.vstack(
            [frame(10, 1)[50_000:], frame(20, 300), formats.aedat2_records(events), imu, edges, frame(30, 500)]
        ),
    )
    with evtrack.open(tmp_path / "a") as recording:
        assert same_events(read_all(recording), events)
        assert recording.triggers().tolist() == [(27, RISING_EDGE), (28, FALLING_EDGE)]
        assert recording.frame_times_us == [20, 30]
        assert all(
            np.array_equal(frame.pixels, 64 * level * letter)
            for frame, level in zip(recording.frames(), (300, 500), strict=True)
        )


def test_aedat3_frames_triggers_and_invalid_events(tmp_path):
    frame = struct.pack("<I8i", 1 | 1 << 1, 1, 9, 2, 8, 2, 1, 5, 6) + struct.pack("<2H", 1000, 2000)
    packets = [
        (1, struct.pack("<4I", 4 << 17 | 3 << 2 | 3, 5, 9 << 17, 6), 8),
        (2, frame, len(frame)),
        (3, bytes(36), 36),
        (0, struct.pack("<2I", 2 << 1 | 1, 7), 8),
    ]
    (tmp_path / "a").write_bytes(formats.AEDAT3_HEADER + b"".join(formats.aedat3_packet(*packet) for packet in packets))
    with pytest.warns(EvtrackWarning, match="some of its events are lost"), evtrack.open(tmp_path / "a") as recording:
        assert read_all(recording).tolist() == [(5, 4, 3, True)]
        assert recording.triggers().tolist() == [(7, RISING_EDGE)]
        assert (recording.frame_times_us, recording.frame(0).pixels[6, 4:8].tolist()) == ([8], [0, 1000, 2000, 0])


def test_an_atis_event_stream_leaves_out_exposure_measurements(tmp_path):
    def event(step_us, flags, x, y):
        return struct.pack("<BHH", step_us << 2 | flags, x, y)

    header = b"Event Stream" + struct.pack("<4BHH", 2, 0, 0, 2, 304, 240)
    (tmp_path / "a").write_bytes(header + event(5, 2, 7, 9) + b"\xfe\xfc" + event(1, 3, 1, 1) + event(2, 0, 303, 239))
    assert read(tmp_path / "a").tolist() == [(5, 7, 230, True), (5 + 126 + 3, 303, 0, False)]


def test_an_unknown_hdf5_filter_is_named(tmp_path):
    with h5py.File(tmp_path / "a", "w") as file:
        for name in "txyp":
            file.create_dataset(
                name, 10, "i4", chunks=10, compression=399, allow_unknown_filter=True
            ).id.write_direct_chunk((0,), b"x")
    with pytest.raises(RecordingError, match=r"\(399\).*HDF5_PLUGIN_PATH"):
        read(tmp_path / "a")


def test_an_image_folder_is_read_in_number_order_with_its_camera_images(tmp_path):
    pictures = np.full((11, 20, 30, 3), 255, np.uint8)
    for index, picture in enumerate(pictures):
        picture[5, index], picture[9, index] = (220, 30, 30), (30, 30, 200)
    save_pictures(tmp_path / "Event_imgs", pictures)
    save_pictures(tmp_path / "vis_imgs", [np.full((20, 30), 1000 * index, np.uint16) for index in range(11)])
    with evtrack.open(tmp_path) as folder:
        assert read_all(folder, 400_000).tolist() == [(400_000, 10, 5, True), (400_000, 10, 9, False)]
        assert folder.latest_frame(120_000).pixels[0, 0] == 2000
    (tmp_path / "vis_imgs" / "3.png").unlink()
    with pytest.raises(RecordingError, match="pair up"):
        evtrack.open(tmp_path)


def test_depth_is_coloured_as_the_authors_do(tmp_path):
    save_pictures(tmp_path / "depth", [np.array([[1000, 2000, 2000, 60_000]], np.uint16)])
    save_pictures(tmp_path / "color", [np.zeros((1, 4, 3), np.uint8)])
    with evtrack.open(tmp_path) as folder:
        assert (folder.modality, folder.has_events) == ("depth", False)
        assert folder.picture(0)[0, [0, 3]].tolist() == [[128, 0, 0], [0, 0, 128]]


@pytest.mark.parametrize("kind", ["aedat4", "images"])
def test_a_source_has_one_bit_depth(tmp_path, kind):
    pictures = [np.array([[1000, brightest]], np.uint16) for brightest in (1000, 4000, 16_000, 1023)]
    if kind == "aedat4":
        frames = [CameraFrame(t_us, pixels) for t_us, pixels in enumerate(pictures)]
        path = write_aedat4(tmp_path / "a", EVENTS[:0], 2, 1, frames)
    else:
        for name in ("infrared", "visible"):
            save_pictures((path := tmp_path) / name, pictures)
    with evtrack.open(path) as recording:
        shown = [frame.rgb8() for frame in recording.frames()]
        shown += [recording.picture(index) for index in range(4)] if kind == "images" else []
        assert {picture[0, 0, 0] for picture in shown} == {1000 >> 6}
        assert np.array_equal(recording.frame(1).pixels, pictures[1])


@pytest.mark.parametrize(("name", "system_id", "size"), [("evt2", 28, (640, 480)), ("evt3", 49, (1280, 720))])
def test_a_raw_header_that_gives_only_the_system(tmp_path, name, system_id, size):
    WRITERS[name](path := tmp_path / "a", EVENTS)
    words = re.sub(rb"\A(% [ -~]*\n)*", b"", path.read_bytes())
    path.write_bytes(f"% Date 2019-01-01 00:00:00\n% system_ID {system_id}\n".encode() + words)
    with evtrack.open(path) as recording:
        assert (recording.width, recording.height) == size and same_events(read_all(recording), EVENTS)


@pytest.mark.parametrize("is_legacy", [False, True])
def test_evt21_vectors_and_triggers(tmp_path, is_legacy):
    x = np.array([0, 1, 31, 32, 63, 319])
    formats.evt21(is_legacy, "% evt 2.1\n% geometry 320x320\n")(
        tmp_path / "a", events := make_events(0 * x + 70, x, 9, True)
    )
    with (tmp_path / "a").open("ab") as file:
        file.write(np.array([0, 0xA << 28 | 8 << 22 | 1], "<u4")[:: -1 if is_legacy else 1].tobytes())
    with evtrack.open(tmp_path / "a") as recording:
        assert same_events(read_all(recording), events) and recording.triggers().tolist() == [(72, RISING_EDGE)]


@pytest.mark.parametrize("size", [(34, 34), (240, 180), (151, 173)])
def test_nmnist_with_overflow_marks(tmp_path, monkeypatch, size):
    formats.use_small_blocks(monkeypatch, 701, 9001)
    stored = random_events(3000, *size)
    stored["y"][[500, 1500]] = 240
    formats.nmnist(tmp_path / "a", stored)
    wanted = stored.copy()
    wanted["t_us"] += 2**13 * np.cumsum(stored["y"] == 240)
    wanted = np.delete(wanted, [500, 1500])
    with evtrack.open(tmp_path / "a") as recording:
        assert (recording.width, recording.height) == size and same_events(read_all(recording), wanted)
        assert same_events(read_all(recording, 150_000), wanted[wanted["t_us"] >= 150_000])


@pytest.mark.parametrize("write", [formats.matlab5, formats.matlab73])
def test_matlab_counts_from_one_in_td_unless_a_pixel_is_zero(tmp_path, write):
    events = random_events(3000, 100, 70)
    for name, first, shift in (("TD", 1, 0), ("TD", 0, 0), ("events", 1, 1)):
        write(lambda t, x, y, p, name=name, first=first: {name: {"ts": t, "x": x + first, "y": y + first, "p": p}})(
            tmp_path / "a", events
        )
        wanted = make_events(events["t_us"], events["x"] + shift, events["y"] + shift, events["on"])
        assert same_events(read(tmp_path / "a"), wanted)


@pytest.mark.parametrize("write", [formats.matlab5, formats.matlab73])
def test_matlab_fields_can_be_chosen(tmp_path, write):
    write(formats.td)(tmp_path / "a", EVENTS)
    assert len(read(tmp_path / "a", camera="EM", time_unit="us")) == 20
    write(lambda *c: {"s": dict(zip("abcd", c, strict=True))})(tmp_path / "a", EVENTS)
    with pytest.raises(RecordingError, match=r"s/a.*datasets="):
        read(tmp_path / "a")
    assert same_events(read(tmp_path / "a", datasets="s/a,s/b,s/c,s/d"), EVENTS)


@pytest.mark.parametrize("is_compressed", [False, True])
def test_a_cut_matlab_file_gives_the_rows_that_are_whole(tmp_path, is_compressed):
    formats.matlab5(formats.td, do_compression=is_compressed)(path := tmp_path / "a", EVENTS)
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.warns(EvtrackWarning, match="cut short"):
        found = read(path)
    assert 2000 < len(found) < 3000 and same_events(found, EVENTS[: len(found)])


def test_jaer_text_with_every_option(tmp_path):
    legend = "x,y,polarity(off/on=0/1),(flipped),timestamp(int32,us),special(1=special,0=normal)"
    rows = ["0,0,0,5,1", "1,259,0,6,0", "345,0,1,9,0", "7,7,1,12,1"]
    (tmp_path / "a").write_text("\n".join([f"# dvs-events: One event per line: {legend}", *rows]))
    with evtrack.open(tmp_path / "a") as recording:
        assert read_all(recording).tolist() == [(6, 1, 0, True), (9, 345, 259, False)]
        assert (recording.t_first_us, recording.t_last_us) == (6, 9)


@pytest.mark.parametrize("options", [{}, {"columns": "y,x,-,p,t"}])
def test_celex_rows_without_polarity_are_left_out(tmp_path, monkeypatch, options):
    formats.use_small_blocks(monkeypatch, 701, 9001)
    t_us, x, y, p = formats.columns(EVENTS)
    is_event = np.arange(len(x)) % 3 == 1
    np.savetxt(tmp_path / "a", np.stack([y, x, 7 * x, (2 * p - 1) * is_event, t_us], axis=1), "%d", ",")
    with evtrack.open(tmp_path / "a", **options) as recording:
        assert same_events(read_all(recording), EVENTS[is_event])
        assert (recording.width, recording.t_first_us, recording.t_last_us) == (1280, *t_us[is_event][[0, -1]])


def test_a_damaged_file_in_a_numpy_folder_costs_only_itself(tmp_path):
    WRITERS["npz folder"](folder := tmp_path / "a", EVENTS)
    (folder / "3.npz").write_bytes((folder / "3.npz").read_bytes()[:-50])
    with pytest.warns(EvtrackWarning, match="3.npz is damaged"):
        assert same_events(read(folder), np.delete(EVENTS, range(450, 900)))


@pytest.mark.parametrize(
    ("chip", "size", "shifts"),
    [
        ("ch.unizh.ini.jaer.chip.retina.DVS1280x720SD", (1280, 720), (1, 12, 0)),
        ("eu.seebetter.ini.chips.davis.Davis128Color", (128, 128), (12, 22, 11)),
        ("eu.seebetter.ini.chips.davis.Davis208PixelParade", (208, 192), (12, 22, 11)),
        ("eu.seebetter.ini.chips.davis.DVS240", (240, 180), (12, 22, 11)),
        ("eu.seebetter.ini.chips.sbret20.SBret20", (240, 180), (12, 22, 11)),
    ],
)
def test_the_rarer_chips_of_jaer(tmp_path, chip, size, shifts):
    t, x, y, p = formats.columns(events := random_events(3000, *size))
    address = size[0] - 1 - x << shifts[0] | size[1] - 1 - y << shifts[1] | p << shifts[2]
    formats.aedat2(tmp_path / "a", None, chip, np.stack([address, t], axis=1))
    with evtrack.open(tmp_path / "a") as recording:
        assert (recording.width, recording.height) == size and same_events(read_all(recording), events)


def test_v2e_writes_no_davis_larger_than_a_346(tmp_path):
    events = EVENTS[(EVENTS["x"] > 50) & (EVENTS["y"] > 50)]
    records = formats.aedat2_records(events).astype(">u4").tobytes()
    (tmp_path / "a").write_bytes(b"#!AER-DAT2.0\r\n# created by AEDat2Output in v2e\r\n" + records)
    assert same_events(read(tmp_path / "a"), events)


def test_evt21_whose_unused_bits_are_set_goes_by_its_header(tmp_path):
    words = np.array([[0x8 << 28 | 1, 5], [1 << 28 | 6 << 22 | 32 << 11 | 9, 1 << 3]], "<u4")
    (tmp_path / "a").write_bytes(b"% format EVT21;height=99;width=99;endianness=legacy\n% end\n" + words.tobytes())
    assert read(tmp_path / "a").tolist() == [(70, 35, 9, True)]


@pytest.mark.parametrize("name", ["evt2", "evt2.1"])
def test_a_reset_of_evt2s_clock_is_no_roll_over(tmp_path, name):
    WRITERS[name](path := tmp_path / "a", later := random_events(3000, start_us=5_000_000))
    first = path.read_bytes()
    WRITERS[name](path, EVENTS)
    path.write_bytes(first + re.sub(rb"\A(% [ -~]*\n)*", b"", path.read_bytes()))
    wanted_us = EVENTS["t_us"] - EVENTS["t_us"][0] + later["t_us"][-1] + 1
    assert np.array_equal(read(path)["t_us"], np.append(later["t_us"], wanted_us))


@pytest.mark.parametrize("polarities", [(-1, 1), (-1, 0, 1)])
def test_a_celex_that_reads_out_long_rows(tmp_path, polarities):
    rng, index = np.random.default_rng(0), np.arange(3000)
    t_us, x, y, p = index // 50 * 14, index % 50 * 20, index // 50 * 7, rng.choice(polarities, 3000)
    np.savetxt(tmp_path / "a", np.stack([y, x, rng.integers(4096, size=3000), p, t_us], axis=1), "%d", ",")
    assert same_events(read(tmp_path / "a", time_unit="us"), make_events(t_us, x, y, p > 0)[p != 0])


def test_an_empty_matlab_structure_gives_no_events(tmp_path):
    formats.matlab73(lambda *columns: {})(tmp_path / "a", EVENTS)
    with h5py.File(tmp_path / "a", "r+") as file:
        for name in ("x", "y", "p", "ts"):
            file.create_dataset(f"TD/{name}", data=[1, 0], dtype="u8").attrs["MATLAB_empty"] = 1
    with pytest.raises(RecordingError, match="no table of events"):
        read(tmp_path / "a")
