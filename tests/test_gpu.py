"""The GPU's code. Each test runs on an emulated GPU, and with `-m gpu` on a real one. Nothing is downloaded."""

import contextlib
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from pytest import approx
from safetensors.torch import load_file, save_file

from agents.episode import ModelSpec
from agents.models import devices
from agents.models.loading import load_for_play, load_for_training
from agents.models.packed import cache, decoder
from agents.models.packed.attention import Tree
from agents.models.request import CacheSlot, NeedTokens
from agents.models.sampler import sample
from agents.models.scoring import score
from agents.training.learner import Learner
from agents.training.presets import load_settings
from agents.training.process import run_training
from agents.training.run import Run, StopRequested
from benchmarks import device_work
from benchmarks.emulated_gpu import emulated_gpu
from benchmarks.random_models import TINY_HOME
from tests.test_any_model import MODELS
from tests.test_fast_paths import WHOLE_BLOCKS, pair, plain_logprobs
from tests.test_policy import logprobs, play
from tests.tiny import save_tiny_model
from tests.training import flat, weights

KINDS = ["bf16", "fp16", "fp32"]  # As on an Ampere card, a T4, and a Pascal card.
FORMS = ["nf4", "int8", "none"]


@pytest.fixture(params=["emulated", pytest.param("real", marks=pytest.mark.gpu)])
def gpu(request, monkeypatch):
    """`with gpu(kind):` puts a GPU of that kind in place."""

    @contextlib.contextmanager
    def of_kind(kind="bf16"):
        with (
            emulated_gpu() if request.param == "emulated" else contextlib.nullcontext(),
            monkeypatch.context() as patch,
        ):
            if kind != "bf16":
                patch.setattr(devices.cuda, "is_bf16_supported", lambda including_emulation: False)
                patch.setattr(devices.cuda, "get_device_capability", lambda device: (7 if kind == "fp16" else 6, 1))
            yield

    of_kind.real = request.param == "real"
    return of_kind


def round_to_bf16(file):
    """As published weights are. Both precisions then quantise the same numbers."""
    save_file({name: each.bfloat16().float() for name, each in load_file(file).items()}, file, {"format": "pt"})


def scored_with_gradient(model, episodes):
    found = torch.cat([each.logprobs for each in score(model, [episode.samples for episode in episodes], 1)])
    (found * torch.linspace(-1, 1, len(found)).to(found.device)).sum().backward()
    gradient = flat(each.grad for each in model.network.parameters() if each.requires_grad)
    return found.detach().cpu(), gradient.cpu()


@pytest.mark.parametrize(
    ("architecture", "kind", "form"),
    [("qwen2", kind, form) for kind in KINDS for form in FORMS]
    + [("llama", "bf16", "none"), ("qwen3", "bf16", "nf4"), ("qwen3", "fp32", "none")],
)
def test_a_gpu_samples_scores_and_differentiates_as_a_cpu_does(gpu, tmp_path, architecture, kind, form):
    spec = replace(pair(tmp_path, architecture, WHOLE_BLOCKS)[0], quantization=form)
    round_to_bf16(Path(spec.model) / "model.safetensors")
    with gpu(kind):
        model = load_for_training(spec, rank=4, unpack=False, device="cuda")
        assert model.device.type == "cuda" and model.decoder
        episodes = [*play(model, max_steps=4), *play(model, [0, 1], mode="write", max_steps=2, max_tokens=12)]
        model.recompute_activations(form == "nf4")
        ours, gradient = scored_with_gradient(model, episodes)
    expected, right = scored_with_gradient(load_for_training(spec, rank=4, unpack=True, device="cpu"), episodes)
    sampled = torch.tensor([value for episode in episodes for value in logprobs(episode)])
    # Weights that are quantised by another kernel now and then fall on the other side of a rounding.
    exact = kind == "fp32" and (form == "none" or not gpu.real)
    assert (sampled - ours).abs().max() < (1e-3 if kind == "fp32" else 0.05)
    assert (ours - expected).abs().max() < (1e-3 if exact else 0.2)
    assert (gradient - right).norm() < (1e-3 if exact else 0.1) * right.norm()


