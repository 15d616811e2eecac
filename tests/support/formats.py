"""Writers for each format, from its specification or through an independent library. All take a path and events."""

import gzip
import io
import struct
import zipfile
from itertools import groupby

import faery
import h5py
import hdf5plugin
import numpy as np
import scipy.io

from evtrack.ingest import tabular
from evtrack.ingest.formats import hdf5 as hdf5_reader
from evtrack.ingest.formats import numpy_arrays
from support import bags
from support.data import write_aedat4

WIDTH, HEIGHT = 346, 260


def use_small_blocks(monkeypatch, rows, text_bytes):
    """Makes a few thousand events span several blocks in every format."""
    for module in (tabular, hdf5_reader, numpy_arrays):
        monkeypatch.setattr(module, "BLOCK_ROWS", rows)
    for name in ("aedat2", "nmnist"):
        monkeypatch.setattr(f"evtrack.ingest.formats.{name}.BLOCK_RECORDS", rows)
    monkeypatch.setattr("evtrack.ingest.formats.prophesee.BLOCK_WORDS", rows)
    monkeypatch.setattr("evtrack.ingest.scanned.MAX_KEPT_BYTES", 1)
    for name in ("aedat3", "event_stream", "text", "ros.reader"):
        monkeypatch.setattr(f"evtrack.ingest.formats.{name}.BLOCK_BYTES", text_bytes)


def columns(events):
    return events["t_us"], events["x"].astype(np.int64), events["y"].astype(np.int64), events["on"].astype(np.int64)


def aedat2_records(events):
    t, x, y, p = columns(events)
    return np.stack([(HEIGHT - 1 - y) << 22 | (WIDTH - 1 - x) << 12 | p << 11, t % 2**32], axis=1)


def aedat2(path, events, chip="eu.seebetter.ini.chips.davis.Davis346red", records=None):
    records = aedat2_records(events) if records is None else records
    path.write_bytes(
        f"#!AER-DAT2.0\r\n# AEChip: {chip}\r\n#End Of ASCII Header\r\n".encode() + records.astype(">u4").tobytes()
    )


def aedat3_packet(kind, content, size, overflow=0, source=1):
    count = len(content) // size
    return struct.pack("<hhiiiiii", kind, source, size, 8 if kind == 2 else 4, overflow, count, count, count) + content


AEDAT3_HEADER = b"#!AER-DAT3.1\r\n#Format: RAW\r\n#Source 1: DAVIS346B\r\n#!END-HEADER\r\n"


def aedat3(path, events):
    packets = []
    for part in np.split(
        events, np.union1d(np.arange(500, len(events), 500), 1 + np.flatnonzero(np.diff(events["t_us"] >> 31)))
    ):
        t, x, y, p = columns(part)
        records = np.stack([x << 17 | y << 2 | p << 1 | 1, t % 2**31], axis=1).astype("<u4")
        packets.append(aedat3_packet(1, records.tobytes(), 8, int(t[0] >> 31)))
    path.write_bytes(AEDAT3_HEADER + b"".join(packets))


def through_faery(suffix, **options):
    def write(path, events):
        array = np.zeros(len(events), faery.EVENTS_DTYPE)
        array["t"], array["x"], array["y"], array["on"] = columns(events)
        faery.events_stream_from_array(array, (WIDTH, HEIGHT)).to_file(
            path.with_suffix(suffix), zero_t0=False, **options
        )
        path.with_suffix(suffix).rename(path)

    return write


def evt21(is_legacy, header="% format EVT21;height=260;width=346\n% end\n"):
    """Events of one time, row and polarity, in rising columns of one group of 32, share a word."""

    def write(path, events):
        words, high = [], None
        for t, x, y, on in events.tolist():
            if t >> 6 != high:
                words.append([0, 0x8 << 28 | (high := t >> 6) % 2**28])
            word = on << 28 | t % 64 << 22 | x // 32 * 32 << 11 | y
            if words[-1][1] != word or words[-1][0] >> x % 32:
                words.append([0, word])
            words[-1][0] |= 1 << x % 32
        path.write_bytes(header.encode() + np.array(words, "<u4")[:, :: -1 if is_legacy else 1].tobytes())

    return write


