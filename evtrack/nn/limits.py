"""The sizes that a weights file may ask for. They lie well above real use, and refuse a damaged file at once."""

from typing import Annotated, TypeAlias

from msgspec import Meta

from evtrack.nn.embedding import PATCH_PX

Width: TypeAlias = Annotated[int, Meta(ge=2, le=4096)]
Depth: TypeAlias = Annotated[int, Meta(ge=1, le=64)]
CropSide: TypeAlias = Annotated[int, Meta(ge=32, le=1024, multiple_of=PATCH_PX)]
HeadWidths: TypeAlias = Annotated[tuple[Width, ...], Meta(min_length=1, max_length=8)]
