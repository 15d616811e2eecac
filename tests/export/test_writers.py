"""Every writer gives the whole file or none, and leaves nothing else."""

import multiprocessing
import os
import stat
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import pytest

from evtrack.errors import OutputError
from evtrack.files import open_text_output, partial_path, replace_atomically, write_file
from support import writers

MOMENTS = 24
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="it needs POSIX limits, links or permissions")


@pytest.fixture(scope="module")
def apart():
    """Calls a function in another process, which a crash or a stray signal cannot harm the other tests from."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(int).result()
        yield lambda *call: pool.submit(*call).result()


@pytest.mark.parametrize("writer", writers.WRITERS)
def test_a_signal_at_any_moment(apart, tmp_path, writer):
    whole, attempts = apart(writers.under_signals, writer, tmp_path, MOMENTS)
    assert whole and all(whole.values())
    for attempt in attempts:
        assert isinstance(attempt.error, KeyboardInterrupt | None)
        assert attempt.error or not attempt.was_writing, "the signal was lost"
        after = dict(attempt.after)
        if writer == "track" and attempt.error and after != whole:
            kept = after.pop("track.unfinished.csv" if attempt.before else "track.csv", None)
            assert kept is None or (whole["track.csv"].startswith(kept) and kept.endswith(b"\n"))
            description = after.pop("track.unfinished.csv.json" if attempt.before else "track.csv.json", None)
            assert description is None or (kept and b'"is_complete": false' in description)
        assert after == whole or (attempt.error and after == attempt.before)
    assert any(attempt.error and attempt.after != whole for attempt in attempts)


@posix_only
@pytest.mark.parametrize("writer", writers.WRITERS)
def test_a_full_disk(apart, tmp_path, writer):
    for attempt in apart(writers.on_a_full_disk, writer, tmp_path):
        assert isinstance(attempt.error, OutputError) and attempt.after == attempt.before
        assert str(attempt.error).startswith("Cannot write ") and "\n" not in str(attempt.error)


def test_the_next_writer_clears_what_a_kill_left_but_not_what_is_in_use(tmp_path):
    script = (
        "import sys, pathlib; from evtrack.files import replace_atomically\n"
        "with replace_atomically(pathlib.Path(sys.argv[1])) as file: file.write(b'half'); print(flush=True); input()"
    )
    killed, living = (
        subprocess.Popen([sys.executable, "-c", script, tmp_path / name], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        for name in ("killed", "living")
    )
    with killed, living, replace_atomically(tmp_path / "ours"):
        assert killed.stdout.readline() and living.stdout.readline()
        killed.kill()
        killed.wait()
        (tmp_path / ".mine.partial.txt").touch()
        assert len(list(tmp_path.glob(".evtrack-*.partial"))) == 3
        write_file(tmp_path / "next", b"")
        assert len(list(tmp_path.glob(".evtrack-*.partial"))) == 2
        living.communicate(b"\n")
    assert sorted(path.name for path in tmp_path.iterdir()) == [".mine.partial.txt", "living", "next", "ours"]
    assert (tmp_path / "living").read_bytes() == b"half"


def test_a_file_that_appears_meanwhile_is_not_replaced(tmp_path):
    with pytest.raises(OutputError, match="meanwhile"), partial_path(tmp_path / "a") as partial:
        partial.write_text("ours")
        (tmp_path / "a").write_text("theirs")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["theirs"]


@posix_only
def test_links_and_permissions_stay_and_a_pipe_is_not_replaced(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    write_file(tmp_path / "link", b"new")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "real").read_bytes() == b"new"
    assert stat.S_IMODE((tmp_path / "real").stat().st_mode) == 0o600
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OutputError, match="pipe or device"):
        write_file(tmp_path / "pipe", b"new")


def test_the_longest_name_can_be_written(tmp_path):
    write_file(tmp_path / ("n" * 251 + ".csv"), b"rows")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"rows"]


@posix_only
def test_live_rows_stay_whole_on_a_full_disk(tmp_path):
    with pytest.raises(OSError), open_text_output(tmp_path / "a.csv", False) as file, writers.disk_full_after(25):
        for _ in range(3):
            file.write("123456789\n")
            file.flush()
    assert (tmp_path / "a.csv").read_text() == "123456789\n" * 2