def nmnist(path, events):
    t, x, y, p = columns(events)
    path.write_bytes(np.stack([x, y, p << 7 | t >> 16, t >> 8, t], axis=1).astype("u1").tobytes())


def matlab5(make, **options):
    def write(path, events):
        with path.open("wb") as file:
            scipy.io.savemat(file, make(*columns(events)), **options)

    return write


def matlab73(make):
    """MATLAB stores each matrix transposed, after a header of its own."""

    def fill(group, variables):
        for name, value in variables.items():
            if isinstance(value, dict):
                fill(group.create_group(name), value)
            else:
                group.create_dataset(name, data=np.atleast_2d(value).T, compression="gzip")

    def write(path, events):
        with h5py.File(path, "w", userblock_size=512) as file:
            fill(file, make(*columns(events)))
        with path.open("r+b") as file:
            file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")

    return write


def td(t, x, y, p):
    """As Orchard's read_linux gives them: from 1, in column vectors of doubles, beside exposure measurements."""
    fields = {"x": x + 1.0, "y": y + 1.0, "p": p + 1.0, "ts": 1.0 * t}
    return {
        "EM": {name: values[:20, None] for name, values in fields.items()},
        "TD": {name: values[:, None] for name, values in fields.items()},
    }


def npz_folder(path, events):
    path.mkdir()
    for number, part in enumerate(np.split(events, [0, 1, *range(450, len(events), 450)])):
        np.savez(path / f"{number}.npz", **dict(zip("txyp", columns(part), strict=True)))


def archived(pack, name="e2vid"):
    def write(path, events):
        WRITERS[name](path, events)
        path.write_bytes(pack(path.read_bytes()))

    return write


