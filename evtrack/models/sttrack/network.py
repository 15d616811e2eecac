"""STTrack (Hu et al., 2025): a two-stream ViT with BSI, a temporal state generator, Mamba fusion and a centre head."""

from typing import Annotated, Literal, NamedTuple

import torch
from msgspec import Meta, Struct
from torch import Tensor, nn
from torch.nn import functional as F

from evtrack.models.sttrack.bsi_encoder import BsiEncoder, Layout
from evtrack.models.sttrack.cross_scans import Fusion, TemporalBlock
from evtrack.nn.embedding import PATCH_PX, ConvStem, Embedded, PatchEmbedding
from evtrack.nn.head import CentreHead, Maps, conv_unit, tokens_to_map
from evtrack.nn.initial import position_embedding
from evtrack.nn.limits import CropSide, Depth, HeadWidths, Width
from evtrack.nn.matching import DetailNeck, TemplateMatching

QUEUE_TOKENS = 4
# The queue and the slot for the new token. The released code holds this many still even when its queue is longer.
TAIL_TOKENS = QUEUE_TOKENS + 1
SECOND_STREAM_MEAN, SECOND_STREAM_STD = (0.449,) * 3, (0.226,) * 3


class STTrackConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """The defaults are the released network."""

    template_px: CropSide = 128
    search_px: CropSide = 256
    width: Width = 768
    heads: Depth = 12
    mlp_width: Width = 3072
    adapter_width: Width = 384
    depth: Depth = 12
    suppressed_shares: Annotated[tuple[Annotated[float, Meta(ge=0, lt=1)], ...], Meta(min_length=1)] = (0, 0.15, 0.3)
    """Of the search tokens; the layers are divided evenly among these."""
    scan_channels: Width = 1536
    generator_depth: Depth = 2
    generator_states: Width = 128
    fusion_states: Width = 256
    head_widths: HeadWidths = (256, 128, 64, 32)
    queue: Literal["v2024", "v2025", "last-four"] = "v2024"
    """`last-four` is the paper's. Of the released rules, `v2024` keeps one token and `v2025` six."""
    two_way_scan: bool = False
    """The paper's scan. The released generator scans one way, and adds the result to its own mirror image."""
    detail_width: Width | None = None
    """If set: a convolutional stem with this many channels at stride 8, template matching and a stride-8 head."""
    withholds_detail: bool = False
    """The cells that the last layer suppresses in the events are also withheld from that head.

    The middle half of each side is then spared, or a box that has shrunk onto a part would never see the rest again.
    """

    def __post_init__(self) -> None:
        if self.width % self.heads:
            raise ValueError("the heads must divide the width")

    @property
    def state_counts(self) -> tuple[int, ...]:
        return self.generator_states, self.fusion_states


class Step(NamedTuple):
    maps: Maps
    queue: Tensor
    """(2, batch, tokens, width), for the next frame; the new token is the last."""
    suppressed: Tensor
    """(batch, layers, 2, cells, cells) bool."""


