import csv
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest

import evtrack
from evtrack.boxes import Box
from evtrack.cli.rows import RowFile
from evtrack.errors import SettingsError
from evtrack.export.provenance import Provenance
from evtrack.export.tracks import Tracks, export, tracks_in_csv
from evtrack.measuring.calibration import Calibration
from evtrack.measuring.zones import Zone
from support.data import FIXTURES, RING_PATH, ring_box, ring_recording
from support.tables import table_of

ORIGIN_US = 1_589_160_000_000_000
STEPS = np.arange(200)
TRACKS = Tracks(
    {
        "=walker": table_of(np.where(STEPS < 190, 50j + STEPS, np.nan), start_us=ORIGIN_US),
        "bee": table_of(20 + 20j + 2 * np.sin(2 * np.pi * STEPS / 20), start_us=ORIGIN_US + 5000),
    },
    ORIGIN_US,
    Provenance(calibration=Calibration(20, "m"), zones=[Zone.rectangle("@nest", Box(100, 0, 50, 100))]),
)


def exported(kind, tracks=TRACKS):
    export(kind, tracks, path := Path(f"{kind}.csv"))
    return path.read_text()


def records(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_the_summary_the_visits_and_the_spectrum():
    walker, bee = records(exported("summary"))
    assert list(walker.values())[:9] == ["'=walker", "200", "0.0005", "0.1995", "0.199", "3.78", "20", "20", "0.05"]
    assert list(walker)[5:8] == ["distance_m", "mean_speed_m_s", "max_speed_m_s"]
    assert (walker["visits_@nest"], walker["dwell_s_@nest"], bee["visits_@nest"]) == ("1", "0.05", "0")
    assert (float(bee["peak_hz"]), float(bee["peak_amplitude_m"])) == pytest.approx((50, 0.04), rel=0.01)
    assert (
        exported("visits") == "target,zone,entry_s,exit_s,dwell_s,ended_by\n'=walker,'@nest,0.1005,0.1505,0.05,exit\n"
    )
    top = max(records(exported("spectrum")), key=lambda row: float(row["amplitude_m"]))
    assert (top["target"], top["frequency_hz"]) == ("bee", "50")


def test_the_motchallenge_format_counts_from_one():
    lines = np.loadtxt(io.StringIO(exported("mot")), delimiter=",")
    assert len(lines) == 390 and (np.diff(lines[:, 0]) >= 0).all()
    assert lines[0].tolist() == [1, 1, -9, 41, 20, 20, 0.8, -1, -1, -1]
    assert lines[6, :4].tolist() == [6, 2, 11, 11]
    described = json.loads(Path("mot.csv.json").read_text())
    assert (described["ids"], described["frame_period_us"]) == ({"1": "=walker", "2": "bee"}, 1000)
    mixed = TRACKS._replace(tables={"a": table_of(STEPS[:20], 500), "b": table_of(STEPS[:5], 2000)}, origin_us=0)
    frames = np.loadtxt(io.StringIO(exported("mot", mixed)), delimiter=",")[:, :2].tolist()
    assert frames == [[frame, number] for frame in range(1, 6) for number in (1, 2)]


@pytest.mark.parametrize("kind", ["summary", "spectrum", "mot", "track"])
def test_a_csv_gives_what_its_rows_gave(cli, kind):
    plain = TRACKS._replace(tables={"=walker": TRACKS.tables["=walker"]}, provenance=Provenance())
    tracks = plain._replace(tables={**plain.tables, "bee": table_of(20 + STEPS % 7, start_us=ORIGIN_US)})
    Path("in.csv").write_text(exported("track", tracks))
    status, out, _ = cli("export", "in.csv", "--as", kind)
    assert status == 0 and out == exported(kind, tracks)
    for _ in range(2):
        assert cli("export", "in.csv", "--as", kind, "--out", "again.csv", "--overwrite")[0] == 0


def test_times_that_a_spreadsheet_has_changed(cli, refusal):
    text = exported("track", TRACKS._replace(provenance=Provenance()))
    times = re.compile(r"0\.\d{7}")
    Path("rounded.csv").write_text(times.sub(lambda time: f"{float(time[0]):.2f}", text))
    assert records(cli("export", "rounded.csv")[1])[0]["max_speed_px_s"] == "1000"
    Path("spoilt.csv").write_text(times.sub(lambda time: time[0].replace(".", ""), text))
    assert "does not keep pace" in refusal("export", "spoilt.csv")


def test_uneven_windows_keep_their_times_through_a_csv():
    table, edges_us = table_of(STEPS[:50]), np.random.default_rng(0).integers(1, 999, 51).cumsum()
    table["t_start_us"], table["t_us"] = edges_us[:-1], edges_us[1:]
    text = exported("track", Tracks({"a": table}, 0, Provenance()))
    assert exported("track", tracks_in_csv(Path("track.csv"))) == text


def test_what_cannot_be_exported_leaves_no_file(refusal):
    for kind, tracks, cause in (
        ("benchmark", TRACKS, "one target"),
        ("visits", TRACKS._replace(provenance=Provenance()), "no zones"),
        ("spectrum", TRACKS._replace(tables={"a": table_of([1, 2])}), "no spectrum"),
        ("track", TRACKS._replace(tables={}), "Nothing has been tracked"),
    ):
        with pytest.raises(SettingsError, match=cause):
            exported(kind, tracks)
    assert not list(Path().glob("*.csv*"))
    Path("a.csv.json").write_text("my notes")
    assert "in the way" in refusal("export", FIXTURES / "track.csv", "--out", "a.csv", "--overwrite")
    Path("events.csv").write_text("t,x,y,p,target\n1,2,3,1,0\n2,2,3,0,0\n")
    assert "is a recording" in refusal("export", FIXTURES / "track.csv", "--out", "events.csv", "--overwrite")
    assert "no target 'fly'" in refusal("export", FIXTURES / "track.csv", "--target", "fly")


def test_a_sessions_export_has_its_scale_and_its_description(cli):
    session = FIXTURES / "session-format-2.evtrack"
    assert cli("export", session, "--as", "track", "--out", "a.csv")[0] == 0
    row = records(Path("a.csv").read_text())[1]
    assert float(row["centre_x_mm"]) == pytest.approx(0.25 * float(row["centre_x"]), abs=1e-3)
    assert "distance_mm" in cli("export", "a.csv", "--like", session)[1]
    made, released = (json.loads(path.read_text()) for path in (Path("a.csv.json"), FIXTURES / "export-format-1.json"))
    assert made["made_from"] == str(session)
    for description in (made, released):
        del description["made_from"], description["evtrack_version"], description["source"]["name"]
    assert made == released


def test_a_run_without_rows_replaces_an_earlier_track():
    Path("a.csv").write_text("earlier")
    with RowFile(Path("a.csv"), True, Provenance(), named=True):
        pass
    assert Path("a.csv").read_text().endswith("state,target,time_s,centre_x,centre_y,vx_px_s,vy_px_s\n")
    assert sorted(path.name for path in Path().glob("a.*")) == ["a.csv", "a.csv.json"]


def test_the_command_line_and_python_measure_alike(cli, tmp_path):
    recording, box = ring_recording(tmp_path), ring_box(RING_PATH[0])
    options = "--box", ",".join(map(str, box)), "--window", "10ms", "--end", "0.2s"
    assert cli("track", recording, *options, "--out", "a.csv")[0] == 0
    rows = list(evtrack.track(recording, box, window="10ms", end="0.2s"))
    names = "time_s", "centre_x", "centre_y", "vx_px_s", "vy_px_s"
    written = [[float(row[name]) for name in names] for row in records(Path("a.csv").read_text())]
    assert np.allclose(written, [(row.time_s, *row.centre, *row.velocity_px_s) for row in rows], atol=1e-3)
    assert np.allclose(np.array(written)[:, 0], 0.005 + 0.01 * np.arange(20))
    described = json.loads(Path("a.csv.json").read_text())
    assert described["is_complete"] and described["source"]["content"]["size_bytes"] == recording.stat().st_size
    assert described["tracking"][0]["settings"]["windowing"]["length_us"] == 10_000
    assert described["boxes"][0]["target"] == "target 1"
