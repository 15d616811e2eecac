"""The library inside somebody else's program."""

import inspect
import json
import pickle
import random
import subprocess
import sys
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
import torch

import evtrack
from evtrack import errors
from evtrack.models.mambaevt.network import MambaEVTConfig
from evtrack.models.mambaevt.spec import MambaEVTSpec
from evtrack.models.specs import TrainingRecord
from evtrack.models.weights_files import build_network, write_weights
from support.data import RING_PATH, ring_box, ring_recording
from support.streams import serving

BOX = ring_box(RING_PATH[0])
MODELS = ["mambaevt", "sttrack"]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return ring_recording(tmp_path_factory.mktemp("guest"))


def start(source, **options):
    return evtrack.track(source, BOX, window="10ms", end="40ms", device="cpu", **options)


@contextmanager
def setting(change, value, usual):
    change(value)
    try:
        yield
    finally:
        change(usual)


def torch_settings():
    return (
        torch.get_default_dtype(),
        torch.get_default_device(),
        torch.is_autocast_enabled("cpu"),
        torch.is_grad_enabled(),
        torch.is_inference_mode_enabled(),
        torch.get_num_threads(),
        torch.get_float32_matmul_precision(),
        torch.backends.mkldnn.matmul.fp32_precision,
    )


def random_states():
    return torch.get_rng_state().tolist(), pickle.dumps(np.random.get_state()), random.getstate()


CALLERS_SETTINGS = {
    "float64": partial(setting, torch.set_default_dtype, torch.float64, torch.float32),
    "bfloat16": partial(setting, torch.set_default_dtype, torch.bfloat16, torch.float32),
    "autocast": partial(torch.autocast, "cpu"),
    "default device": partial(setting, torch.set_default_device, "meta", None),
    "no grad": torch.no_grad,
    "inference mode": torch.inference_mode,
    "threads": partial(setting, torch.set_num_threads, 3, torch.get_num_threads()),
    "matmul precision": partial(setting, torch.set_float32_matmul_precision, "medium", "highest"),
}


@pytest.mark.parametrize(("model", "scan"), [("mambaevt", "auto"), ("sttrack", "auto"), ("mambaevt", "reference")])
def test_the_callers_torch_settings_change_no_row_and_stay_as_they_were(path, model, scan):
    wanted = list(start(path, model=model, scan=scan))
    for name, callers_setting in CALLERS_SETTINGS.items():
        with callers_setting():
            before, rows = (torch_settings(), random_states()), []
            for row in start(path, model=model, scan=scan):
                rows.append(row)
                assert (torch_settings(), random_states()) == before, name
        assert rows == wanted, name


@pytest.mark.parametrize("model", MODELS)
def test_results_are_pickled_with_their_maps_and_need_no_torch(path, model):
    rows = list(start(path, model=model))
    pickled = pickle.dumps(rows)
    last, original = pickle.loads(pickled)[-1], rows[-1]
    assert np.array_equal(last.response.values, original.response.values) and last.response.values.max() > 0
    assert np.array_equal(last.shelves[0].templates, original.shelves[0].templates)
    if model == "sttrack":
        assert np.array_equal(last.masks.values, original.masks.values)
    assert pickle.loads(pickled) == rows and last.response != rows[-2].response and last.shelves[0] != last.shelves[1]
    assert b"torch" not in pickled


def test_our_errors_are_pickled():
    kinds = [kind for _, kind in inspect.getmembers(errors, inspect.isclass)]
    assert evtrack.EvtrackError in kinds
    for kind in kinds:
        copy = pickle.loads(pickle.dumps(kind("cause; remedy.")))
        assert (type(copy), str(copy)) == (kind, "cause; remedy.")


POOL_SCRIPT = """
import json, multiprocessing, sys
from functools import partial
import evtrack

def track(path, box, options):
    return list(evtrack.track(path, box, window="10ms", end="40ms", device="cpu", **options))

if __name__ == "__main__":
    import cv2, torch
    path, box, requests = json.loads(sys.argv[1])
    torch.set_num_threads(2)
    cv2.setNumThreads(2)
    torch.ones(2**20).exp()
    wanted = [track(path, box, options) for options in requests]
    for method in {"fork", "spawn"} & set(multiprocessing.get_all_start_methods()):
        with multiprocessing.get_context(method).Pool(1) as pool:
            found = pool.map_async(partial(track, path, box), requests).get(300)
            assert found[:2] == wanted[:2], method
            assert found[2][-1].box.iou(wanted[2][-1].box) > 0.999, method
            try:
                pool.apply(track, ("absent", box, {}))
            except evtrack.EvtrackError as error:
                print(error)
"""


def test_pool_workers_give_the_parents_rows_and_errors(path, tmp_path):
    """The last request has a network of the full-size kind, which uses all of torch's threads."""
    write_threaded_weights(weights := tmp_path / "threaded.safetensors")
    requests = [{"model": model} for model in MODELS] + [{"weights": str(weights), "raw": True}]
    (script := tmp_path / "pool.py").write_text(POOL_SCRIPT)
    printed = subprocess.check_output([sys.executable, script, json.dumps([str(path), BOX, requests])], text=True)
    assert printed.startswith("Cannot read absent")


def write_threaded_weights(path):
    spec = MambaEVTSpec(MambaEVTConfig(width=64, scan_channels=64, depth=1))
    torch.manual_seed(0)
    write_weights(path, build_network(spec), spec, TrainingRecord("", 1, 1, 0))


def test_a_closed_track_raises_but_a_finished_or_stopped_one_just_ends(path):
    with start(path) as closed:
        next(closed)
    for use in (lambda: list(closed), lambda: closed.send_to(print)):
        with pytest.raises(evtrack.EvtrackError, match="has been closed"):
            use()
    with start(path) as finished, start(path) as stopped:
        stopped.stop()
        assert len(list(finished)) == 4
    assert (list(finished), list(stopped)) == ([], [])


def test_a_closed_source_is_refused_at_once(path):
    with serving(path, loop=True) as address:
        for name in (path, address):
            with evtrack.open(name) as source:
                pass
            with pytest.raises(evtrack.EvtrackError, match="has been closed"):
                start(source)


def test_a_source_that_is_closed_in_mid_track_does_not_pass_for_its_end(path):
    with evtrack.open(path) as recording:
        track = evtrack.track(recording, BOX, window="10ms")
        next(track)
    with pytest.raises(evtrack.EvtrackError, match="has been closed"):
        list(track)
