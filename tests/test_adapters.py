"""An adapter plays, trains and resumes as what it is: its weights, its form of context, and its first copy."""

import hashlib
import json
import shutil
import sys
from pathlib import Path

import pytest
import torch

from agents.errors import UserError
from agents.models import libraries
from agents.models.loading import load_for_play, load_merged
from agents.models.request import CacheSlot, NeedTokens
from agents.models.sampler import sample
from agents.models.scoring import context_ids
from agents.models.spec import ADAPTER_NOTE, ADAPTER_WEIGHTS, STARTER, adapter_folder, resolve
from agents.specs import AgentSpec
from agents.training.checkpoints import restore_checkpoint
from agents.training.learner import Learner
from agents.training.presets import load_settings
from agents.training.process import run_training
from agents.training.run import Run
from tests.tiny import save_tiny_model
from tests.training import cpu_only, weights


@cpu_only
@pytest.mark.filterwarnings("ignore::UserWarning:peft")
@pytest.mark.parametrize("saved_whole", [False, True], ids=["lora", "modules_to_save"])
def test_an_adapter_on_tied_embeddings_gives_plain_pefts_probabilities(tmp_path, saved_whole):
    base = save_tiny_model(tmp_path / "base", "llama", tie_word_embeddings=True)
    with libraries.loading():
        from peft import LoraConfig, PeftModel, get_peft_model
        from transformers import AutoModelForCausalLM
    modules = {"modules_to_save": ["embed_tokens"]} if saved_whole else {}
    config = LoraConfig(target_modules=["q_proj", *["embed_tokens"] * (not saved_whole)], **modules)
    made = get_peft_model(AutoModelForCausalLM.from_pretrained(base), config)
    for parameter in (each for each in made.parameters() if each.requires_grad):
        torch.nn.init.normal_(parameter, std=0.2)
    made.save_pretrained(tmp_path / "adapter")
    spec = resolve(str(base), str(tmp_path / "adapter"))
    (turn,) = sample(load_for_play(spec), [NeedTokens([], "go to", CacheSlot(), max_tokens=6)])
    load_merged(spec)[0].save_pretrained(tmp_path / "merged")
    ids, (first,) = context_ids([turn])
    plain = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(base), tmp_path / "adapter")
    for network in (plain, AutoModelForCausalLM.from_pretrained(tmp_path / "merged")):
        table = network(torch.tensor([ids])).logits[0].log_softmax(-1)
        found = [table[first + each.index - 1, turn.ids[each.index]].item() for each in turn.choices]
        assert found == pytest.approx([each.logprob for each in turn.choices], abs=1e-4)


def test_training_play_and_compare_take_what_an_adapter_was_trained_with(taught, tmp_path):
    folder = shutil.copytree(taught.adapter(), tmp_path / "adapter")
    (folder / ADAPTER_NOTE).write_text(json.dumps({"format": 1, "quantization": "int8", "briefing": True, "window": 3}))
    taken, told = (load_settings(None, None, [f"adapter={folder}", *more]) for more in ([], ["agent.window=0"]))
    assert (taken.agent.briefing, taken.agent.window, taken.quantization, told.agent.window) == (True, 3, "int8", 0)
    spec = AgentSpec(adapter=str(folder))
    assert (spec.weights("shop").quantization, spec.settings("shop").briefing, spec.settings("shop").window) == (
        "int8",
        True,
        3,
    )
    assert AgentSpec(adapter=str(folder), quantization="none").weights("shop").quantization == "none"


@pytest.mark.parametrize("preset", ["support-quick", "advice-cost"])
def test_advice_costs_the_same_in_training_as_in_evaluation(preset):
    changes = ([], ["world=medmcqa"], ["world=medmcqa", "agent.advice_cost=0.3"])
    assert [load_settings(preset, None, each).agent.advice_cost for each in changes] == [0.3, 0.4, 0.3]


def stopped_after_one_iteration(folder, settings):
    run = Run.create(folder, settings)
    run.stop_requested = lambda: len(run.metrics()) == 1
    run_training(run)
    return Run(folder)


@cpu_only
@pytest.mark.parametrize("kept", ["copy", "own adapter", "nothing"])
def test_a_run_resumes_after_the_starter_has_changed(quick, taught, tmp_path, monkeypatch, kept):
    monkeypatch.setattr("agents.models.spec.ASSETS", tmp_path)
    shutil.copytree(taught.adapter(), tmp_path / "starter")
    settings = quick(f"adapter={STARTER}", "iterations=2")
    run_training(whole := Run.create(tmp_path / "a" / "whole", settings))
    run = stopped_after_one_iteration(tmp_path / "b" / "run", settings)
    other = stopped_after_one_iteration(tmp_path / "c" / "run", quick("adapter=none", f"model={run.settings.model}"))
    shutil.copytree(other.adapter(), tmp_path / "starter", dirs_exist_ok=True)
    for gone in {"copy": [], "own adapter": ["files"], "nothing": ["files", "adapters"]}[kept]:  # As in format 1.
        shutil.rmtree(run.folder / gone)
    if kept == "nothing":
        with pytest.raises(UserError, match="does not fit the adapter that the run began with"):
            run_training(run)
    else:
        run_training(run)
        assert torch.equal(weights(run), weights(whole))


def test_the_starter_is_the_one_that_runs_of_the_first_format_began_with():
    """Those runs have no copy of it. Before it is replaced, they need a way to find this one."""
    digest = hashlib.sha256((adapter_folder(STARTER) / ADAPTER_WEIGHTS).read_bytes()).hexdigest()
    assert digest == "405fd2bae3fda38fcc7675ed0861b5c72199d86fde7efcf7dda82ce49e38809e"


@pytest.mark.skipif(sys.platform != "linux", reason="It reads the process's memory map.")
def test_a_resumed_optimiser_does_not_keep_its_checkpoint_mapped(taught, tmp_path):
    learner = Learner(taught.pinned_settings(), lambda: None)
    assert restore_checkpoint(Run(shutil.copytree(taught.folder, tmp_path / "run")), learner)
    assert learner.optimizer.state and str(tmp_path) not in Path("/proc/self/maps").read_text()
