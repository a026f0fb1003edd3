"""What the tests of training share."""

import pytest
import torch
from safetensors.torch import load_file

from agents.training.learner import Learner
from agents.training.loop import roll_out
from agents.training.task_schedule import TaskSchedule

cpu_only = pytest.mark.skipif(torch.cuda.is_available(), reason="Exact only in fp32 on a CPU.")


def weights(run):
    return torch.cat([w.flatten() for _, w in sorted(load_file(run.adapter() / "adapter_model.safetensors").items())])


def rolled_out(settings):
    """A learner, and the groups of its first iteration."""
    learner, source = Learner(settings, lambda: None), settings.task_spec().source()
    return learner, roll_out(learner, TaskSchedule(source, settings.tasks, settings.seed).worlds(1), 1)


def flat(tensors):
    return torch.cat([tensor.detach().flatten() for tensor in tensors])
