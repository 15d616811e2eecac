"""Choosing a way to run, and all of the GPU runner that can be tried without a GPU."""

import sys
import types
from contextlib import contextmanager, nullcontext
from unittest import mock

import pytest
import torch
from msgspec.structs import replace
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from evtrack.errors import EvtrackWarning, SettingsError
from evtrack.models.loading import SAMPLE_BOX, first_trusted, load_model, make_model, sample_observation
from evtrack.models.mambaevt.spec import Libraries
from evtrack.nn import scan
from evtrack.nn.fusing import fused_for_gpu
from evtrack.nn.gpu.graphs import GraphRunner
from evtrack.nn.mamba_ssm_scan import load_selective_scan_fn
from evtrack.nn.runner import Runner
from evtrack.settings import ModelChoice
from support.batches import assert_batches_equal_single_targets
from support.networks import KINDS, weights_of
from support.tracks import assert_same_estimates, ring_estimates

CPU = torch.device("cpu")


def plain(weights, back_end="reference"):
    return Runner(weights.network, CPU, back_end)


class RecordedGraph(TorchDispatchMode):
    """As a CUDA graph: it repeats the same operations on the same inputs, into the same outputs, without Python."""

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        # These would wait for the GPU, or copy from the host, and end a real capture.
        forbidden = {"_local_scalar_dense", "item", "is_nonzero", "nonzero", "lift_fresh", "index", "masked_select"}
        assert operation.overloadpacket.__name__ not in forbidden, operation
        result = operation(*arguments, **options or {})
        self.operations.append((operation, arguments, options or {}, result))
        return result

    def replay(self):
        now = {}

        def current(value):
            return now.get(id(value), value)

        for operation, arguments, options, result in self.operations:
            arguments, options = tree_map(current, (arguments, options))
            fresh = operation(*arguments, **options)
            pairs = zip(tree_leaves(result), tree_leaves(fresh), strict=True)
            now |= {id(old): new for old, new in pairs if isinstance(old, torch.Tensor)}
        for output in self.outputs:
            if output is not None:
                output.copy_(now[id(output)])


@pytest.fixture
def pretended_cuda(monkeypatch):
    graphs = []

    @contextmanager
    def capture(graph, stream, capture_error_mode):
        graphs.append(graph)
        with graph:
            yield

    def keeping_outputs(self, *arguments, capture=GraphRunner._capture):
        captured = capture(self, *arguments)
        captured.graph.outputs = captured.outputs
        return captured

    streams = dict.fromkeys(("Stream", "Event"))
    for name in streams:
        streams[name] = mock.create_autospec(getattr(torch.cuda, name))
    fakes = {"CUDAGraph": RecordedGraph, "graph": capture, "current_stream": lambda *_: streams["Stream"]()}
    for name, fake in (streams | fakes | {"stream": nullcontext, "device": nullcontext}).items():
        monkeypatch.setattr(torch.cuda, name, fake)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor.clone())
    monkeypatch.setattr(GraphRunner, "_capture", keeping_outputs)
    return graphs


@pytest.mark.parametrize("kind", KINDS)
def test_every_pass_can_be_captured_and_replayed_and_warm_up_meets_them_all(kind, pretended_cuda):
    weights = weights_of(kind)
    runner = GraphRunner(fused_for_gpu(weights.network, torch.float32), CPU, "reference", batch_sizes=(1, 3))
    model = first_trusted([runner], plain(weights), weights.spec)
    captured = len(pretended_cuda)
    assert model.runner is runner and captured >= 2
    assert_same_estimates(ring_estimates(model, 6), ring_estimates(make_model(plain(weights), weights.spec), 6))
    assert_batches_equal_single_targets(model)
    assert len(pretended_cuda) == captured


def test_libraries_of_unequal_size_capture_no_graph_in_mid_track(pretended_cuda):
    weights = weights_of("reduced mambaevt")
    spec = replace(weights.spec, memory=Libraries(short_term=2, long_term=3))
    runner = GraphRunner(weights.network, CPU, "reference")
    model = first_trusted([runner], plain(weights), spec)
    captured, frame = len(pretended_cuda), sample_observation()
    state = model.init(frame, SAMPLE_BOX)
    state.appearance.memory = state.appearance.memory._replace(chosen="long-term")
    model.locate([frame], [state], [SAMPLE_BOX])
    assert model.runner is runner and len(pretended_cuda) == captured


@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        (lambda u, *_: u, "differs from the plain network"),
        (lambda u, *_: u * torch.nan, "nan|fails"),
        (mock.Mock(side_effect=RuntimeError("no C compiler")), "no C compiler"),
    ],
)
def test_a_fast_path_that_is_wrong_or_broken_is_not_used(monkeypatch, broken, cause):
    weights = weights_of("mambaevt")
    monkeypatch.setitem(scan.SINGLE_SCANS, "mamba-ssm", broken)
    runners = [plain(weights, "mamba-ssm"), plain(weights, "numba")]
    with pytest.warns(EvtrackWarning, match=f"mamba-ssm scan.*({cause}).*numba scan"):
        assert first_trusted(runners, plain(weights), weights.spec).runner is runners[1]


def test_mamba_ssm_is_called_in_its_own_layout(monkeypatch):
    def selective_scan_fn(u, delta, A, B, C, D=None, z=None, delta_bias=None, delta_softplus=False):
        """u, delta (batch, channels, length); A (channels, states); B, C (batch, states, length)."""
        assert all(part.stride(-1) == 1 and part.dtype == u.dtype for part in (u, delta, B, C))
        state, outputs = 0, []
        for t in range(u.shape[2]):
            state = (delta[:, :, t, None] * A).exp() * state + (delta * u)[:, :, t, None] * B[:, None, :, t]
            outputs.append(torch.einsum("bdn,bn->bd", state, C[:, :, t]))
        return torch.stack(outputs, dim=2) + D[:, None] * u

    interface = types.SimpleNamespace(selective_scan_fn=selective_scan_fn)
    monkeypatch.setitem(sys.modules, "mamba_ssm.ops.selective_scan_interface", interface)
    weights = weights_of("sttrack")
    assert_same_estimates(
        *(ring_estimates(make_model(plain(weights, b), weights.spec), 2) for b in ("mamba-ssm", "numba"))
    )


def test_a_broken_mamba_ssm_matters_only_when_it_is_chosen(monkeypatch):
    monkeypatch.setitem(sys.modules, "mamba_ssm", None)
    assert ring_estimates(load_model(ModelChoice(), "cpu"), 1)[0].score > 0.3
    with pytest.raises(SettingsError, match="--no-build-isolation mamba-ssm"):
        load_selective_scan_fn()
    with pytest.raises(SettingsError, match="does not run on cpu"):
        load_model(ModelChoice(scan="triton"), "cpu")
