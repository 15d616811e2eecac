"""Kernels run whatever the state of Numba's cache."""

import errno
import importlib.util
import sys

import numba
import numpy as np
import pytest
from numba.core.caching import IndexDataCacheFile

from evtrack.jit import awaits_caching, larger, smaller
from support.data import REPOSITORY


@pytest.fixture
def load_kernel(tmp_path, monkeypatch):
    """Imports anew, as another process would, a kernel that adds `number`."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr("sys.dont_write_bytecode", True)

    def load(number):
        path = tmp_path / "adding.py"
        path.write_text(f"from evtrack.jit import cached_njit\n@cached_njit()\ndef add(x):\n    return x + {number}\n")
        spec = importlib.util.spec_from_file_location("adding", path)
        monkeypatch.setitem(sys.modules, "adding", module := importlib.util.module_from_spec(spec))
        spec.loader.exec_module(module)
        return module.add

    return load


def test_a_working_cache_is_used(load_kernel):
    assert load_kernel(1)(1) == 2
    again = load_kernel(1)
    assert (again(1), len(again.stats.cache_hits)) == (2, 1)


def test_nowhere_to_cache(load_kernel, tmp_path, monkeypatch):
    # Files where the folders would be, because permissions do not bind root.
    (blocked := tmp_path / "__pycache__").touch()
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(blocked))
    kernel = load_kernel(1)
    assert (kernel(1), kernel.stats.cache_path, awaits_caching(kernel)) == (2, None, False)


def test_a_full_disk_after_an_upgrade_never_brings_the_old_code_back(load_kernel, monkeypatch):
    def no_space(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    assert load_kernel(1)(1) == 2
    monkeypatch.setattr(IndexDataCacheFile, "_save_data", no_space)
    assert [load_kernel(20)(1), load_kernel(20)(1)] == [21, 21]


def test_a_process_that_is_killed_as_it_saves_never_brings_the_old_code_back(load_kernel, monkeypatch):
    assert load_kernel(1)(1) == 2
    with monkeypatch.context() as killed:
        killed.setattr(IndexDataCacheFile, "_save_data", lambda *arguments: None)
        load_kernel(20)(1)
    assert load_kernel(20)(1) == 21


def test_a_kernel_awaits_caching_until_its_present_code_is_cached(load_kernel):
    kernel = load_kernel(1)
    assert awaits_caching(kernel)
    kernel(1)
    assert not awaits_caching(kernel)
    assert awaits_caching(load_kernel(20))


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_cut_cache_file_is_made_again(load_kernel, tmp_path, suffix):
    load_kernel(1)(1)
    (cached,) = tmp_path.glob(f"__pycache__/*.{suffix}")
    cached.write_bytes(cached.read_bytes()[:40])
    assert load_kernel(1)(1) == 2
    again = load_kernel(1)
    assert (again(1), len(again.stats.cache_hits)) == (2, 1)


def test_no_kernel_uses_numbas_own_cache_option():
    folders = [REPOSITORY / name for name in ("evtrack", "gui", "ingest", "representations")]
    sources = [path for folder in folders for path in folder.rglob("*.py")]
    assert [path.name for path in sources if "cache=True" in path.read_text(encoding="utf-8")] == ["jit.py"]


@pytest.mark.parametrize("pair", [(-3, 2), (2, 1.5), (1.0, float("nan")), (float("nan"), 1.0), (2**63 + 1, 2**63)])
def test_smaller_and_larger_choose_as_python_does(pair):
    kernel = numba.njit(lambda first, second: (smaller(first, second), larger(first, second)))
    np.testing.assert_equal(kernel(*pair), (min(pair), max(pair)))
