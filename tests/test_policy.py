"""The sampler and the scorer, on tiny models."""

import subprocess
import sys
from collections import Counter
from dataclasses import replace

import pytest
import torch
from pytest import approx

from agents.agile.players import ModelPlayer, play_out
from agents.episode import ModelSpec
from agents.errors import UserError
from agents.policy import hub
from agents.policy.loading import ARCHITECTURES, load_for_play, load_for_training
from agents.policy.request import CacheSlot, NeedTokens
from agents.policy.sampler import sample
from agents.policy.scoring import context_ids, score
from tests.helpers import start
from tests.tiny import save_tiny_model

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="The tolerances are those of fp32 on a CPU.")


@pytest.fixture(scope="module")
def model(tiny):
    return load_for_play(ModelSpec(tiny))


def play(model, seeds=range(3), **settings):
    executors = [start(seed=seed, **{"max_steps": 4} | settings) for seed in seeds]
    play_out(executors, ModelPlayer(model))
    return [executor.episode for executor in executors]


def logprobs(episode):
    return [choice.logprob for turn in episode.samples for choice in turn.choices]


def count_tokens(model, monkeypatch):
    counts, hidden = [], model.hidden
    monkeypatch.setattr(model, "hidden", lambda layout: counts.append(len(layout.ids)) or hidden(layout))
    return counts


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("mode", ["choose", "write"])
def test_sampled_logprobs_are_those_of_plain_transformers(tmp_path, architecture, mode):
    folder = save_tiny_model(tmp_path, architecture)
    from transformers import AutoModelForCausalLM

    plain = AutoModelForCausalLM.from_pretrained(folder)
    for episode in play(load_for_play(ModelSpec(folder)), mode=mode, temperature=0.6, max_steps=2):
        ids, starts = context_ids(episode.samples)
        logits = plain(torch.tensor([ids])).logits[0].detach() / 0.6
        expected = []
        for turn, begin in zip(episode.samples, starts, strict=True):
            for choice in turn.choices:
                row = logits[begin + choice.index - 1]
                expected.append(
                    float(row[turn.ids[choice.index]] - row[list(choice.allowed or range(len(row)))].logsumexp(0))
                )
        assert logprobs(episode) == approx(expected, abs=1e-4)


@pytest.mark.parametrize("mode", ["choose", "write"])
@pytest.mark.parametrize("quantization", ["none", "nf4"])
def test_training_scores_the_ids_that_were_sampled(tiny, mode, quantization):
    model = load_for_training(ModelSpec(tiny, quantization=quantization), rank=4, unpack=False)
    episodes = play(model, mode=mode, temperature=0.6, max_steps=3)
    for episode, scored in zip(episodes, score(model, [episode.samples for episode in episodes], 0.6), strict=True):
        assert scored.tolist() == approx(logprobs(episode), abs=1e-4)
    if mode == "write":  # Otherwise this would pass for a trainer that encoded the text again.
        assert any(model.encode(turn.text) != turn.ids for episode in episodes for turn in episode.samples)


def test_choose_mode_writes_only_valid_commands_and_questions(model):
    episodes = play(model, range(8), max_steps=8, advice_limit=1)
    assert all(move.observation != "Nothing happens." for episode in episodes for move in episode.moves)
    assert any(episode.requests for episode in episodes)
    choices = [choice for episode in episodes for move in episode.moves for choice in move.sample.choices]
    assert all(len(choice.allowed) > 1 for choice in choices)


def test_options_are_drawn_as_often_as_their_logprobs_say(model):
    options = (" go to shelf 1\n", " go to shelf 12\n", " go to desk 1\n", " look\n")
    drawn = sample(model, [NeedTokens([], "Task\n>", CacheSlot(), options, seed=str(seed)) for seed in range(3000)])
    chances = {turn.text: float(torch.tensor([c.logprob for c in turn.choices]).sum().exp()) for turn in drawn}
    assert sum(chances.values()) == approx(1, abs=1e-4)
    assert {text: n / 3000 for text, n in Counter(turn.text for turn in drawn).items()} == approx(chances, abs=0.03)


