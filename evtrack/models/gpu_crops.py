"""Triton kernels that draw a whole batch of `binned` crops from the events. `crop_around` is their twin.

A graded level depends only on the number of events, so one kernel counts them, in any order, and another looks up
the levels, resizes as OpenCV does, and adds the mark.
"""

from collections.abc import Sequence

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from evtrack.boxes import Box
from evtrack.events import Events
from evtrack.models.crops import GLOW_RADIUS, Square
from evtrack.representations.streams import GradedStream

EVENTS, PIXELS = 1024, 256
# A job is one stream of one crop. In 64-bit words: the square's left, top, side and bin; the word at which its events
# begin and end; each channel's earliest time; the box in the crop's pixels, as float32; the (3, 256) uint8 levels; and
# one spare, which keeps the events after the jobs aligned.
SINCE, MARK, LEVELS, JOB_WORDS = (tl.constexpr(word) for word in (6, 9, 11, 11 + 3 * 256 // 8 + 1))


def draw_crops(
    streams: Sequence[Sequence[GradedStream]],
    squares: Sequence[Square],
    boxes: Sequence[Box],
    size_px: int,
    has_glow: bool,
    device: torch.device,
) -> Tensor:
    """(crops, size, size, 4 × streams) uint8. The first three arguments have an entry for each crop."""
    pairs = [(square, box, one) for square, box, own in zip(squares, boxes, streams, strict=True) for one in own]
    # The jobs and then the events, in one buffer, because each upload costs more than its bytes.
    pieces, spans, most = list[Events](), {}, 1
    end = job_words = len(pairs) * JOB_WORDS.value
    for key, (window, representation, _) in {id(stream): stream for _, _, stream in pairs}.items():
        own = [piece.view("V16") for piece in window.history + window.pieces]
        count = sum(map(len, own))
        spans[key] = end, end + 2 * count, *representation.since_us(window)
        pieces, end, most = pieces + own, end + 2 * count, max(most, count)
    buffer = torch.empty(end, dtype=torch.int64, device="cpu", pin_memory=device.type == "cuda")
    words = buffer.numpy()
    if pieces:
        np.concatenate(pieces, out=words[job_words:].view("V16"))
    jobs = words[:job_words].reshape(len(pairs), -1)
    jobs[:, : MARK.value] = [square + spans[id(stream)] for square, _, stream in pairs]
    jobs.view(np.float32)[:, 2 * MARK.value : 2 * LEVELS.value] = [one.within(box, size_px) for one, box, _ in pairs]
    levels = np.array([stream.representation.levels(square.bin_px, stream.noise) for square, _, stream in pairs])
    jobs[:, LEVELS.value : -1] = levels.reshape(len(pairs), -1).view(np.int64)
    buffer = buffer.to(device, non_blocking=True)

    # A square is binned once it is half again as large as the crop.
    max_bins = 3 * size_px // 2
    counts = torch.zeros((len(pairs), max_bins, max_bins, 3), dtype=torch.int32, device=device)
    count_events[-(-most // EVENTS), len(pairs)](buffer, counts, max_bins, EVENTS)
    crops = torch.empty((len(squares), size_px, size_px, 4 * len(streams[0])), dtype=torch.uint8, device=device)
    sizes = size_px, max_bins, len(streams[0]), GLOW_RADIUS if has_glow else 0, PIXELS
    shade_crops[size_px**2 // PIXELS, len(pairs)](buffer, counts, crops, *sizes)
    return crops


@triton.jit
def count_events(buffer: tl.tensor, counts: tl.tensor, MAX_BINS: tl.constexpr, EVENTS: tl.constexpr) -> None:
    """An event is two words: a time, and then x and y in the lowest 16 bits each. counts: (jobs, bins, bins, 3)."""
    number = tl.program_id(1).to(tl.int64)
    job = buffer + number * JOB_WORDS
    side_px, bin_px = tl.load(job + 2), tl.load(job + 3).to(tl.int32)
    word = tl.load(job + 4) + 2 * (tl.program_id(0) * EVENTS + tl.arange(0, EVENTS)).to(tl.int64)
    exists = word < tl.load(job + 5)
    t_us, place = tl.load(buffer + word, exists, 0), tl.load(buffer + word + 1, exists, 0)
    x, y = (place & 0xFFFF) - tl.load(job), ((place >> 16) & 0xFFFF) - tl.load(job + 1)
    inside = exists & (x >= 0) & (x < side_px) & (y >= 0) & (y < side_px)
    bins = counts + ((number * MAX_BINS + y.to(tl.int32) // bin_px) * MAX_BINS + x.to(tl.int32) // bin_px) * 3
    for channel in tl.static_range(3):
        tl.atomic_add(bins + channel, 1, inside & (t_us >= tl.load(job + SINCE + channel)), "relaxed")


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
    buffer: tl.tensor,
    counts: tl.tensor,
    crops: tl.tensor,
    SIZE: tl.constexpr,
    MAX_BINS: tl.constexpr,
    STREAMS: tl.constexpr,
    GLOW_RADIUS: tl.constexpr,
    PIXELS: tl.constexpr,
) -> None:
    number = tl.program_id(1).to(tl.int64)
    crop, job = number // STREAMS, buffer + number * JOB_WORDS
    box, levels = (job + MARK).to(tl.pointer_type(tl.float32)), (job + LEVELS).to(tl.pointer_type(tl.uint8))
    bins = (tl.load(job + 2) // tl.load(job + 3)).to(tl.int32)
    pixel = tl.program_id(0) * PIXELS + tl.arange(0, PIXELS)
    row, column = pixel // SIZE, pixel % SIZE
    left, right, across = _neighbours(column, bins, SIZE)
    upper, lower, down = _neighbours(row, bins, SIZE)
    out = crops + ((crop * SIZE * SIZE + pixel) * STREAMS + number % STREAMS) * 4
    for channel in tl.static_range(3):
        plane, table = counts + number * MAX_BINS * MAX_BINS * 3 + channel, levels + channel * 256
        above = _blend_row(plane + upper * MAX_BINS * 3, table, left, right, across)
        below = _blend_row(plane + lower * MAX_BINS * 3, table, left, right, across)
        tl.store(out + channel, ((((above * (2048 - down)) >> 16) + ((below * down) >> 16) + 2) >> 2).to(tl.uint8))
    mark = 255 * _mark(row, tl.load(box + 1), tl.load(box + 3), GLOW_RADIUS)
    mark *= _mark(column, tl.load(box), tl.load(box + 2), GLOW_RADIUS)
    tl.store(out + 3, mark.to(tl.int32).to(tl.uint8))
