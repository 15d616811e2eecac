"""These tests need neither Qt, dv-processing nor the test data. Without a GPU, Triton's interpreter stands in."""

import os

import pytest
import torch

if not torch.cuda.is_available():
    # Triton reads this when a kernel is defined.
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture
def device():
    return torch.device("cuda:0" if torch.cuda.is_available() else "cpu")
