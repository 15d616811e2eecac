"""Triton kernels that draw a whole batch of `binned` crops from the events. `crop_around` is their twin.

A graded level depends only on the number of events, so one kernel counts them, in any order, and another looks up
the levels, resizes as OpenCV does, and adds the mark.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from numpy.typing import NDArray
from torch import Tensor

from evtrack.boxes import Box
from evtrack.models.crops import GLOW_RADIUS, Square
from evtrack.representations.streams import GradedStream

EVENTS, PIXELS = 1024, 256
# A row of `jobs`: a square's left, top, side and bin; its first and last event's index; each channel's earliest time.
JOB_FIELDS = tl.constexpr(9)


def draw_crops(
    streams: Sequence[Sequence[GradedStream]],
    squares: Sequence[Square],
    boxes: Sequence[Box],
    size_px: int,
    has_glow: bool,
    device: torch.device,
) -> Tensor:
    """(crops, size, size, 4 × streams) uint8. The first three arguments have an entry for each crop."""
    pieces, count, most, spans = [], 0, 1, {}
    for key, stream in {id(stream): stream for own in streams for stream in own}.items():
        window, first = stream.window, count
        for piece in window.history + window.pieces:
            pieces.append(piece.view("V16"))
            count += len(piece)
        spans[key], most = (first, count, *stream.representation.since_us(window)), max(most, count - first)
    events = torch.empty((max(1, count), 2), dtype=torch.int64, pin_memory=device.type == "cuda")
    if count:
        np.concatenate(pieces, out=events.numpy().view("V16")[:, 0])
    events = events.to(device, non_blocking=True)

    pairs = [(square, stream) for square, own in zip(squares, streams, strict=True) for stream in own]
    jobs = _uploaded(np.array([square + spans[id(stream)] for square, stream in pairs], np.int64), device)
    # A square is binned once it is half again as large as the crop.
    max_bins = 3 * size_px // 2
    counts = torch.zeros((len(pairs), max_bins, max_bins, 3), dtype=torch.int32, device=device)
    count_events[triton.cdiv(most, EVENTS), len(pairs)](events, jobs, counts, max_bins, EVENTS)

    levels = _uploaded(np.array([stream.representation.levels(square.bin_px) for square, stream in pairs]), device)
    marks = np.array([square.within(box, size_px) for square, box in zip(squares, boxes, strict=True)], np.float32)
    crops = torch.empty((len(squares), size_px, size_px, 4 * len(streams[0])), dtype=torch.uint8, device=device)
    sizes = size_px, max_bins, len(streams[0]), GLOW_RADIUS if has_glow else 0, PIXELS
    shade_crops[size_px**2 // PIXELS, len(pairs)](counts, jobs, levels, _uploaded(marks, device), crops, *sizes)
    return crops


def _uploaded(values: NDArray[Any], device: torch.device) -> Tensor:
    """For a few kilobytes, which the driver stages at once, without waiting for the GPU."""
    return torch.from_numpy(values).to(device, non_blocking=True)


@triton.jit
def count_events(
    events: tl.tensor, jobs: tl.tensor, counts: tl.tensor, MAX_BINS: tl.constexpr, EVENTS: tl.constexpr
) -> None:
    """events: (count, 2) int64, a time and then x and y in the lowest 16 bits each. counts: (jobs, bins, bins, 3)."""
    number = tl.program_id(1).to(tl.int64)
    job = jobs + number * JOB_FIELDS
    side_px, bin_px = tl.load(job + 2), tl.load(job + 3).to(tl.int32)
    index = tl.load(job + 4) + tl.program_id(0) * EVENTS + tl.arange(0, EVENTS)
    exists = index < tl.load(job + 5)
    t_us, place = tl.load(events + 2 * index, exists, 0), tl.load(events + 2 * index + 1, exists, 0)
    x, y = (place & 0xFFFF) - tl.load(job), ((place >> 16) & 0xFFFF) - tl.load(job + 1)
    inside = exists & (x >= 0) & (x < side_px) & (y >= 0) & (y < side_px)
    bins = counts + ((number * MAX_BINS + y.to(tl.int32) // bin_px) * MAX_BINS + x.to(tl.int32) // bin_px) * 3
    for channel in tl.static_range(3):
        tl.atomic_add(bins + channel, 1, inside & (t_us >= tl.load(job + 6 + channel)), "relaxed")


@triton.jit
def _neighbours(pixel: tl.tensor, bins: tl.tensor, SIZE: tl.constexpr) -> tuple[tl.tensor, ...]:
    """The bins before and after a crop pixel's centre, and the weight of the second in 2048ths."""
    place = (2 * pixel + 1) * bins + SIZE
    after = place // (2 * SIZE)
    return tl.maximum(after - 1, 0), tl.minimum(after, bins - 1), (place % (2 * SIZE) * 2048 + SIZE) // (2 * SIZE)