class Backbone(BsiEncoder):
    def __init__(self, config: STTrackConfig) -> None:
        cells = config.search_px // PATCH_PX
        spared_cells = cells - 2 * (cells // 4) if config.withholds_detail else 0
        layout = Layout(config.template_px // PATCH_PX, cells**2, spared_cells)
        shares = config.suppressed_shares
        per_layer = [shares[layer * len(shares) // config.depth] for layer in range(config.depth)]
        super().__init__(config.width, config.heads, config.mlp_width, config.adapter_width, per_layer, layout)
        width, detail_width = config.width, config.detail_width
        self.patch_embed = ConvStem(width, detail_width) if detail_width else PatchEmbedding(width)
        self.pos_embed_z = position_embedding(layout.template_cells**2, width)
        self.pos_embed_x = position_embedding(layout.search_tokens, width)


class STTrack(nn.Module):
    def __init__(self, config: STTrackConfig) -> None:
        super().__init__()
        self.config = config
        width, channels, detail_width = config.width, config.scan_channels, config.detail_width
        self.backbone = Backbone(config)
        blocks = [TemporalBlock(width, channels, config.generator_states) for _ in range(config.generator_depth)]
        self.TSG = nn.ModuleList(nn.ModuleDict({"op": block}) for block in blocks)
        self.MambaFusion = nn.ModuleDict({"op": Fusion(width, channels, config.fusion_states)})
        if detail_width:
            head_inputs = detail_width * 3 // 4
            template_tokens = (config.template_px // PATCH_PX) ** 2
            self.matching = TemplateMatching(width, detail_width, config.template_px // 8, template_tokens)
            self.neck = DetailNeck(width, detail_width, head_inputs)
            self.first_stream_gains = nn.Parameter(torch.zeros(detail_width * 3 // 2, 1, 1))
        else:
            head_inputs = width
            self.decode_fuse_search = conv_unit(width, width)
            self._add_unused_parameters(blocks)
        self.box_head = CentreHead(head_inputs, config.head_widths)

    def embed(self, crops: Tensor) -> Embedded:
        """(batch, side, side, both streams' channels) uint8, to tensors that start with the axes (2, batch)."""
        first, second = crops.chunk(2, dim=-1)
        embedding = self.backbone.patch_embed
        if isinstance(embedding, PatchEmbedding):
            streams = embedding(first), embedding(second, SECOND_STREAM_MEAN, SECOND_STREAM_STD)
            return Embedded(torch.stack([stream.tokens for stream in streams]), None)
        return Embedded(*(part.unflatten(0, (2, -1)) for part in embedding(torch.cat([first, second]))))

    def empty_queue(self, batch: int) -> Tensor:
        return self.backbone.pos_embed_x.new_zeros(2, batch, QUEUE_TOKENS, self.config.width)

    def forward(self, first: Embedded, updated: Embedded, search: Embedded, queue: Tensor) -> Step:
        """One frame, from the first and the updated template and the search region."""
        search_tokens, detail = self.match(first, updated, search)
        features, queue, suppressed = self.mix(first.tokens, updated.tokens, search_tokens, queue)
        return Step(self.predict(features, detail, suppressed), queue, suppressed)

    def match(self, first: Embedded, updated: Embedded, search: Embedded) -> tuple[Tensor, Tensor | None]:
        """The search tokens and, in a compact network, both streams' detail and evidence merged at stride 8."""
        if first.detail is None or search.detail is None:
            return search.tokens, None
        detail = search.detail.flatten(0, 1)
        evidence, tokens = self.matching(first.detail.flatten(0, 1), updated.tokens.flatten(0, 1), detail)
        of_first, of_second = torch.cat([detail, evidence], dim=1).chunk(2)
        merged = torch.addcmul(of_second, of_first, self.first_stream_gains.to(of_first.dtype))
        return search.tokens + tokens.unflatten(0, (2, -1)), merged

    def mix(self, first: Tensor, updated: Tensor, search: Tensor, queue: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The part that depends on earlier frames: the fused search tokens, the next queue, and the BSI masks."""
        backbone = self.backbone
        parts = [first + backbone.pos_embed_z, updated + backbone.pos_embed_z, search + backbone.pos_embed_x, queue]
        tokens, suppressed = backbone(torch.cat(parts, dim=2))
        tokens = self._generate(torch.cat([tokens, torch.zeros_like(tokens[:, :, :1])], dim=2))
        kept = {"v2024": queue[:, :, :3], "v2025": queue[:, :, -5:], "last-four": queue[:, :, -3:]}[self.config.queue]
        fused = self.MambaFusion["op"](tokens[:, :, :-TAIL_TOKENS])[:, -search.shape[2] :]
        cells = self.config.search_px // PATCH_PX
        return fused, torch.cat([kept, tokens[:, :, -1:]], dim=2), suppressed.unflatten(-1, (cells, cells))

    def predict(self, fused: Tensor, detail: Tensor | None, suppressed: Tensor) -> Maps:
        features = tokens_to_map(fused)
        if detail is None:
            return self.box_head(self.decode_fuse_search(features))
        if self.config.withholds_detail:
            is_kept = ~suppressed[:, -1, 1:]
            detail = detail * F.interpolate(is_kept.to(detail.dtype), scale_factor=2)
        return self.box_head(self.neck(features, *detail.split(detail.shape[1] * 2 // 3, dim=1)))

    def _generate(self, tokens: Tensor) -> Tensor:
        def mirrored(sequence: Tensor) -> Tensor:
            return torch.cat([sequence[:, :, :-TAIL_TOKENS].flip(2), sequence[:, :, -TAIL_TOKENS:]], dim=2)

        for layer in self.TSG:
            block = layer.get_submodule("op")
            if self.config.two_way_scan:
                forwards, backwards = block(torch.cat([tokens, mirrored(tokens)], dim=1)).chunk(2, dim=1)
                tokens = (forwards + mirrored(backwards)) / 2
            else:
                backwards = block(mirrored(tokens))
                tokens = backwards + mirrored(backwards)
        return tokens

    def _add_unused_parameters(self, blocks: list[TemporalBlock]) -> None:
        """The released checkpoint stores these, and loading is strict."""
        width, channels, fusion = self.config.width, self.config.scan_channels, self.MambaFusion["op"]
        self.backbone.cls_token = nn.Parameter(torch.zeros(1, 1, width))
        self.backbone.pos_embed = nn.Parameter(torch.zeros(1, 197, width))
        for module, name in [*((block, "conv2d") for block in blocks), (fusion, "conv2d"), (fusion, "conv2d_modalx")]:
            module.add_module(name, nn.Conv2d(channels, channels, 3, groups=channels))
        for name in ("fc1", "fc2"):
            narrow = max(1, channels // 16)
            layers = nn.Linear(channels, narrow, bias=False), nn.Identity(), nn.Linear(narrow, channels, bias=False)
            fusion.add_module(name, nn.Sequential(*layers))
