import numpy as np
import pytest
import torch

from evtrack.errors import SettingsError
from evtrack.models.loading import load_model
from evtrack.models.mambaevt.memory import Template, diversity, make_memory
from evtrack.models.mambaevt.spec import Libraries, Queue
from evtrack.settings import ModelChoice


def template(seed, noise_seed=None):
    tokens = np.random.default_rng(seed).normal(size=(16, 8))
    if noise_seed is not None:
        tokens += 0.01 * np.random.default_rng(noise_seed).normal(size=tokens.shape)
    return Template(np.zeros((1, 1, 3), np.uint8), torch.from_numpy(tokens)[None], lambda: tokens)


def test_similarity_is_pearsons():
    a, b = template(0), template(1)
    wanted = np.mean([np.corrcoef(a.tokens[0, :, c], b.tokens[0, :, c])[0, 1] for c in range(8)])
    assert a.signature @ b.signature == pytest.approx(wanted)


def test_the_queue_takes_one_template_an_interval():
    first, *later = map(template, range(6))
    memory = make_memory(first, Queue(capacity=2, interval=2))
    for candidate in later:
        memory = memory.stepped(candidate)
    assert memory.libraries == {"queue": (later[2], later[4])}


def test_leavers_join_the_long_term_library_only_if_they_add_variety():
    first, different, another, near_copy, filler = template(0), template(1), template(2), template(1, 9), template(3)
    memory = make_memory(first, Libraries(short_term=1, long_term=3, interval=1))
    for candidate in (different, another, template(0, 8), filler):
        memory = memory.stepped(candidate)
    assert memory.libraries == {"short-term": (filler,), "long-term": (first, different, another)}
    assert diversity([first, different, near_copy]) < diversity([first, different, another])


def test_the_library_most_like_the_candidate_is_chosen():
    memory = make_memory(template(0), Libraries(short_term=1, long_term=2, interval=1))
    memory = memory.stepped(template(1))
    assert memory.stepped(template(1, 5)).chosen == "short-term"
    assert memory.stepped(template(0, 6)).chosen == "long-term"


def test_memory_settings_override_the_files():
    assert load_model(ModelChoice(short_term=5, long_term=7, update_interval=2)).spec.memory == Libraries(5, 7, 2)
    assert load_model(ModelChoice(memory="queue", short_term=4)).spec.memory == Queue(4, 1)
    for choice in (
        ModelChoice(queue="v2025"),
        ModelChoice("sttrack", queue="v2025"),
        ModelChoice("sttrack", long_term=2),
    ):
        with pytest.raises(SettingsError, match="does not apply"):
            load_model(choice)
