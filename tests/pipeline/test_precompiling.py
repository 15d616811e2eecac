"""The process that compiles kernels at the very first start."""

import multiprocessing
import subprocess
import sys

import pytest

from evtrack.models import peaks
from evtrack.pipeline import precompiling, warm_up


@pytest.mark.parametrize(("is_first", "cores", "helpers"), [(True, 2, 1), (False, 2, 0), (True, 1, 0)])
def test_it_runs_only_at_a_first_start_with_a_core_to_spare_and_ends_with_the_block(
    is_first, cores, helpers, monkeypatch
):
    monkeypatch.setattr(precompiling, "awaits_caching", lambda kernel: is_first)
    monkeypatch.setattr("os.cpu_count", lambda: cores)
    before = set(multiprocessing.active_children())
    with pytest.raises(KeyboardInterrupt), precompiling.precompiling():
        started = set(multiprocessing.active_children()) - before
        assert len(started) == helpers
        raise KeyboardInterrupt
    assert not any(one.is_alive() for one in started)


def test_its_run_loads_no_pytorch():
    """That would take as long as the compiling which it saves."""
    run = "from evtrack.pipeline.warm_up import *; warm_up_pointwise(); warm_up_engine()"
    subprocess.run([sys.executable, "-c", f"import sys; sys.modules['torch'] = None; {run}"], check=True)


def test_its_run_reaches_the_kernel_by_which_a_first_start_is_told(monkeypatch):
    """Or every start would be taken for the first."""
    calls, kernel = [], peaks.write_peaks
    monkeypatch.setattr(peaks, "write_peaks", lambda *arguments: calls.append(arguments) or kernel(*arguments))
    warm_up.warm_up_engine()
    assert calls
