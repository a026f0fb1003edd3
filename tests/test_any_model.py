"""Architectures that go through transformers' own forward pass, each as a tiny model with random weights."""

from dataclasses import replace

import pytest
import torch
from pytest import approx

from agents.episode import ModelSpec
from agents.errors import UserError
from agents.models import libraries
from agents.models.loading import load_for_play, load_for_training, load_merged
from agents.models.plain.batch import CacheSupport
from agents.models.plain.model import PlainModel
from agents.models.scoring import context_ids, score
from agents.training.presets import load_settings
from agents.training.process import run_training
from agents.training.run import Run
from tests.test_fast_paths import plain_logprobs
from tests.test_policy import logprobs, play
from tests.tiny import save_tiny_model
from tests.training import cpu_only, flat

pytestmark = cpu_only
WINDOW = {"sliding_window": 24, "layer_types": ["sliding_attention", "full_attention"]}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 64}
LINEAR = {
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
}
MODELS = {
    "gemma3_text": WINDOW | {"final_logit_softcapping": 3.0},
    "gemma4_text": WINDOW
    | {"global_head_dim": 32, "hidden_size_per_layer_input": 64, "vocab_size_per_layer_input": 800},
    "phi": {},
    "phi3": {},
    "qwen3_5_text": LINEAR | {"layer_types": ["linear_attention", "full_attention"], "head_dim": 32},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "smollm3": {"no_rope_layers": [1, 0]},
    "granite": {"logits_scaling": 4.0, "residual_multiplier": 0.5},
    "olmo3": WINDOW,
    "qwen3_moe": EXPERTS,
    "ministral": WINDOW,
    "ministral3": {},
    "mistral": {"sliding_window": 24},
    "phimoe": {"num_local_experts": 4},
    "gpt2": {},
    "mamba2": {"num_heads": 8, "n_groups": 1, "state_size": 16, "chunk_size": 16},
}


@pytest.fixture(scope="module", params=MODELS)
def folder(request, tmp_path_factory):
    changes = MODELS[request.param] | {"pad_token_id": 0}
    return save_tiny_model(tmp_path_factory.mktemp(request.param), request.param, **changes)


def transformers_own(folder, adapter=None, **options):
    with libraries.loading():
        from peft import PeftModel
        from transformers import AutoModelForCausalLM

    base = AutoModelForCausalLM.from_pretrained(folder, **options)
    return PeftModel.from_pretrained(base, adapter) if adapter else base


def assert_as_transformers(episodes, reference, tolerance=2e-4):
    with torch.no_grad():
        for episode in episodes:
            assert logprobs(episode) == approx(plain_logprobs(reference, episode.samples).tolist(), abs=tolerance)


def test_log_probabilities_are_those_of_transformers(folder):
    model = load_for_play(ModelSpec(folder))
    assert isinstance(model, PlainModel) and model.cache_support
    batched, alone = play(model, range(4), max_steps=3), play(model, [2], max_steps=3)
    free = play(model, range(2), mode="write", max_steps=2, max_tokens=6)
    assert_as_transformers([*batched, *alone, *free], transformers_own(folder))
    assert [step.action for step in batched[2].steps] == [step.action for step in alone[0].steps]


@pytest.mark.parametrize("quantization", ["none", "nf4"])
def test_an_iteration_starts_at_a_ratio_of_one_and_changes_the_adapter(folder, quantization, tmp_path):
    (reward := tmp_path / "mine.py").write_text("def rule(rollout):\n    return rollout.episode.seed % 7\n")
    changes = [f"model={folder}", f"quantization={quantization}", f"reward={reward}:rule", "unpack=false", "rank=4"]
    changes += [
        "iterations=1",
        "tasks=2",
        "loop.rollouts=3",
        "agent.max_steps=2",
        "eval.episodes=1",
        "where.size=small",
    ]
    changes += [
        "learning_rate=0.003",
        "loop.max_ratio=1e9",
        f"gradient_checkpointing={str(quantization == 'nf4').lower()}",
    ]
    run_training(run := Run.create(tmp_path / "run", load_settings(None, None, [*changes, "agent.briefing=false"])))
    assert run.metrics()[0]["first_ratio_error"] < 2e-4
    spec = ModelSpec(folder, adapter=str(run.adapter()), quantization=quantization)
    episodes = play(load_for_play(spec), [0], max_steps=2)
    before = score(load_for_play(replace(spec, adapter=None)), [episodes[0].samples], 1)[0].logprobs
    assert logprobs(episodes[0]) != approx(before.tolist(), abs=2e-3)
    assert_as_transformers(
        episodes, load_merged(spec)[0] if quantization == "nf4" else transformers_own(folder, spec.adapter)
    )


