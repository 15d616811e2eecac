import numpy as np
import pytest
import torch

from evtrack.boxes import Box
from evtrack.tracking import motion_filter
from evtrack.tracking.conduct import Cues, Evidence
from evtrack.tracking.margin import Margin
from evtrack.tracking.motion_filter import MotionFilter
from evtrack.tracking.target import FIRST_LOG_ODDS
from evtrack.training.fitting import fit_to_runs


def test_it_equals_a_kalman_filter_in_matrices():
    rng, estimate = np.random.default_rng(0), MotionFilter.at(0, Box(-10, -10, 20, 20), 1000)
    state, covariance = np.zeros(2), np.diag(estimate.covariance[::2])
    for dt_us in rng.uniform(200, 1000, 30):
        transition, power = np.array([[1, dt_us], [0, 1]]), (estimate.agility * 20) ** 2 / 1000**3
        noise = power * np.array([[dt_us**3 / 3, dt_us**2 / 2], [dt_us**2 / 2, dt_us]])
        state, covariance = transition @ state, transition @ covariance @ transition.T + noise
        x = 0.003 * (estimate.t_us + dt_us) + rng.normal(0, 0.5)
        gain = covariance[0] / (covariance[0, 0] + (motion_filter.MEASUREMENT_ERROR * 20) ** 2)
        state, covariance = state + gain * (x - state[0]), covariance - np.outer(gain, covariance[0])
        estimate = estimate.predicted(estimate.t_us + dt_us, 1000).updated(Box.around(x, 0, 20, 20), 1, trust=1)
        assert (estimate.box.centre[0], estimate.velocity_px_us.real) == pytest.approx(tuple(state))


@pytest.mark.parametrize(("found_px", "wanted_px"), [(28, 38.5), (38, 38.2)])
def test_a_clear_margin_is_kept_and_a_slight_one_is_taken_for_chance(found_px, wanted_px):
    margin, found = Margin(Box(0, 0, 40, 40)), Box(0, 0, found_px, found_px)
    margin.measure(found)
    assert margin.added_to(found).w == pytest.approx(wanted_px, abs=0.7)


def test_fitting_finds_the_evidence_that_made_the_runs():
    rng, true = np.random.default_rng(0), Evidence(0.5, (1, 0.5, -0.8, -0.1, -1, -0.2), 0.6)
    steps = np.zeros((20, 400, len(Cues._fields) + 2))
    steps[..., :-2] = rng.normal(0, 1, steps[..., :-2].shape)
    for run in steps.swapaxes(0, 1):
        log_odds = FIRST_LOG_ODDS
        for step in run:
            log_odds = true.updated(log_odds, Cues(*step[:-2]))
            step[-2 + (rng.random() > 1 / (1 + np.exp(-log_odds)))] = 1
    fitted = fit_to_runs(torch.from_numpy(steps), Evidence())
    assert (fitted.bias, *fitted.weights, fitted.memory) == pytest.approx((0.5, *true.weights, 0.6), abs=0.1)
