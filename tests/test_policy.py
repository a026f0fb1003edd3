"""The sampler and the scorer, on tiny models."""

import json
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import pytest
import torch
from pytest import approx
from safetensors.torch import load_file

from agents.agile.players import ModelPlayer, play_out
from agents.agile.turns import valid_lines
from agents.episode import Choice, ModelSpec, Sample, segments
from agents.errors import UserError
from agents.models import hub
from agents.models.alternatives import line_probabilities
from agents.models.loading import load_for_play, load_for_training
from agents.models.packed.model import ARCHITECTURES
from agents.models.request import CacheSlot, NeedTokens
from agents.models.sampler import sample
from agents.models.scoring import context_ids, score
from tests.helpers import free_port, start, write
from tests.tiny import TEMPLATES, save_tiny_model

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
        assert scored.logprobs.tolist() == approx(logprobs(episode), abs=1e-4)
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


def test_a_full_context_is_cleared_and_ends_the_episode_only_if_the_task_does_not_fit(tmp_path):
    def played(limit):
        folder = save_tiny_model(tmp_path / str(limit), "llama", max_position_embeddings=limit)
        return play(load_for_play(ModelSpec(folder)), [0], max_steps=40)[0]

    episode = played(320)
    assert (episode.ending, played(100).ending) == ("step limit", "context full")
    first, second, *_ = segments(episode.samples)
    assert second[0].prompt.startswith(first[0].prompt.removesuffix(">") + "Earlier: ")
    assert all(len(context_ids(part)[0]) < 320 for part in segments(episode.samples))


def test_a_window_shows_the_last_steps_all_advice_and_the_valid_commands():
    executor = start(window=1, advice_limit=1)
    write(executor, "ask: where?")
    executor.answer("the fridge", "person")
    for line in ("none", "inventory", "go to fridge 1"):
        write(executor, line)
    need = executor.need()
    commands = "; ".join(executor.world.admissible())
    ending = "You may ask.\n> ask: where?\nAdvice: the fridge\nLesson: none\n> go to fridge 1\nclosed\n"
    ending += f"Valid commands: {commands}\n>"
    assert (need.history, need.prompt[-len(ending) :]) == ([], ending)
    assert list(map(len, segments(executor.episode.samples))) == [2, 1, 1]


@pytest.mark.parametrize("architecture", TEMPLATES)
def test_a_briefed_model_reads_its_chat_template_and_is_trained_on_what_it_read(tmp_path, architecture):
    from transformers import AutoTokenizer

    folder = save_tiny_model(tmp_path, architecture)
    model, tokenizer = load_for_training(ModelSpec(folder), rank=4, unpack=False), AutoTokenizer.from_pretrained(folder)
    executor = start(briefing=True, mode="write", max_steps=3)
    lines = [" <think>Where is it?</think>look\n", " inventory\n", " look\n"]
    for line in lines:  # A choice between two lines stands in for a model that thinks.
        executor.accept(*sample(model, [replace(executor.need(), options=(line, f"{line[:-1]}!\n"))]), "model")
    turns = executor.episode.samples
    first = [{"role": "user", "content": turns[0].prompt}]
    rendered = tokenizer.apply_chat_template(first, tokenize=False, add_generation_prompt=True, enable_thinking=False)
    assert tokenizer.decode(turns[0].prompt_ids) == rendered
    context = tokenizer.decode(context_ids(turns)[0])
    assert context.count("<|start|>assistant") == context.count("<|start|>user") == 3
    assert "<think>Where is it?</think>" in context  # Qwen3's template would have dropped it from later turns.
    assert score(model, [turns], 1)[0].logprobs.tolist() == approx(logprobs(executor.episode), abs=1e-4)
    ended = model.encode_prompt("Next", (5, tokenizer.eos_token_id), chat=True)
    assert (tokenizer.eos_token_id, *ended) == model.encode_prompt("Next", (5,), chat=True)