@pytest.mark.parametrize("lora", [{"target_modules": ["q_proj"]}, {"use_dora": True}])
def test_transformers_own_layers_run_on_a_gpu_too(gpu, tmp_path, lora):
    spec, plain = pair(tmp_path, "llama", **lora)
    with gpu():
        model = load_for_training(spec, rank=4, unpack=True, device="cuda")
        episodes = play(model, [0, 1])
        found, gradient = scored_with_gradient(model, episodes)
    expected = torch.cat([plain_logprobs(plain, episode.samples) for episode in episodes]).tolist()
    assert model.decoder is None and gradient.any()
    assert found.tolist() == approx(expected, abs=0.1)
    assert [value for episode in episodes for value in logprobs(episode)] == approx(expected, abs=0.1)


@pytest.mark.parametrize("architecture", ["gemma3_text", "lfm2"])
def test_the_plain_path_runs_on_a_gpu_too(gpu, tmp_path, architecture):
    spec = ModelSpec(save_tiny_model(tmp_path, architecture, pad_token_id=0, **MODELS[architecture]))
    with gpu():
        model = load_for_training(spec, rank=4, unpack=True, device="cuda")
        episodes = [*play(model, [0, 1]), *play(model, [2], mode="write", max_steps=2, max_tokens=6)]
        found, gradient = scored_with_gradient(model, episodes)
    expected, _ = scored_with_gradient(load_for_training(spec, rank=4, unpack=True, device="cpu"), episodes)
    assert model.device.type == "cuda" and model.cache_support and gradient.any()
    assert found.tolist() == approx(expected.tolist(), abs=0.2)
    assert [value for episode in episodes for value in logprobs(episode)] == approx(expected.tolist(), abs=0.2)


