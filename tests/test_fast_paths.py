"""Every fast path gives the log-probabilities and gradients of plain transformers and peft."""

import gc
import platform
from dataclasses import replace

import pytest
import torch
from pytest import approx

from agents.episode import ModelSpec
from agents.errors import UserError
from agents.models import libraries
from agents.models.loading import load_for_play, load_for_training
from agents.models.nf4 import quantising_in_strips
from agents.models.packed.model import ARCHITECTURES
from agents.models.request import CacheSlot, NeedTokens
from agents.models.sampler import sample
from agents.models.scoring import context_ids, score
from tests.test_policy import count_tokens, logprobs, play
from tests.tiny import save_tiny_model
from tests.training import cpu_only, flat

pytestmark = cpu_only
WIDE = {"hidden_size": 320, "intermediate_size": 352, "head_dim": 80, "initializer_range": 0.02}
"""Large enough for oneDNN."""
WHOLE_BLOCKS = WIDE | {"intermediate_size": 384}
"""Every row holds a whole number of 4-bit blocks, as in published models."""


def pair(folder, architecture, shape=WIDE, **lora):
    """A model with a random adapter, saved; and the same in plain peft."""
    save_tiny_model(folder / "base", architecture, **shape)
    with libraries.loading():
        from peft import LoraConfig, get_peft_model
        from transformers import AutoModelForCausalLM

    base = AutoModelForCausalLM.from_pretrained(folder / "base")
    for name, parameter in base.named_parameters():
        if "norm" in name or "bias" in name:  # As ones and zeros they would hide a mistake.
            parameter.data += 0.2 * torch.randn_like(parameter)
    base.save_pretrained(folder / "base")
    config = LoraConfig(**{"r": 4, "lora_alpha": 1, "target_modules": "all-linear", "init_lora_weights": False} | lora)
    (plain := get_peft_model(base, config)).save_pretrained(folder / "adapter")
    return ModelSpec(str(folder / "base"), adapter=str(folder / "adapter")), plain


def plain_logprobs(plain, turns):
    ids, starts = context_ids(turns)
    logits, found = plain(torch.tensor([ids])).logits[0], []
    for turn, start in zip(turns, starts, strict=True):
        for choice in turn.choices:
            row = logits[start + choice.index - 1]
            found.append(row[turn.ids[choice.index]] - row[list(choice.allowed or range(len(row)))].logsumexp(0))
    return torch.stack(found)


def compare(model, plain, tolerance):
    """Rollouts that share a beginning, and long free text, in one tree."""
    episodes = [*play(model, max_steps=6), *play(model, [0], mode="write", max_steps=3)]
    ours = torch.cat([each.logprobs for each in score(model, [episode.samples for episode in episodes], 1)])
    expected = torch.cat([plain_logprobs(plain, episode.samples) for episode in episodes])
    assert ours.tolist() == approx(expected.tolist(), abs=tolerance)
    assert [value for episode in episodes for value in logprobs(episode)] == approx(expected.tolist(), abs=tolerance)
    gradients, weights = [], torch.randn(len(ours))
    for network, values in ((model.network, ours), (plain, expected)):
        gradients.append(
            flat(torch.autograd.grad(values @ weights, [p for p in network.parameters() if p.requires_grad]))
        )
    assert (gradients[0] - gradients[1]).norm() < tolerance * gradients[1].norm()


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_decoder_the_tree_and_the_caches_agree_with_plain_peft(tmp_path, architecture):
    spec, plain = pair(tmp_path, architecture, rank_pattern={"k_proj": 2})
    model = load_for_training(spec, rank=4, unpack=True)
    assert model.decoder
    compare(model, plain, 1e-4)
    for episode in play(load_for_play(spec)):
        assert logprobs(episode) == approx(plain_logprobs(plain, episode.samples).tolist(), abs=1e-4)


