"""The decoders that take 16-bit words as vectors, against twins that take them one by one."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from evtrack.events import FALLING_EDGE, RISING_EDGE
from evtrack.ingest.formats.prophesee_codecs import decode_evt3, decode_evt3_spans, initial_state
from evtrack.ingest.formats.ros.codecs import decode_packets
from evtrack.ingest.formats.ros.messages import COLUMNS, START, STOP, TIME_BASE_NS, Batch


def set_bits(number, count):
    return [bit for bit in range(count) if number >> bit & 1]


def plain_evt3(words):
    """The events, the triggers and the state."""
    events, triggers = [], []
    high, low, y, vector_x, vector_on, held = initial_state().tolist()
    for kind, payload in (divmod(word, 4096) for word in words.tolist()):
        t_us, (on, place) = high * 4096 + low, divmod(payload, 2048)
        if kind == 0x8 and high < 0:
            high = payload
        elif high < 0:
            continue
        elif kind == 0x8 and (step := (payload - high + 15) % 4096 - 15):
            high, low = max(0, high + step), 0
        elif kind == 0x6:
            held, low = (held + 1, low) if 0 < low - payload <= 64 else (held, payload)
        elif kind == 0x0:
            y = place
        elif kind == 0x2:
            events.append((t_us, place, y, on))
        elif kind == 0x3:
            vector_x, vector_on = place, on
        elif length := {0x4: 12, 0x5: 8}.get(kind):
            events += [(t_us, vector_x + bit, y, vector_on) for bit in set_bits(payload, length)]
            vector_x += length
        elif kind == 0xA:
            triggers.append((t_us, RISING_EDGE if payload & 1 else FALLING_EDGE))
    return events, triggers, [high, low, y, vector_x, vector_on, held]


def plain_libcaer_cmp(words, base_us):
    events, high, low, x, vector_y, vector_on = [], 0, 0, 0, 0, 0
    for kind, payload in (divmod(word, 4096) for word in words.tolist()):
        t_us, (on, place) = base_us + high * 4096 + low, divmod(payload, 2048)
        high, low, x = payload if kind == 0 else high, payload if kind == 1 else low, place if kind == 2 else x
        if kind == 3:
            events.append((t_us, x, place, on))
        elif kind == 4:
            vector_y, vector_on = place, on
        elif kind == 5:
            events += [(t_us, x, vector_y + bit, vector_on) for bit in set_bits(payload, 8)]
            vector_y += 8
    return events


def random_words(rng, count, high_kind, low_kind):
    """Any mix of kinds, on a clock that mostly runs forward."""
    kinds = rng.choice(16, count, p=rng.dirichlet(np.full(16, 0.4)))
    clock = rng.integers(2**24) + np.cumsum(rng.integers(-1, rng.choice([4, 100]), count))
    is_timed = rng.random(count) < 0.98
    payloads = np.select(
        [is_timed & (kinds == high_kind), is_timed & (kinds == low_kind)],
        [clock >> 12, clock],
        rng.integers(4096, size=count),
    )
    return (kinds << 12 | payloads & 0xFFF).astype("<u2")


def scatter(rng, words):
    """The words in pieces, and those in bytes with other bytes between them: the pieces, the bytes and the spans."""
    pieces, data, spans = np.split(words, np.sort(rng.integers(len(words), size=5))), b"", []
    for piece in pieces:
        data += rng.bytes(rng.integers(4)) + piece.tobytes()
        spans.append((len(data) - piece.nbytes, len(data)))
    return pieces, np.frombuffer(data, np.uint8), np.array(spans)


@given(st.integers(0, 10_000))
def test_evt3_equals_its_twin(seed):
    rng, state = np.random.default_rng(seed), initial_state()
    _, data, spans = scatter(rng, words := random_words(rng, 600, 0x8, 0x6))
    events, triggers = decode_evt3_spans(data, spans, state)
    assert (events.tolist(), triggers.tolist(), state.tolist()) == plain_evt3(words)


@given(st.integers(0, 10_000))
def test_libcaer_cmp_equals_its_twin(seed):
    rng = np.random.default_rng(seed)
    pieces, data, spans = scatter(rng, random_words(rng, 600, 0, 1))
    heads, bases_us = np.zeros((len(spans), COLUMNS), np.int64), rng.integers(2**50, size=len(spans))
    heads[:, [START, STOP]], heads[:, TIME_BASE_NS] = spans, 1000 * bases_us
    wanted = [event for events in map(plain_libcaer_cmp, pieces, bases_us.tolist()) for event in events]
    assert decode_packets(Batch(data, heads), "libcaer_cmp", initial_state()).events.tolist() == wanted


@given(st.integers(0, 1000), st.sampled_from([0.0005, 0.5]))
def test_a_skim_of_evt3_ends_as_decoding_does(seed, event_share):
    rng = np.random.default_rng(seed)
    shares = np.array([event_share] * 3 + [0.1, 0.4, 0.01, 0.01])
    words = rng.choice([0x0, 0x2, 0x4, 0x3, 0x6, 0x8, 0xA], 6000, p=shares / shares.sum()) << 12
    words = (words | rng.integers(4096, size=6000)).astype("u2")
    states = [initial_state() for _ in range(2)]
    (ends, skimmed), (events, triggers) = (
        decode_evt3(words, state, is_skim) for is_skim, state in zip((True, False), states, strict=True)
    )
    assert [part["t_us"].tolist() for part in (ends[:1], ends[-1:])] == [
        part["t_us"].tolist() for part in (events[:1], events[-1:])
    ]
    assert np.array_equal(*states) and np.array_equal(skimmed, triggers) and len(ends) <= len(events)
