"""The papers' networks at a size that runs in milliseconds."""

import torch
from msgspec.structs import replace

from evtrack.models.mambaevt.spec import MambaEVTSpec
from evtrack.models.sttrack.spec import STTrackSpec
from evtrack.models.weights_files import Weights, build_network, read_weights
from evtrack.settings import ModelChoice

KINDS = ["mambaevt", "sttrack", "reduced mambaevt", "reduced sttrack"]


def reduced(spec):
    common = {"template_px": 32, "search_px": 64, "width": 32, "scan_channels": 24, "head_widths": (16, 8)}
    if isinstance(spec, MambaEVTSpec):
        return replace(spec, network=replace(spec.network, states=4, depth=2, **common))
    sizes = {"heads": 2, "mlp_width": 48, "adapter_width": 16, "depth": 3, "generator_states": 4, "fusion_states": 6}
    return replace(spec, network=replace(spec.network, generator_depth=1, **sizes, **common))


def weights_of(kind):
    """A bundled model, or a reduced one with random weights."""
    if not kind.startswith("reduced"):
        return read_weights(ModelChoice(kind))
    torch.manual_seed(0)
    spec = reduced(
        MambaEVTSpec()
        if kind.endswith("mambaevt")
        else STTrackSpec(network=replace(STTrackSpec().network, queue="v2025"))
    )
    network = build_network(spec).eval().requires_grad_(False)
    for name, tensor in network.state_dict().items():
        # Fresh batch norms do nothing, and a fresh head gives a flat map.
        if name.endswith(("running_mean", "running_var")):
            tensor += 0.3 * torch.rand_like(tensor)
        elif name.startswith("box_head") and tensor.ndim == 4:
            tensor *= 3
    return Weights(network, spec, None)
