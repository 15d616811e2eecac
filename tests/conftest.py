import gc
import os
import signal
import threading
import time

import psutil
import pytest
from hypothesis import HealthCheck, settings

os.environ["QT_QPA_PLATFORM"] = "offscreen"
# Before torch loads, and for child processes too. On a busy machine OpenMP's threads spin while they wait for one
# another, and a test of seconds takes minutes.
os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = "1"
# A shell's background job ignores Ctrl-C, and the commands that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    """No test reads or writes the user's own settings, autosaves, caches or captures."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(home))
    for name in ("CONFIG_HOME", "STATE_HOME", "CACHE_HOME"):
        monkeypatch.setenv(f"XDG_{name}", str(home / name.lower()))
    monkeypatch.chdir(home)
    return home


@pytest.fixture(autouse=True)
def nothing_leaks():
    def running():
        # The standard library keeps its resource tracker for the life of the process.
        children = [child for child in psutil.Process().children(recursive=True) if not _is_resource_tracker(child)]
        return {*(t for t in threading.enumerate() if not isinstance(t, threading._DummyThread)), *children}

    before = running()
    yield
    deadline = time.monotonic() + 30
    while (leaked := running() - before) and time.monotonic() < deadline:
        gc.collect()
        time.sleep(0.05)
    assert not leaked


def _is_resource_tracker(process):
    try:
        return "resource_tracker" in " ".join(process.cmdline())
    except psutil.Error:
        return False


@pytest.fixture
def step_gate(monkeypatch):
    """Every row that a session's worker stores passes through it. It begins open."""
    from evtrack.session.rows import Rows
    from support.sessions import StepGate

    gate, append = StepGate(), Rows.append

    def gated_append(*arguments):
        if threading.current_thread().name == "evtrack tracker":
            gate.pass_through()
        append(*arguments)

    monkeypatch.setattr(Rows, "append", gated_append)
    yield gate
    gate.allow()


@pytest.fixture
def cli(capsys):
    """Runs a command in this process. Returns its status, standard output and standard error."""
    from evtrack.cli import run

    def invoke(*arguments):
        capsys.readouterr()
        status = run([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return invoke


@pytest.fixture
def refusal(cli):
    """Runs a command that must fail with one line, and returns that line."""

    def invoke(*arguments):
        status, _, error = cli(*arguments)
        assert status != 0
        assert len(error.splitlines()) == 1, error
        return error

    return invoke