@pytest.mark.parametrize("support", CacheSupport)
def test_each_way_to_use_the_cache_agrees_with_the_packed_path(tiny, monkeypatch, support):
    expected = play(load_for_play(ModelSpec(tiny)), range(6), max_steps=5, advice_limit=1, max_tokens=5)
    monkeypatch.setenv("AGILE_BACKEND", "plain")
    monkeypatch.setattr("agents.models.plain.decoding._PASS_TOKENS", {"cpu": 150})
    monkeypatch.setattr("agents.models.plain.decoding._ALONE_FROM", {"cpu": 70})
    model = load_for_play(ModelSpec(tiny))
    model.cache_support = support
    for ours, packed in zip(play(model, range(6), max_steps=5, advice_limit=1, max_tokens=5), expected, strict=True):
        assert context_ids(ours.samples) == context_ids(packed.samples)
        assert logprobs(ours) == approx(logprobs(packed), abs=1e-4)


def test_an_episode_that_plays_alone_reads_no_token_twice(tiny, monkeypatch):
    monkeypatch.setenv("AGILE_BACKEND", "plain")
    model, counts = load_for_play(ModelSpec(tiny)), []
    model.network.get_input_embeddings().register_forward_pre_hook(lambda _, ids: counts.append(ids[0].numel()))
    (episode,) = play(model, [0], max_steps=8)
    assert 0 < sum(counts) <= len(context_ids(episode.samples)[0])


def test_the_two_paths_give_one_gradient_and_the_same_states(tiny, monkeypatch):
    found, turns = [], [episode.samples for episode in play(load_for_play(ModelSpec(tiny)), [0, 1, 1])]
    for backend in ("auto", "plain"):
        monkeypatch.setenv("AGILE_BACKEND", backend)
        torch.manual_seed(0)
        model = load_for_training(ModelSpec(tiny), rank=4, unpack=True)
        scored = score(model, turns, 0.7)
        sum(each.logprobs.sum() + each.states.mean() for each in scored).backward()
        gradients = [each.grad for each in model.network.parameters() if each.requires_grad]
        found.append(flat([*gradients, *(each.states for each in scored)]))
    assert torch.allclose(*found, atol=1e-3)


def test_a_model_that_ignores_padding_is_not_batched_through_its_cache(tmp_path):
    folder = save_tiny_model(tmp_path, "rwkv", attention_hidden_size=64, rescale_every=0)
    model = load_for_play(ModelSpec(folder))
    assert model.cache_support == CacheSupport.NONE
    assert_as_transformers(play(model, range(2), max_steps=2), transformers_own(folder))


@pytest.mark.parametrize("architecture", ["llama", "gemma3_text"])
@pytest.mark.parametrize("form", [{"load_in_8bit": True}, {"load_in_4bit": True, "bnb_4bit_use_double_quant": True}])
def test_a_checkpoint_that_bitsandbytes_has_quantised_plays_and_trains(tmp_path, architecture, form):
    from transformers import AutoTokenizer, BitsAndBytesConfig

    original = save_tiny_model(tmp_path / "plain", architecture, pad_token_id=0)
    stored = transformers_own(original, quantization_config=BitsAndBytesConfig(**form), device_map="cpu")
    for part in (stored, AutoTokenizer.from_pretrained(original)):
        part.save_pretrained(tmp_path / "quantised")
    spec = ModelSpec(str(tmp_path / "quantised"))
    episodes = play(load_for_play(spec), [0])
    from bitsandbytes.functional import dequantize_4bit, int8_vectorwise_dequant

    reference = transformers_own(original)
    for name, layer in stored.named_modules():
        if (weight := getattr(layer, "weight", None)) is not None and not weight.is_floating_point():
            four = weight.dtype == torch.uint8
            rounded = (
                dequantize_4bit(weight.data, weight.quant_state)
                if four
                else int8_vectorwise_dequant(weight.data, weight.SCB)
            )
            reference.get_submodule(name).weight.data = rounded.float()
    assert_as_transformers(episodes, reference)
    trained = load_for_training(replace(spec, quantization="nf4"), rank=4, unpack=False)
    found = score(trained, [episodes[0].samples], 1)[0].logprobs
    assert found.tolist() == approx(logprobs(episodes[0]), abs=0.2 if "load_in_8bit" in form else 2e-4)
    found.sum().backward()
    assert any(each.grad.any() for each in trained.network.parameters() if each.requires_grad)


def test_a_model_that_is_not_causal_is_refused(tmp_path):
    with pytest.raises(UserError, match="not a causal"):
        load_for_play(ModelSpec(save_tiny_model(tmp_path, "bert")))
