"""What happens when a device's memory runs out, in training and in play."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch

from agents.agile.players import load, play_out
from agents.episode import ModelSpec
from agents.errors import UserError
from agents.models import devices, sampler
from agents.models.loading import load_for_play
from agents.models.packed import decoding
from agents.models.packed.model import PackedModel
from agents.models.request import CacheSlot, NeedTokens
from agents.training.limits import Limits
from benchmarks.emulated_gpu import emulated_gpu
from playground.workspace.models import Models, _Resident
from tests.helpers import start
from tests.test_update import gradient
from tests.training import cpu_only, rolled_out

CUBLAS = "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"


def fail_passes(monkeypatch, when):
    """Passes for which `when(model, tokens)` holds run out of memory."""
    hidden = PackedModel.hidden

    def failing(model, layout):
        if when(model, len(layout.ids)):
            raise RuntimeError(CUBLAS)
        return hidden(model, layout)

    monkeypatch.setattr(PackedModel, "hidden", failing)


@pytest.mark.parametrize(
    ("error", "full"),
    [
        (torch.OutOfMemoryError("Tried to allocate 2 GiB"), True),
        (RuntimeError(CUBLAS), True),
        (RuntimeError("cuDNN error: CUDNN_STATUS_ALLOC_FAILED"), True),
        (RuntimeError("CUDA error: out of memory"), True),
        (RuntimeError("MPS backend out of memory (MPS allocated: 9 GB)"), True),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 9 bytes"), True),
        (RuntimeError("CUDA error: an illegal memory access was encountered"), False),
        (ValueError("The question was: am I out of memory?"), False),
    ],
)
def test_each_librarys_words_for_a_full_memory_are_known(error, full):
    assert devices.is_out_of_memory(error) == full


@cpu_only
def test_running_out_of_memory_halves_the_batch_and_changes_nothing_else(quick, monkeypatch):
    learner, groups = rolled_out(quick("micro_batch_tokens=2048"))
    expected, room = gradient(learner, groups)[0], {"tokens": 140}
    fail_passes(monkeypatch, lambda model, tokens: tokens > room["tokens"])
    assert torch.allclose(gradient(learner, groups)[0], expected, atol=1e-5)
    assert (learner.limits.micro_batch_tokens, learner.limits.gradient_checkpointing) == (128, False)
    monkeypatch.setattr("tests.training.Learner", lambda *arguments: learner)
    again = rolled_out(learner.settings)[1]
    assert learner.limits.side_by_side < 24
    assert [group.advantages for group in again] == [group.advantages for group in groups]
    room["tokens"] = 1
    with pytest.raises(UserError, match="smaller model"):
        gradient(learner, groups)


@cpu_only
def test_an_episode_that_is_too_long_by_itself_gets_checkpointing_and_no_smaller_batch(quick, monkeypatch):
    learner, groups = rolled_out(quick("micro_batch_tokens=16"))
    expected = gradient(learner, groups)[0]
    fail_passes(monkeypatch, lambda model, tokens: not model.decoder.recomputing)
    assert torch.allclose(gradient(learner, groups)[0], expected, atol=1e-5)
    assert (learner.limits.micro_batch_tokens, learner.limits.gradient_checkpointing) == (16, True)


def leave_free(monkeypatch, model, slots):
    """Main memory has room for a cache of this many slots, and nothing else uses it."""
    slot_bytes = sum(layer.shape[1:].numel() * layer.itemsize for layer in model.cache.layers)

    def virtual_memory():
        return SimpleNamespace(available=(slots - len(model.cache.layers[0])) * slot_bytes)

    monkeypatch.setattr(devices, "psutil", SimpleNamespace(virtual_memory=virtual_memory))


@cpu_only
def test_a_run_plays_fewer_episodes_at_once_before_their_contexts_fill_main_memory(quick, monkeypatch):
    sizes, hidden = [], PackedModel.hidden

    def noting_the_size(model, layout):
        sizes.append(len(model.cache.layers[0]))
        return hidden(model, layout)

    monkeypatch.setattr(PackedModel, "hidden", noting_the_size)
    monkeypatch.setattr("agents.models.packed.cache._FEWEST_SLOTS", 8)
    learner, groups = rolled_out(quick())
    room = max(sizes) * 3 // 4
    sizes.clear()
    leave_free(monkeypatch, learner.model, room)
    monkeypatch.setattr("tests.training.Learner", lambda *arguments: learner)
    again = rolled_out(learner.settings)[1]
    assert max(sizes) <= room
    assert [group.advantages for group in again] == [group.advantages for group in groups]


def test_play_that_main_memory_cannot_hold_says_what_to_change(tiny, monkeypatch):
    player = load(ModelSpec(tiny), device="cpu")
    leave_free(monkeypatch, player.model, slots=10)
    with pytest.raises(UserError, match=r"cpu device is too small.*fewer episodes side by side"):
        play_out([start()], player)


def test_limits_grow_back_and_wait_longer_after_each_try_that_fails():
    limits, sizes = Limits(1024, 24, gradient_checkpointing=False), []
    for iteration in range(24):
        limits.grow_back()
        sizes.append(limits.micro_batch_tokens)
        while limits.micro_batch_tokens > (256 if iteration == 0 else 512 if iteration < 10 else 1024):
            limits.shrink_update(divisible=True)
    assert sizes[:9] == [1024, 256, 512, 1024, 512, 512, 1024, 512, 512]
    assert sizes[-4:] == [1024] * 4


@pytest.mark.parametrize(
    ("system", "release", "shares"),
    [("win32", "11", [0.75]), ("linux", "6.6-microsoft-standard-WSL2", [0.75]), ("linux", "6.8-generic", [])],
)
def test_the_process_is_capped_where_the_driver_would_spill(monkeypatch, system, release, shares):
    capped = []
    card = SimpleNamespace(
        mem_get_info=lambda device: (5_300_000_000, 8_000_000_000),
        memory_reserved=lambda device: 1_000_000_000,
        set_per_process_memory_fraction=lambda share, device: capped.append(share),
    )
    monkeypatch.setattr(devices, "cuda", card)
    monkeypatch.setattr(devices, "sys", SimpleNamespace(platform=system))
    monkeypatch.setattr(devices.platform, "release", lambda: release)
    devices.keep_within_memory(torch.device("cuda", 0))
    assert capped == shares


def test_an_episode_goes_on_with_the_cpu_when_the_gpu_fills(tiny, monkeypatch):
    expected, executor, said, passes = start(max_steps=4), start(max_steps=4), [], []
    play_out([expected], load(ModelSpec(tiny), device="cpu"))
    fail_passes(monkeypatch, lambda model, _: model.device.type == "cuda" and (passes.append(1) or len(passes) > 3))
    with emulated_gpu(bf16=False):
        play_out([executor], player := load(ModelSpec(tiny), said.append))
    assert player.model.device.type == "cpu" and any("Going on with the CPU" in each for each in said)
    assert [turn.text for turn in executor.episode.samples] == [turn.text for turn in expected.episode.samples]


def test_a_device_that_was_asked_for_is_not_left(tiny, monkeypatch):
    fail_passes(monkeypatch, lambda model, tokens: True)
    with emulated_gpu(), pytest.raises(UserError, match=r"cuda device is too small.*auto or cpu"):
        play_out([start()], load(ModelSpec(tiny), device="cuda"))


@pytest.mark.parametrize(
    ("wanted", "training", "found"), [("auto", False, "cuda"), ("auto", True, "cpu"), ("cpu", False, "cpu")]
)
def test_the_app_plays_on_the_device_asked_for_and_leaves_the_gpu_to_a_run(tiny, wanted, training, found):
    with emulated_gpu():
        player = _Resident(Models(lambda: training, wanted), ModelSpec(tiny))  # The emulation is for one thread.
        assert player.using(lambda model: model.device.type) == found


@pytest.mark.skipif(torch.cuda.is_available(), reason="It asks for a device that must be missing.")
def test_eval_takes_a_device(cli, tiny):
    arguments = ["eval", "--model", tiny, "--limit", "1", "--max-steps", "1", "--device"]
    assert cli(*arguments, "cpu").returncode == 0
    assert "finds no cuda device" in cli(*arguments, "cuda", code=2).stderr


def test_the_cache_of_play_is_not_held_through_the_update(quick):
    learner, _ = rolled_out(quick())
    assert not learner.model.release_cache()


def test_an_optimiser_that_has_no_room_is_explained(quick, monkeypatch):
    learner, _ = rolled_out(quick())
    monkeypatch.setattr(learner.optimizer, "step", Mock(side_effect=RuntimeError(CUBLAS)))
    with pytest.raises(UserError, match="smaller model"):
        learner.step(1e-4)


def test_a_long_context_is_not_padded_into_many_short_ones_nor_all_its_states_kept(tiny, monkeypatch):
    prompts = ["go to shelf 1. " * 300, *(f"{number} desk" for number in range(95))]
    requests = [NeedTokens([], each, CacheSlot(), ("<think>",), max_tokens=2) for each in prompts]
    with emulated_gpu():
        model = load_for_play(ModelSpec(tiny))
        monkeypatch.setattr(model, "hidden", hidden := Mock(wraps=model.hidden))
        monkeypatch.setattr(decoding, "draw", draw := Mock(wraps=decoding.draw))
        sampler.sample(model, requests)
    passes = [[len(each.ids) for each in call.args[0].prefixes] for call in hidden.call_args_list]
    assert max(map(max, passes)) > 1500 and max(len(keys) * max(keys) for keys in passes) < 40_000
    assert max(len(call.args[1]) for call in draw.call_args_list) <= 8 * len(prompts)
