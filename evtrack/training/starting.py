"""The weights that a run starts from."""

from pathlib import Path

import torch
from torch import nn

from evtrack.errors import WeightsError
from evtrack.models.weights_files import Weights, build_network, read_weights
from evtrack.nn.checkpoints import load_strictly, read_checkpoint
from evtrack.settings import MODEL_TITLES, ModelChoice
from evtrack.training.recipes import Recipe
from evtrack.weights import bundled_weights

BORROWED_PARTS = ("backbone.patch_embed.", "matching.", "neck.", "box_head.")
VIM_PARTS = tuple(
    f"{stack}.{part}." for stack in ("backbone", "memory_mamba") for part in ("patch_embed", "layers", "norm_f")
)
OSTRACK_PARTS = ("backbone.patch_embed.", "backbone.blocks.", "backbone.norm.", "backbone.pos_embed_", "box_head.")
PRETRAINED = {"mambaevt": ("Vim-S", VIM_PARTS), "sttrack": ("OSTrack-256", OSTRACK_PARTS)}


def starting_weights(recipe: Recipe, start: Path | None, modality: str = "events", keeps_spec: bool = True) -> Weights:
    """From nothing, from Vim-S or OSTrack, or from a trained tracker.

    A tracker brings its own spec. Without `keeps_spec`, one whose tensors fit the recipe's network takes the recipe's.
    """
    spec = recipe.spec
    tensors, description = read_checkpoint(start) if start else ({}, None)
    is_vim = "layers.0.mixer.A_log" in tensors
    is_ostrack = "backbone.blocks.0.attn.qkv.weight" in tensors and not any(".BSI." in name for name in tensors)
    if start and (description or not (is_vim or is_ostrack)):
        weights = read_weights(ModelChoice(weights=str(start)), modality)
        if weights.spec.name != spec.name or bool(weights.spec.network.detail_width) != bool(spec.network.detail_width):
            size = "compact" if weights.spec.network.detail_width else "full-size"
            raise WeightsError(f"{start} holds a {size} {MODEL_TITLES[weights.spec.name]}; choose a --preset for that.")
        if keeps_spec or _shapes(network := build_network(spec)) != _shapes(weights.network):
            return weights._replace(network=weights.network.requires_grad_())
        network.load_state_dict(weights.network.state_dict())
        return Weights(network, spec, weights.training)
    spec = spec.for_modality(modality)
    torch.manual_seed(recipe.schedule.seed)
    network = build_network(spec)
    if start:
        title, parts = PRETRAINED[spec.name]
        if is_vim:
            tensors = {f"{stack}.{name}": t for name, t in tensors.items() for stack in ("backbone", "memory_mamba")}
        fresh = network.state_dict()
        own = {name: tensor for name, tensor in fresh.items() if not name.startswith(parts)}
        # Cloned, or MambaEVT-P's two stacks would share their tensors.
        taken = {name: tensors[name].clone() for name in fresh if name.startswith(parts) and name in tensors}
        load_strictly(network, own | taken, start, f"the {title} that this preset starts from")
    elif recipe.borrows_from:
        lender, _ = read_checkpoint(bundled_weights(recipe.borrows_from))
        borrowed = {name: tensor for name, tensor in lender.items() if name.startswith(BORROWED_PARTS)}
        network.load_state_dict(network.state_dict() | borrowed)
    return Weights(network, spec, None)


def _shapes(network: nn.Module) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in network.state_dict().items()}