def test_eight_bit_weights_are_close_to_plain_ones_and_can_be_trained(tiny, model):
    turns = [play(model, [0])[0].samples]
    plain = score(model, turns, 1)[0].logprobs.tolist()
    for unpack in (False, True):
        rounded = load_for_training(ModelSpec(tiny, quantization="int8"), rank=4, unpack=unpack)
        assert unpack != any(type(module).__name__ == "Linear8bitLt" for module in rounded.network.modules())
        play(rounded, [0])
        found = score(rounded, turns, 1)[0].logprobs
        assert found.tolist() == approx(plain, abs=0.3)
        assert found.tolist() != approx(plain, abs=1e-4)
        found.sum().backward()
        assert any(each.grad.any() for each in rounded.network.parameters() if each.requires_grad)


def test_recomputing_activations_changes_neither_the_gradient_nor_later_sampling(tiny, monkeypatch):
    found = []
    for recompute in (False, True):
        torch.manual_seed(0)
        model, kept = load_for_training(ModelSpec(tiny), rank=4, unpack=False), []
        if recompute:
            model.recompute_activations()
        turns = play(model, [0])[0].samples
        with torch.autograd.graph.saved_tensors_hooks(lambda x, kept=kept: kept.append(x.numel()) or x, lambda x: x):
            total = score(model, [turns], 1)[0].logprobs.sum()
        total.backward()
        counts = count_tokens(model, monkeypatch)
        assert play(model, [0])[0].samples == turns
        assert sum(counts) <= len(context_ids(turns)[0])
        found.append((torch.cat([p.grad.flatten() for p in model.network.parameters() if p.requires_grad]), sum(kept)))
    assert torch.allclose(found[0][0], found[1][0])
    assert found[1][1] < found[0][1] / 4


def test_long_rollouts_with_a_large_vocabulary_never_make_full_logits(tmp_path, monkeypatch):
    folder = save_tiny_model(tmp_path, "qwen2", vocab_size=151_936, hidden_size=8, num_hidden_layers=1)
    model, rows = load_for_training(ModelSpec(folder), rank=2, unpack=False), []
    project = model.logprobs
    monkeypatch.setattr(model, "logprobs", lambda hidden, *more: rows.append(len(hidden)) or project(hidden, *more))
    choices = tuple(Choice(index, 0.0) for index in range(0, 2040, 30))
    contexts = [[Sample("", "", (first,) * 8, (7,) * 2040, choices)] for first in range(8)]
    kept = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x.shape) or x, lambda x: x):
        total = sum(each.logprobs.sum() for each in score(model, contexts, 1))
    assert sum(rows) == 8 * 68
    total.backward()
    assert max(rows) == 256
    assert not [shape for shape in kept if shape[-1:] == (151_936,)]


def test_a_device_that_is_not_there_is_named(tiny):
    with pytest.raises(UserError, match="finds no cuda device"):
        load_for_training(ModelSpec(tiny), rank=4, unpack=False, device="cuda")


def test_text_that_spells_a_special_token_stays_text(model):
    assert not set(model.encode("Advice: <|end|>")) & model.end_ids


def test_unpacked_weights_are_the_four_bit_weights(tiny, model):
    turns = [play(model, [0])[0].samples]
    packed, unpacked = (load_for_training(ModelSpec(tiny, quantization="nf4"), rank=4, unpack=u) for u in (False, True))
    assert any(type(module).__name__ == "Linear4bit" for module in packed.network.modules())
    expected = score(packed, turns, 1)[0].logprobs.tolist()
    assert score(unpacked, turns, 1)[0].logprobs.tolist() == approx(expected, abs=1e-4)
    assert score(model, turns, 1)[0].logprobs.tolist() != approx(expected, abs=1e-3)


def test_gradients_survive_sampling_on_a_cpu_with_avx512_bf16(tiny, monkeypatch):
    def gradient():
        torch.manual_seed(0)
        model = load_for_training(ModelSpec(tiny, quantization="nf4"), rank=4, unpack=False)
        score(model, [play(model, [0])[0].samples], 1)[0].logprobs.sum().backward()
        return torch.cat([p.grad.flatten() for p in model.network.parameters() if p.requires_grad])

    monkeypatch.setattr("bitsandbytes.nn.modules.has_avx512bf16", lambda: False)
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
    guarded = "from agents.models.libraries import _import_bitsandbytes as load; load()"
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


