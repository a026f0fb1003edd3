"""What only a CUDA device can show. Run with `-m gpu`; nothing is downloaded."""

import pytest
import torch

from agents.agile.players import ModelPlayer, play_out
from agents.policy.loading import load_for_play
from agents.policy.scoring import score
from agents.policy.spec import resolve
from agents.training.process import carry_out
from agents.training.run import Run
from tests.helpers import start
from tests.tiny import save_tiny_model

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("quantization", ["nf4", "int8", "none"])
@pytest.mark.parametrize("architecture", ["llama", "qwen2", "qwen3"])
def test_what_is_sampled_on_a_gpu_is_scored_alike_there_and_on_a_cpu(tmp_path, architecture, quantization):
    spec = resolve(save_tiny_model(tmp_path, architecture), "none", quantization)
    model, executor = load_for_play(spec, device="cuda"), start(max_steps=6)
    play_out([executor], ModelPlayer(model))
    turns = executor.episode.samples
    sampled = torch.tensor([choice.logprob for turn in turns for choice in turn.choices])
    for scorer in (model, load_for_play(spec, device="cpu")):
        assert (score(scorer, [turns], 1)[0].logprobs.cpu() - sampled).abs().mean() < 0.1


@pytest.mark.parametrize("quantization", ["nf4", "int8", "none"])
def test_loop_learns_on_a_gpu(quick, tmp_path, quantization):
    changes = ["iterations=12", "tasks=12", "eval.episodes=128", "spare_steps=0", "gradient_checkpointing=true"]
    run = Run.create(tmp_path / "run", quick(*changes, "device=cuda", f"quantization={quantization}"))
    carry_out(run)
    assert run.evaluation("after").success > run.evaluation("before").interval[1]