@pytest.mark.parametrize(("name", "dtype", "tolerance"), [("bf16", torch.bfloat16, 0.1), ("fp16", torch.float16, 0.01)])
def test_16_bit_weights_are_close_and_recomputing_changes_nothing(tmp_path, monkeypatch, name, dtype, tolerance):
    if name == "fp16" and platform.machine().lower() not in ("x86_64", "amd64"):
        pytest.skip("Its kernels are for x86.")
    spec, plain = pair(tmp_path, "qwen2")
    monkeypatch.setenv("AGILE_PRECISION", name)
    model = load_for_training(spec, rank=4, unpack=True)
    assert model.decoder.stored == dtype
    turns = play(model, [0])[0].samples
    with torch.no_grad():  # In play the adapter is not rounded into the weights.
        assert torch.equal(*(score(each, [turns], 1)[0].logprobs for each in (model, load_for_play(spec))))
    model.recompute_activations()
    compare(model, plain, tolerance)
    monkeypatch.setenv("AGILE_PRECISION", "fp8")
    with pytest.raises(UserError, match="AGILE_PRECISION"):
        load_for_play(spec)


@pytest.mark.parametrize("lora", [{"target_modules": ["q_proj"]}, {"use_dora": True}])
def test_another_kind_of_adapter_is_trained_through_transformers(tmp_path, lora):
    spec, plain = pair(tmp_path, "llama", **lora)
    model = load_for_training(spec, rank=4, unpack=True)
    assert model.decoder is None
    compare(model, plain, 1e-4)


def test_a_changed_or_switched_off_adapter_is_noticed(tmp_path):
    spec, plain = pair(tmp_path, "llama")
    model = load_for_training(spec, rank=4, unpack=True)
    turns = play(model, [0])[0].samples
    with torch.no_grad():
        for parameter in (*model.network.parameters(), *plain.parameters()):
            parameter *= 1 + parameter.requires_grad
        assert torch.allclose(score(model, [turns], 1)[0].logprobs, plain_logprobs(plain, turns), atol=1e-4)
        with model.network.disable_adapter(), plain.disable_adapter():
            assert torch.allclose(score(model, [turns], 1)[0].logprobs, plain_logprobs(plain, turns), atol=1e-4)


def test_a_common_beginning_and_the_start_of_an_old_context_are_read_once(tiny, monkeypatch):
    model, rules = load_for_play(ModelSpec(tiny)), "Put a mug in shelf. " * 20
    requests = [NeedTokens([], f"{rules}{thing}\n>", CacheSlot(), max_tokens=3) for thing in ("desk", "bed", "safe")]
    alone = [sample(model, [replace(request, cache=CacheSlot())])[0] for request in requests]
    counts = count_tokens(model, monkeypatch)
    together = sample(model, requests)
    again = sample(model, [replace(requests[1], cache=requests[0].cache)])
    assert sum(counts) < 1.3 * len(model.encode(rules))
    for ours, expected in zip([*together, *again], [*alone, alone[1]], strict=True):
        assert [each.logprob for each in ours.choices] == approx([each.logprob for each in expected.choices], abs=1e-4)


def thoughts(prompts, **options):
    return [NeedTokens([], each, CacheSlot(), ("<think>",), seed=each, max_tokens=40, **options) for each in prompts]


@pytest.mark.parametrize("temperature", [0, 0.2])
def test_drafts_save_passes_and_change_no_line(tiny, monkeypatch, temperature):
    model, prompts = (
        load_for_play(ModelSpec(tiny)),
        ["go to shelf 1. " * 3, "a mug, a mug, a mug", "a mug, a mug, a mug"],
    )
    model.end_ids, passes = frozenset(), count_tokens(model, monkeypatch)
    drafted, with_drafts = sample(model, thoughts(prompts, temperature=temperature)), passes.copy()
    passes.clear()
    monkeypatch.setattr("agents.models.packed.decoding.draft", lambda context, most: ())
    for ours, plain in zip(drafted, sample(model, thoughts(prompts, temperature=temperature)), strict=True):
        assert ours.ids == plain.ids
        assert [each.logprob for each in ours.choices] == approx([each.logprob for each in plain.choices], abs=1e-4)
    assert len(with_drafts) < len(passes)
    assert sum(with_drafts) > sum(passes) or not temperature  # Some drafts were wrong.