def test_sampling_follows_a_changed_adapter_and_a_cache_that_has_moved(gpu, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_FEWEST_SLOTS", 8)
    spec, plain = pair(tmp_path, "llama")
    with gpu("fp32"):
        model = load_for_training(spec, rank=4, unpack=True, device="cuda")
        play(model, [0])
        for parameter in (*model.network.parameters(), *plain.parameters()):
            parameter.detach().mul_(1 + parameter.requires_grad)
        episodes, slots = play(model, [0]), len(model.cache.layers[0])
        episodes += play(model, range(9), max_steps=6)
        assert len(model.cache.layers[0]) > slots
    for episode in episodes:
        assert logprobs(episode) == approx(plain_logprobs(plain, episode.samples).tolist(), abs=1e-3)


@pytest.mark.parametrize("form", FORMS)
def test_graphs_sample_what_single_kernels_do_with_and_without_the_adapter(gpu, tmp_path, monkeypatch, form):
    spec = replace(pair(tmp_path, "qwen2", WHOLE_BLOCKS)[0], quantization=form)

    def sampled():
        episodes = play(model, range(3), mode="write", max_steps=2, max_tokens=6)
        with model.network.disable_adapter():
            episodes += play(model, range(3), max_steps=2)
        return [value for episode in episodes for value in logprobs(episode)]

    with gpu("fp32"):
        model = load_for_training(spec, rank=4, unpack=False, device="cuda")
        with_graphs = sampled()
        assert {adapt for _, adapt in model.decoder._graphed._passes} == {True, False}
        monkeypatch.setattr(decoder, "MOST_TOKENS", 0)
        assert with_graphs == approx(sampled(), abs=1e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_a_long_prompt_among_many_short_ones_is_read_right(gpu, tiny, kind):
    prompts = ["go to shelf 1. " * 250, *(f"{number} desk" for number in range(140))]
    requests = [NeedTokens([], prompt, CacheSlot(), temperature=0, max_tokens=2) for prompt in prompts]
    with gpu(kind):
        model = load_for_play(ModelSpec(tiny), device="cuda")
        assert len(model.encode(prompts[0])) > 1024
        turns = sample(model, requests)
    expected = score(load_for_play(ModelSpec(tiny), device="cpu"), [[turn] for turn in turns], 0)
    for turn, scored in zip(turns, expected, strict=True):
        assert [choice.logprob for choice in turn.choices] == approx(scored.logprobs.tolist(), abs=0.1)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("form", FORMS)
def test_a_run_imitates_stops_resumes_and_plays_on_a_gpu(gpu, tiny, tmp_path, monkeypatch, kind, form):
    changes = [f"model={tiny}", *TINY_HOME, "device=cuda", f"quantization={form}", "unpack=false", "spare_steps=0"]
    changes += ["warm_start={iterations = 1, tasks = 3}", "iterations=2", "tasks=1", "loop.rollouts=3", "loop.kl=0.1"]
    changes += ["advantage.method=ppo", "loop.ratio=turn", "loop.min_advantage=0", "eval.episodes=1", "eval.every=0"]
    run = Run.create(tmp_path / "run", load_settings("cpu-quick", None, changes))

    def stop_after_two():
        if len(run.metrics()) == 2:
            raise StopRequested

    with gpu(kind):
        with monkeypatch.context() as patch:
            patch.setattr(run, "check_stop", stop_after_two)
            run_training(run)
        assert run.status().state == "stopped"
        stopped = weights(run)
        run_training(run)
        model = load_for_play(ModelSpec(tiny, adapter=str(run.adapter()), quantization=form))
        assert model.device.type == "cuda" and play(model, [0], max_steps=2)[0].steps
    assert run.status().state == "finished" and not torch.equal(weights(run), stopped)
    assert [row["first_ratio_error"] < (1e-3 if kind == "fp32" else 0.1) for row in run.metrics()[1:]] == [True] * 2


@pytest.mark.parametrize(("architecture", "dtype"), [("llama", torch.float16), ("gemma3_text", torch.float32)])
def test_a_card_without_bf16_uses_fp16_where_that_is_safe(gpu, tmp_path, architecture, dtype):
    spec = ModelSpec(save_tiny_model(tmp_path, architecture, **MODELS.get(architecture, {})))
    with gpu("fp16"):
        assert load_for_play(spec, device="cuda").network.dtype == dtype


@pytest.mark.parametrize("size", [1e-7, 1e3])
def test_in_fp16_a_tiny_gradient_does_not_vanish_nor_a_huge_one_overflow(gpu, tmp_path, size):
    spec, _ = pair(tmp_path, "llama")
    changes = [f"model={spec.model}", f"adapter={spec.adapter}", "quantization=none", "device=cuda"]

    def gradient(kind):
        with gpu(kind):
            learner = Learner(load_settings("cpu-quick", None, changes), lambda: None)
            learner.learning(lambda: learner.backward(size * score(learner.model, [turns], 1)[0].logprobs.sum()))
            return flat(each.grad for each in learner.parameters).cpu()

    turns = play(load_for_play(spec, device="cpu"), [0])[0].samples
    right = gradient("fp32")
    assert (gradient("fp16") - right).norm() < 0.03 * right.norm()


@pytest.mark.gpu
@pytest.mark.parametrize("gpu", ["real"], indirect=True)
@pytest.mark.parametrize(("kind", "form"), [*(("bf16", form) for form in FORMS), ("fp16", "nf4")])
def test_loop_learns_on_a_gpu(gpu, quick, tmp_path, kind, form):
    changes = ["iterations=12", "tasks=12", "eval.episodes=128", "spare_steps=0", "gradient_checkpointing=true"]
    run = Run.create(tmp_path / "run", quick(*changes, "device=cuda", f"quantization={form}", "unpack=false"))
    with gpu(kind):
        run_training(run)
    assert run.evaluation("after").success > run.evaluation("before").interval[1]


def test_the_emulated_gpu_catches_a_mask_that_is_left_on_the_cpu(tiny, monkeypatch):
    right = Tree._mask
    monkeypatch.setattr(Tree, "_mask", lambda tree, device, dtype: right(tree, torch.device("cpu"), dtype))
    with emulated_gpu():
        model = load_for_training(ModelSpec(tiny), rank=4, unpack=True)
        episodes = play(model)
        with pytest.raises(RuntimeError, match="same device"):
            scored_with_gradient(model, episodes)


def test_the_work_of_a_pass_does_not_grow_with_its_episodes():
    found = device_work.measure()
    passes, updates = found["operations"], found["update_operations"]
    assert 100 < passes["1"] <= 300 and passes["96"] <= min(300, 1.2 * passes["1"])
    assert set(found["syncs"].values()) <= {1, 2}
    assert passes["1"] < updates["12"] < 1.02 * updates["2"]