def dataset_zip(content):
    """As the Event Camera Dataset packs its text."""
    with zipfile.ZipFile(memory := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("calib.txt", "199.1 198.8 132.2 110.7 -0.37 0.15 0 0 0")
        archive.writestr("__MACOSX/._events.txt", bytes(9))
        archive.writestr("events.txt", content)
    return memory.getvalue()


def hdf5(fill):
    def write(path, events):
        with h5py.File(path, "w") as file:
            fill(file, *columns(events))

    return write


def group(file, name, names, values, types, **storage):
    for column, value, dtype in zip(names.split(), values, types.split(), strict=True):
        file.create_dataset(f"{name}/{column}", data=value.astype(dtype), **storage)


def dsec(file, t, x, y, p):
    group(file, "events", "t x y p", (t - t[0], x, y, p), "u4 u2 u2 u1", **hdf5plugin.Blosc("zstd"))
    file["t_offset"], file["ms_to_idx"] = t[0], np.zeros(3, "u8")


def vector(file, t, x, y, p):
    group(file, "events", "t x y p", (t - t[0], x, y, p), "u4 u2 u2 u1", **hdf5plugin.Zstd())
    file["t_offset"] = t[:1]


def mvsec(file, t, x, y, p):
    file["davis/left/events"] = np.stack([x, y, t / 1e6, 2 * p - 1], axis=1)
    file["davis/right/events"] = np.stack([x, y, t / 1e6, 1 - 2 * p], axis=1)


def m3ed(file, t, x, y, p):
    for side, polarity in (("left", p), ("right", 1 - p)):
        group(file, f"prophesee/{side}", "t x y p", (t, x, y, polarity), "i8 u2 u2 i1", compression="lzf")
        file[f"prophesee/{side}/calib/resolution"] = WIDTH, HEIGHT


def event_utils(file, t, x, y, p):
    group(file, "events", "ts xs ys ps", (t / 1e6, x, y, p), "f8 i2 i2 ?")
    file.attrs["sensor_resolution"] = HEIGHT - 1, WIDTH - 1


def prophesee_hdf5(file, t, x, y, p):
    file["CD/events"] = np.rec.fromarrays([x, y, p, t], [("x", "u2"), ("y", "u2"), ("p", "i2"), ("t", "i8")])
    file.attrs["geometry"] = f"{WIDTH}x{HEIGHT}"


def ecf_chunk(t, x, y, p, mode):
    def runs(values, size, count_bits):
        limit, words = 2**count_bits - 1, b""
        for value, group in groupby(values):
            count = len(list(group))
            words += (value << count_bits | min(count, limit)).to_bytes(size, "little") + struct.pack("<H", count) * (
                count >= limit
            )
        return words

    def packed(values, bits):
        a, b, c, d = np.pad(values, (0, -len(values) % 4)).reshape(-1, 4).T
        q = bits // 4
        return (
            np.stack([a << q | b % 2**q, b >> q << 2 * q | c % 2 ** (2 * q), c >> 2 * q << 3 * q | d], 1)
            .astype(f"<u{bits // 8}")
            .tobytes()
        )

    content, now = struct.pack("<IQ", len(t) << 2 | mode, t[0]), int(t[0])
    for value, group in groupby(t.tolist()):
        step, now, count = value - now, value, len(list(group))
        if step >= 15:
            content, step = content + bytes(0xF0 | int(digit, 16) for digit in reversed(f"{step:x}")), 0
        content += runs([step] * count, 1, 4)
    if mode == 2:
        return content + packed(y << 12 | x << 1 | p, 32)
    content += runs(y.tolist(), 2, 5)
    if mode == 1:
        return content + packed(x << 1 | p, 16)
    words = []
    for column in x.tolist():
        offset = column - (words[-1] >> 5) if words else 0
        if 0 < offset <= 5 and words[-1] % (64 >> offset) == 0:
            words[-1] |= 32 >> offset
        else:
            words.append(column << 5)
    return content + np.array(words, "<u2").tobytes() + runs(p.tolist(), 1, 7)


def ecf(file, *columns, rows=1024):
    """The chunks take ECF's three modes in turn."""
    file.attrs["geometry"] = f"{WIDTH}x{HEIGHT}"
    dtype = np.dtype([("x", "u2"), ("y", "u2"), ("p", "i2"), ("t", "i8")], align=True)
    table = file.create_dataset(
        "CD/events",
        len(columns[0]),
        dtype,
        maxshape=(None,),
        chunks=rows,
        compression=0x8ECF,
        allow_unknown_filter=True,
    )
    for first in range(0, len(table), rows):
        table.id.write_direct_chunk(
            (first,), ecf_chunk(*(column[first : first + rows] for column in columns), first // rows % 3)
        )


def npy(make):
    def write(path, events):
        with path.open("wb") as file:
            made = make(*columns(events))
            np.savez_compressed(file, **made) if isinstance(made, dict) else np.save(file, made)

    return write


def evimo(path, events):
    t, x, y, p = columns(events)
    path.mkdir()
    for name, array in {"t": t / 1e6, "xy": np.stack([x, y], axis=1).astype("u2"), "p": p.astype("u1")}.items():
        np.save(path / f"dataset_events_{name}.npy", array)


def text(header, row):
    def write(path, events):
        rows = (
            row.format(t=t, s=t / 1e6, x=x, y=y, p=int(p), sign=2 * p - 1, up=HEIGHT - 1 - y, word=str(p).upper())
            for t, x, y, p in events.tolist()
        )
        path.write_text(header + "".join(rows), encoding="utf-8", newline="")

    return write


def table(kind, path, t, x, y, p):
    """Four columns with no unit, as `text` (without names), `npy`, `npz` or `hdf5`."""
    if kind == "text":
        path.write_text(
            "".join(
                f"{row[0]!r} {row[1]} {row[2]} {row[3]}\n"
                for row in zip(*(c.tolist() for c in (t, x, y, p)), strict=True)
            )
        )
    elif kind == "hdf5":
        with h5py.File(path, "w") as file:
            file.update({"events/t": t, "events/x": x, "events/y": y, "events/p": p})
    else:
        with path.open("wb") as file:
            np.savez(file, t=t, x=x, y=y, p=p) if kind == "npz" else np.save(file, np.stack([x, y, t, p], axis=1))
    return path


TABLE_KINDS = ["text", "npy", "npz", "hdf5"]
WRITERS = {
    "aedat2": aedat2,
    "aedat3": aedat3,
    "aedat4": write_aedat4,
    "aedat4 by faery": through_faery(".aedat4"),
    "evt2": through_faery(".raw", version="evt2"),
    "evt3": through_faery(".raw", version="evt3"),
    "evt2.1": evt21(False),
    "evt2.1 legacy": evt21(True),
    "dat": through_faery(".dat"),
    "event stream": through_faery(".es"),
    "csv by faery": through_faery(".csv"),
    "dsec": hdf5(dsec),
    "tum-vie": hdf5(lambda file, *c: group(file, "events", "t x y p", c, "i8 u2 u2 u1", **hdf5plugin.Blosc("zstd"))),
    "vector": hdf5(vector),
    "mvsec": hdf5(mvsec),
    "m3ed": hdf5(m3ed),
    "event_utils": hdf5(event_utils),
    "v2e": hdf5(
        lambda file, *c: file.create_dataset("events", data=np.stack(c, axis=1).astype("u4"), compression="gzip")
    ),
    "prophesee hdf5": hdf5(prophesee_hdf5),
    "prophesee ecf": hdf5(ecf),
    "hdf5 in named ns": hdf5(
        lambda file, t, *c: group(file, "dvs", "T_ns X Y Polarity", (1000 * t, *c), ">i8 >i2 i4 f4")
    ),
    "npy matrix": npy(lambda t, x, y, p: np.stack([x, y, t / 1e6, 2 * p - 1], axis=1)),
    "npy on its side": npy(lambda *c: np.stack(c)),
    "npy records": npy(lambda t, x, y, p: np.rec.fromarrays([x, y, t, p > 0], names="x,y,t,p")),
    "npz": npy(lambda t, x, y, p: {"t": t, "x": x, "y": y, "p": p}),
    "ev-imo2": evimo,
    "npz folder": npz_folder,
    "matlab5 td": matlab5(td, do_compression=True),
    "matlab5 matrix": matlab5(
        lambda t, x, y, p: {"note": "a", "events": np.stack([x, y, 2 * p - 1, t], 1).astype("i4")}
    ),
    "matlab5 rows": matlab5(lambda t, x, y, p: {"t": t / 1e6, "x": x + 1, "y": y + 1, "p": p > 0}),
    "matlab73 td": matlab73(td),
    "matlab73 matrix": matlab73(lambda t, x, y, p: {"events": np.stack([t / 1e6, x, y, p], 1)}),
    "matlab73 rows": matlab73(lambda *c: {"data": dict(zip("txyp", c, strict=True))}),
    **bags.WRITERS,
    "gzip": archived(gzip.compress),
    "zip": archived(dataset_zip),
    "jaer text": text(
        "# dvs-events: One event per line:  timestamp(float s) x y polarity(off/on=-1/+1)\n",
        "{s:.6f} {x} {up} {sign}\n",
    ),
    "aligned columns": text("", "  {t:9}\t{x:4} {y:4}  {p} \n"),
    "rpg": text("", "{s:.6f} {x} {y} {p}\n"),
    "e2vid": text("346 260\n", "{s:.9f} {x} {y} {p}\n"),
    "v2e text": text("#!events.txt\n# time (float s), x, y, polarity\n", "{s:.6f} {x} {y} {p} 1\n"),
    "metavision": text("%geometry:346,260\n", "{x},{y},{p},{t}\n"),
    "eventvot": text("x,y,p,t\n", "{x},{y},{p},{t}\n"),
    "dv": text("timestamp,x,y,polarity\n", "{t}, {x}, {y}, {sign}\n"),
    "spreadsheet": text(
        '\ufeffRun 3;;;;\r\n;;;;\r\n"Time [us]";X;Y;Polarity;Note\r\n', '{t};{x},00;"{y}";{word};ok\r\n;;;;\r\n'
    ),
    "tabs and old line ends": text("T\tX\tY\tP\r", "{t}\t{x}\t{y}\t{p}\t\r"),
}