def test_no_token_is_read_twice_and_forced_ones_go_together(model, monkeypatch):
    counts = count_tokens(model, monkeypatch)
    (episode,) = play(model, [0], max_steps=10)
    assert sum(counts) <= len(context_ids(episode.samples)[0])
    assert len(counts) == len(logprobs(episode))


def test_rollouts_that_agree_are_computed_once(model, monkeypatch):
    counts = count_tokens(model, monkeypatch)
    play(model, [0])
    alone = sum(counts)
    play(model, [0] * 6)
    assert sum(counts) == 2 * alone


def test_an_episode_does_not_depend_on_its_batch(model):
    assert [step.action for step in play(model, range(5))[3].steps] == [s.action for s in play(model, [3])[0].steps]


def test_a_cache_of_another_context_is_not_used(model):
    request = NeedTokens([], "Room: desk\n>", CacheSlot(), max_tokens=5)
    fresh = sample(model, [request])
    sample(model, [replace(request, prompt="Task")])
    assert sample(model, [request]) == fresh


def test_a_full_context_ends_the_episode(tmp_path):
    short = load_for_play(ModelSpec(save_tiny_model(tmp_path, "llama", max_position_embeddings=128)))
    assert play(short, [0], max_steps=50)[0].ending == "context full"


def test_text_that_spells_a_special_token_stays_text(model):
    assert not set(model.encode("Advice: <|end|>")) & model.end_ids


def test_unpacked_weights_are_the_four_bit_weights(tiny, model):
    turns = [play(model, [0])[0].samples]
    packed, unpacked = (load_for_training(ModelSpec(tiny, quantization="nf4"), rank=4, unpack=u) for u in (False, True))
    assert any(type(module).__name__ == "Linear4bit" for module in packed.network.modules())
    expected = score(packed, turns, 1)[0].tolist()
    assert score(unpacked, turns, 1)[0].tolist() == approx(expected, abs=1e-4)
    assert score(model, turns, 1)[0].tolist() != approx(expected, abs=1e-3)


def test_gradients_survive_sampling_on_a_cpu_with_avx512_bf16(tiny, monkeypatch):
    def gradient():
        torch.manual_seed(0)
        model = load_for_training(ModelSpec(tiny, quantization="nf4"), rank=4, unpack=False)
        score(model, [play(model, [0])[0].samples], 1)[0].sum().backward()
        return torch.cat([p.grad.flatten() for p in model.network.parameters() if p.requires_grad])

    expected = gradient()
    monkeypatch.setattr("bitsandbytes.nn.modules.has_avx512bf16", lambda: True)
    assert expected.any()
    assert torch.equal(gradient(), expected)


def test_importing_bitsandbytes_fetches_no_code():
    script = """
import importlib.machinery as machinery, sys, types
sys.modules["kernels"] = types.SimpleNamespace(get_kernel=lambda *a, **k: print("FETCHED"))
run = machinery.SourceFileLoader.exec_module
def pretend_avx512(loader, module):
    run(loader, module)
    if module.__name__ == "bitsandbytes.functional":
        module.has_avx512bf16 = lambda: True
machinery.SourceFileLoader.exec_module = pretend_avx512
"""
    guarded = "from agents.policy.libraries import _import_bitsandbytes as load; load()"
    outputs = [
        subprocess.check_output([sys.executable, "-c", script + last], text=True, stderr=subprocess.DEVNULL)
        for last in ("import bitsandbytes", guarded)
    ]
    assert outputs == ["FETCHED\n", ""]


def test_a_model_that_cannot_be_had_is_named(monkeypatch):
    def offline(*arguments, **options):
        raise OSError("no route")

    monkeypatch.setattr(hub, "snapshot_download", offline)
    with pytest.raises(UserError, match=r"some/model.*no route.*name a folder"):
        load_for_play(ModelSpec("some/model"))


def test_an_adapter_for_another_model_is_refused(tiny):
    with pytest.raises(UserError, match="was not made for"):
        load_for_play(ModelSpec(tiny, adapter="starter"))