def test_contexts_survive_the_caches_moves_and_it_shrinks_when_they_are_dropped(tmp_path, monkeypatch):
    monkeypatch.setattr("agents.models.packed.cache._FEWEST_SLOTS", 8)
    spec, plain = pair(tmp_path, "llama")
    model = load_for_play(spec)
    episodes, largest = play(model, range(12), max_steps=8), len(model.cache.layers[0])
    gc.collect()
    episodes += play(model, [20], max_steps=8)
    assert len(model.cache.layers[0]) < largest / 3
    for episode in episodes:
        assert logprobs(episode) == approx(plain_logprobs(plain, episode.samples).tolist(), abs=1e-4)


@pytest.mark.parametrize("mode", ["choose", "write"])
@pytest.mark.parametrize("temperature", [0, 1])
def test_logits_that_are_not_finite_are_explained(tiny, mode, temperature):
    model = load_for_training(ModelSpec(tiny), rank=4, unpack=True)
    with torch.no_grad():
        next(each for each in model.network.parameters() if each.requires_grad).fill_(torch.nan)
    with pytest.raises(UserError, match=r"not finite.*learning_rate"):
        play(model, mode=mode, temperature=temperature)


@pytest.mark.parametrize("lora", [{"target_modules": ["q_proj"]}, {"use_dora": True}])
def test_another_kind_of_adapter_is_merged_for_play_and_not_rounded(tmp_path, monkeypatch, lora):
    spec, plain = pair(tmp_path, "llama", **lora)
    monkeypatch.setenv("AGILE_PRECISION", "bf16")
    model = load_for_play(spec)
    (episode,) = play(model, [0])
    assert model.decoder and logprobs(episode) == approx(plain_logprobs(plain, episode.samples).tolist(), abs=1e-4)


@pytest.mark.parametrize("shape", [(300, 512), (7, 33)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_quantising_in_strips_gives_the_codes_of_bitsandbytes(shape, dtype):
    with libraries.loading():
        from bitsandbytes.functional import quantize_4bit

    weight = torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(dtype)
    weight[0] = 0
    with quantising_in_strips():
        codes, state = quantize_4bit(weight, quant_type="nf4")
    expected, expected_state = quantize_4bit(weight, quant_type="nf4")
    assert codes.equal(expected) and state.absmax.equal(expected_state.absmax)
    assert not quantize_4bit(weight, quant_type="fp4")[0].equal(codes)  # Its own kernel is back.


@pytest.mark.parametrize("quantization", ["nf4", "int8"])
def test_packed_weights_that_are_expanded_in_strips_agree_with_unpacked_ones(tmp_path, monkeypatch, quantization):
    monkeypatch.setattr("agents.models.packed.weights._STRIP_WEIGHTS", 1)
    spec = replace(pair(tmp_path, "qwen2", WHOLE_BLOCKS)[0], quantization=quantization)
    packed, unpacked = (load_for_training(spec, rank=4, unpack=unpack) for unpack in (False, True))
    assert packed.decoder
    turns, found = play(unpacked, [0])[0].samples, []
    for model in (packed, unpacked):
        scored = score(model, [turns], 1)[0].logprobs
        trained = [each for each in model.network.parameters() if each.requires_grad]
        found.append(flat([scored.detach(), *torch.autograd.grad(scored.sum(), trained)]))
    assert torch.allclose(*found, atol=1e-4)


@pytest.mark.parametrize("unpack", [False, True])
def test_nf4_blocks_that_run_into_the_next_row_keep_their_own_scale(tmp_path, unpack):
    spec, plain = pair(tmp_path, "llama")
    from bitsandbytes.functional import get_4bit_type

    levels = get_4bit_type("nf4", "cpu")
    for name, parameter in plain.named_parameters():
        if name.endswith("base_layer.weight"):
            blocks = parameter.data.view(-1, 64)
            scales = blocks.abs().amax(1, keepdim=True)
            blocks.copy_(levels[((blocks / scales)[..., None] - levels).abs().argmin(2)] * scales)
    compare(load_for_training(replace(spec, quantization="nf4"), rank=4, unpack=unpack), plain, 1e-3)