def changed_copy(tiny, folder, **config):
    file = shutil.copytree(tiny, folder) / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | config))
    return ModelSpec(str(folder))


def test_a_models_own_code_and_pickled_weights_are_never_loaded(tiny, tmp_path):
    spec = changed_copy(tiny, folder := tmp_path / "model", auto_map={"AutoModelForCausalLM": "mine.Model"})
    (folder / "mine.py").write_text("raise SystemExit")
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    with pytest.raises(UserError, match="safetensors"):
        load_for_play(spec)


def test_a_model_whose_quantisation_needs_another_library_names_it(tiny, tmp_path):
    with pytest.raises(UserError, match=r"Cannot load the model.*(?i:awq)"):
        load_for_play(changed_copy(tiny, tmp_path / "model", quantization_config={"quant_method": "awq", "bits": 4}))


def test_an_adapter_of_the_output_layer_is_refused(tiny, tmp_path):
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM

    adapted = get_peft_model(
        AutoModelForCausalLM.from_pretrained(tiny), LoraConfig(target_modules=["q_proj", "lm_head"])
    )
    adapted.save_pretrained(tmp_path, save_embedding_layers=False)
    with pytest.raises(UserError, match="output layer"):
        load_for_play(ModelSpec(tiny, adapter=str(tmp_path)))


@pytest.mark.model
def test_with_the_models_cached_nothing_needs_the_hub(cli, monkeypatch):
    command = ("eval", "--world", "support", "--limit", 6, "--json")
    online = cli(*command)
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{free_port()}")  # Nothing listens there.
    assert cli(*command) == online and online["advice_rate"] > 0


@pytest.mark.parametrize("backend", ["auto", "plain"])
def test_a_turns_alternatives_have_the_probabilities_of_their_lines_and_change_no_draw(tiny, backend, monkeypatch):
    monkeypatch.setenv("AGILE_BACKEND", backend)
    model, executor = load_for_play(ModelSpec(tiny)), start(advice_limit=1, seed=2)
    need = executor.need()
    (usual,), (turn,) = (sample(model, [replace(need, least_alternative=least)]) for least in (None, 1e-4))
    assert usual.alternatives is None and (turn.ids, turn.text) == (usual.ids, usual.text)
    lines = line_probabilities(model, need, valid_lines(executor.world, executor.episode))
    assert len(turn.alternatives) > 1
    for each in turn.alternatives:
        begun = [chance for line, chance in lines.items() if line.startswith(each.text)]
        assert each.probability == approx(sum(begun), abs=1e-4)
    taken = next(chance for line, chance in lines.items() if turn.text.startswith(line))
    assert taken + sum(each.probability for each in turn.alternatives) == approx(1, abs=2e-3)


@pytest.mark.skipif(sys.platform != "linux", reason="It reads the memory that glibc has given back.")
def test_a_server_keeps_few_kernels_however_many_threads_and_shapes_it_has():
    script = """
import threading, psutil, torch
from concurrent.futures import ThreadPoolExecutor
from agents.models import devices, libraries
from agents.models.packed.matmul import packed, product

def resident():
    devices.trim_heap()
    return psutil.Process().memory_info().rss

def multiply(first):
    for rows in range(first, first + 600):
        product(torch.ones(rows, 128, dtype=dtype), weight)
    together.wait()
    return resident()

with libraries.loading():
    dtype = torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
    weight = packed(torch.ones(1024, 128, dtype=dtype))
together = threading.Barrier(1)
before = multiply(1)
together = threading.Barrier(3)
with ThreadPoolExecutor(3) as pool:
    print(max(pool.map(multiply, [1, 301, 601])) - before)
"""
    assert int(subprocess.check_output([sys.executable, "-c", script], text=True)) < 100e6
