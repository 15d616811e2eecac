import numpy as np
import pytest
import torch

from evtrack.events import make_events
from evtrack.tracking import box_net
from evtrack.tracking.box_net import CROP_CELLS, SPAN_ENDS, Crop, draw, forward
from evtrack.training.box_net import BoxNet, loss_of, simulate, train, write


@pytest.mark.parametrize("length_us", [100, -100])
def test_a_crop_is_a_plain_histogram(length_us):
    rng = np.random.default_rng(0)
    events = make_events(np.sort(rng.integers(0, 2000, 60_000)), *rng.integers(0, 200, (2, 60_000)), True)
    events["on"] = rng.random(len(events)) < 0.3
    edges_px = [start + 3 * np.arange(CROP_CELLS + 1) - 0.5 for start in (77, -33)]
    spans = (events["t_us"] + 0.5 - 1000) / length_us
    columns = events["y"], events["x"], spans, events["on"] == (length_us > 0)
    counts = np.histogramdd(columns, [*edges_px, (0, *SPAN_ENDS), (0, 0.5, 1)])[0].reshape(CROP_CELLS, CROP_CELLS, -1)
    counts = (counts - np.median(counts[::4, ::4], (0, 1))).clip(0)
    wanted = np.log1p(counts / counts[counts > 0].mean())
    assert np.allclose(draw(events, 1000, Crop(40.4 + 150.4j, 3, length_us)), wanted, atol=1e-5)


def test_training_writes_the_network_that_numpy_runs(tmp_path, monkeypatch):
    monkeypatch.setattr("evtrack.training.box_net.BATCH", 8)
    torch.manual_seed(0)
    rng, network = np.random.default_rng(0), BoxNet()
    assert np.isfinite(list(train(rng, network, [simulate(rng)], 10))).all()
    write(network, tmp_path / "net.safetensors")
    monkeypatch.setattr(box_net, "bundled_weights", lambda name: tmp_path / "net.safetensors")
    monkeypatch.setattr(box_net, "_parameters", box_net._parameters.__wrapped__)
    crops = rng.random((2, CROP_CELLS, CROP_CELLS, 2 * len(SPAN_ENDS)), np.float32)
    wanted = network.eval()(torch.from_numpy(crops)).detach().numpy()
    assert wanted.std() > 0.01 and np.allclose(forward(crops), wanted, atol=0.02 * wanted.std())


def test_the_loss_is_least_for_the_true_box():
    objects = torch.tensor([[[[0.2, -0.1], [1.0, 0.5], [0.1, 0]]]])
    true = torch.tensor([0.2, -0.1, 0, np.log(0.5), 0.1 / 0.5**0.5, 0, 3, 0]).float().expand(1, 7, 7, 8)
    assert all(loss_of(true + 0.2 * error, objects) > loss_of(true, objects) for error in torch.eye(8)[:6])
