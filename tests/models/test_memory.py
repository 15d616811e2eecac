import numpy as np
import pytest
import torch
from msgspec.structs import replace

from evtrack.errors import SettingsError
from evtrack.models.loading import load_model, make_model
from evtrack.models.mambaevt.memory import GRAM_RIDGE, Memory, Template, admit, make_memory, signatures
from evtrack.models.mambaevt.spec import Libraries, Queue
from evtrack.nn.runner import Runner
from evtrack.settings import ModelChoice
from support.networks import weights_of
from support.tracks import ring_estimates


def template(seed, noise_seed=None):
    tokens = np.random.default_rng(seed).normal(size=(16, 8))
    if noise_seed is not None:
        tokens += 0.01 * np.random.default_rng(noise_seed).normal(size=tokens.shape)
    tokens = torch.from_numpy(tokens)
    return Template(np.zeros((1, 1, 3), np.uint8), tokens, signatures(tokens[None])[0].numpy())


def after(memory, *candidates):
    for candidate in candidates:
        (memory,) = admit([memory], [candidate])
    return memory


def test_similarity_is_pearsons():
    a, b = template(0), template(1)
    wanted = np.mean([np.corrcoef(a.tokens[:, c], b.tokens[:, c])[0, 1] for c in range(8)])
    assert a.signature @ b.signature == pytest.approx(wanted, abs=1e-6)


def test_the_queue_holds_the_latest_templates():
    first, *later = map(template, range(6))
    assert after(make_memory(first, Queue(capacity=2)), *later).libraries == {"queue": tuple(later[-2:])}


def test_leavers_join_the_long_term_library_only_if_they_add_variety():
    first, different, another, filler = map(template, range(4))
    memory = after(make_memory(first, Libraries(short_term=1, long_term=3)), different, another, template(0, 8), filler)
    assert memory.libraries == {"short-term": (filler,), "long-term": (first, different, another)}


def test_each_long_term_library_of_a_batch_gets_the_largest_gram_determinant():
    def diversity(library):
        vectors = np.array([one.signature for one in library], np.float64)
        return np.linalg.det(vectors @ vectors.T + GRAM_RIDGE * np.eye(len(library)))

    pools = [tuple(map(template, range(start, start + 5))) for start in range(20)]
    memories = [Memory({"short-term": pool[-1:], "long-term": pool[:-1]}, "short-term") for pool in pools]
    wanted = [max((pool[:slot] + pool[slot + 1 :] for slot in range(1, 5)), key=diversity) for pool in pools]
    assert [memory.libraries["long-term"] for memory in admit(memories, [template(99)] * 20)] == wanted


def test_the_library_most_like_the_candidate_is_chosen():
    memory = after(make_memory(template(0), Libraries(short_term=1, long_term=2)), template(1))
    assert memory.choosing_for(template(1, 5)).chosen == "short-term"
    assert memory.choosing_for(template(0, 6)).chosen == "long-term"


@pytest.mark.parametrize(("kind", "cut_on_steps"), [("mambaevt", [3, 6]), ("reduced mambaevt", [1, 2, 3, 4, 5, 6, 7])])
def test_our_models_cut_a_template_only_when_it_enters_and_the_authors_on_every_step(kind, cut_on_steps):
    network, spec, _ = weights_of(kind)
    model = make_model(Runner(network, torch.device("cpu"), "numba"), replace(spec, memory=Libraries(2, 2, 3)))
    cut, cut_at = model._template_crops, []
    model._template_crops = lambda frames, boxes: cut_at.append(frames[0].t_us // 10_000 - 1) or cut(frames, boxes)
    newest = [estimate.search.shelves[1].templates[-1] for estimate in ring_estimates(model, 8)]
    assert cut_at == [0, *cut_on_steps]
    assert [step for step in range(1, 8) if newest[step] is not newest[step - 1]] == [3, 6]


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