@triton.jit
def _blend_row(row: tl.tensor, levels: tl.tensor, left: tl.tensor, right: tl.tensor, weight: tl.tensor) -> tl.tensor:
    """In 128ths of a level."""
    of_left = tl.load(levels + tl.minimum(tl.load(row + 3 * left), 255)).to(tl.int32)
    of_right = tl.load(levels + tl.minimum(tl.load(row + 3 * right), 255)).to(tl.int32)
    return (of_left * (2048 - weight) + of_right * weight) >> 4


@triton.jit
def _mark(pixel: tl.tensor, start: tl.tensor, length: tl.tensor, GLOW_RADIUS: tl.constexpr) -> tl.tensor:
    """The mark's factor along one axis."""
    edge = pixel.to(tl.float32) - start
    if GLOW_RADIUS > 0:
        distance = (edge + 0.5 - length / 2) / (GLOW_RADIUS * length)
        factor = tl.exp(-distance * distance)
    else:
        factor = tl.minimum(tl.maximum(tl.minimum(edge + 1, length - edge), 0.0), tl.minimum(length, 1.0))
    return factor


@triton.jit
def shade_crops(
    counts: tl.tensor,
    jobs: tl.tensor,
    levels: tl.tensor,
    marks: tl.tensor,
    crops: tl.tensor,
    SIZE: tl.constexpr,
    MAX_BINS: tl.constexpr,
    STREAMS: tl.constexpr,
    GLOW_RADIUS: tl.constexpr,
    PIXELS: tl.constexpr,
) -> None:
    """levels: (jobs, 3, 256), by the number of events. marks: (crops, 4), each box in its crop's pixels."""
    number = tl.program_id(1).to(tl.int64)
    crop, job = number // STREAMS, jobs + number * JOB_FIELDS
    bins = (tl.load(job + 2) // tl.load(job + 3)).to(tl.int32)
    pixel = tl.program_id(0) * PIXELS + tl.arange(0, PIXELS)
    row, column = pixel // SIZE, pixel % SIZE
    left, right, across = _neighbours(column, bins, SIZE)
    upper, lower, down = _neighbours(row, bins, SIZE)
    out = crops + ((crop * SIZE * SIZE + pixel) * STREAMS + number % STREAMS) * 4
    for channel in tl.static_range(3):
        plane, table = counts + number * MAX_BINS * MAX_BINS * 3 + channel, levels + (number * 3 + channel) * 256
        above = _blend_row(plane + upper * MAX_BINS * 3, table, left, right, across)
        below = _blend_row(plane + lower * MAX_BINS * 3, table, left, right, across)
        tl.store(out + channel, ((((above * (2048 - down)) >> 16) + ((below * down) >> 16) + 2) >> 2).to(tl.uint8))
    box = marks + 4 * crop
    mark = 255 * _mark(row, tl.load(box + 1), tl.load(box + 3), GLOW_RADIUS)
    mark *= _mark(column, tl.load(box), tl.load(box + 2), GLOW_RADIUS)
    tl.store(out + 3, mark.to(tl.int32).to(tl.uint8))
