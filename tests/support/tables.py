"""Tracks as tables, from paths that are known."""

import numpy as np

from evtrack.results import ROW_DTYPE, STATES


def table_of(path, stride_us=1000, side_px=20, start_us=0):
    """`path` has each row's centre as x + iy, or NaN where the target is lost."""
    path, table = np.asarray(path, complex), np.zeros(len(path), ROW_DTYPE)
    table["t_start_us"] = start_us + stride_us * np.arange(len(path))
    table["t_us"], table["score"] = table["t_start_us"] + stride_us, 0.8
    table["box"] = np.column_stack([path.real - side_px / 2, path.imag - side_px / 2, np.full((len(path), 2), side_px)])
    table["box"][np.isnan(path)], table["state"][np.isnan(path)] = np.nan, STATES.index("lost")
    return table


def jitter(rows, deviation_px, seed=0):
    return np.random.default_rng(seed).normal(0, deviation_px, (rows, 2)) @ [1, 1j]


def amplitude(time_s, values, frequency_hz):
    """Of the sine that the values hold; they must span whole periods."""
    return 2 * abs(np.mean((values - values.mean()) * np.exp(2j * np.pi * frequency_hz * time_s)))
