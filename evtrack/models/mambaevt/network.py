"""MambaEVT (Wang et al., 2024): a Vision Mamba over [first template, memory, search region], and a centre head."""

import torch
from msgspec import Struct
from torch import Tensor, nn

from evtrack.nn.embedding import PATCH_PX, ConvStem, Embedded, PatchEmbedding
from evtrack.nn.head import CentreHead, Maps, tokens_to_map
from evtrack.nn.initial import position_embedding
from evtrack.nn.limits import CropSide, Depth, HeadWidths, Width
from evtrack.nn.matching import DetailNeck, TemplateMatching
from evtrack.nn.vim import VimStack


class MambaEVTConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """The defaults are the released network."""

    template_px: CropSide = 128
    search_px: CropSide = 256
    width: Width = 384
    scan_channels: Width = 768
    states: Width = 16
    depth: Depth = 24
    head_widths: HeadWidths = (256, 128, 64, 32)
    separate_memory: bool = False
    """MambaEVT-P: Memory Mamba has its own weights."""
    detail_width: Width | None = None
    """If set: a convolutional stem with this many channels at stride 8, template matching and a stride-8 head."""

    @property
    def state_counts(self) -> tuple[int, ...]:
        return (self.states,)


class Backbone(VimStack):
    def __init__(self, config: MambaEVTConfig) -> None:
        super().__init__(config.width, config.scan_channels, config.states, config.depth)
        width, detail_width = config.width, config.detail_width
        self.patch_embed = ConvStem(width, detail_width) if detail_width else PatchEmbedding(width)
        template_tokens, search_tokens = ((side // PATCH_PX) ** 2 for side in (config.template_px, config.search_px))
        self.pos_embed_z = position_embedding(template_tokens, width)
        self.pos_embed_dynamic_z = nn.Parameter(torch.zeros(1, template_tokens, width))
        self.pos_embed_x = position_embedding(search_tokens, width)
        if not detail_width:
            # Never used, but the released checkpoint stores it, and loading is strict.
            self.cls_token = nn.Parameter(torch.zeros(1, 1, width))


class MambaEVT(nn.Module):
    def __init__(self, config: MambaEVTConfig) -> None:
        super().__init__()
        self.config = config
        self.backbone = Backbone(config)
        if config.separate_memory:
            self.memory_mamba = VimStack(config.width, config.scan_channels, config.states, config.depth)
        head_inputs = config.width
        if config.detail_width:
            head_inputs = config.detail_width * 3 // 4
            memory_tokens = (config.template_px // PATCH_PX) ** 2
            self.matching = TemplateMatching(config.width, config.detail_width, config.template_px // 8, memory_tokens)
            self.neck = DetailNeck(config.width, config.detail_width, head_inputs)
        self.box_head = CentreHead(head_inputs, config.head_widths)

    def embed(self, crops: Tensor) -> Embedded:
        """crops: (batch, side, side, channels) uint8."""
        return self.backbone.patch_embed(crops)

    def remember(self, library: Tensor) -> Tensor:
        """Memory Mamba: (batch, templates, tokens, width), oldest first, to one (batch, tokens, width) template."""
        stack = self.memory_mamba if self.config.separate_memory else self.backbone
        return stack(library.flatten(1, 2))[:, -library.shape[2] :]

    def forward(self, template: Embedded, memory: Tensor, search: Embedded) -> Maps:
        """`memory` comes from `remember`; all three have the same batch size."""
        search_tokens = search.tokens + self.backbone.pos_embed_x
        if search.detail is not None:
            evidence, evidence_tokens = self.matching(template.detail, memory, search.detail)
            search_tokens = search_tokens + evidence_tokens
        tokens = [template.tokens + self.backbone.pos_embed_z, memory + self.backbone.pos_embed_dynamic_z]
        mixed = self.backbone(torch.cat([*tokens, search_tokens], dim=1))
        features = tokens_to_map(mixed[:, -search_tokens.shape[1] :])
        if search.detail is not None:
            features = self.neck(features, search.detail, evidence)
        return self.box_head(features)
