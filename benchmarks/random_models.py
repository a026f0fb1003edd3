"""Models with random weights, for where none can be downloaded. Their tokenizer is trained on the household's words."""

import functools
import itertools
from pathlib import Path
from random import Random
from typing import Any

import torch
from tokenizers import ByteLevelBPETokenizer, Tokenizer

from agents.episode import AgentSettings
from agents.models import libraries
from agents.training.demonstrations import demonstrate
from agents.worlds import task_source

TINY = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "initializer_range": 0.05,
}
SMOL_135M = {
    "vocab_size": 49152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "tie_word_embeddings": True,
}
"""The shape of the default model, whose architecture is llama."""
QWEN_1_5B: dict[str, Any] = {
    "vocab_size": 151936,
    "hidden_size": 1536,
    "intermediate_size": 8960,
    "num_hidden_layers": 28,
    "num_attention_heads": 12,
    "num_key_value_heads": 2,
    "tie_word_embeddings": True,
    "dtype": "bfloat16",
}
"""The shape of Qwen2.5-1.5B, whose architecture is qwen2."""
TINY_HOME = ["where.size=small", "where.room=bedroom", "where.kind=light", "where.home=0"]
TINY_LESSON = ["iterations=15", "tasks=90", "rank=48", "learning_rate=0.002", "eval.episodes=40", "agent.max_steps=12"]
"""Changes to the preset `starter` by which a tiny model learns to play in that home."""


@functools.cache
def _household_bpe() -> str:
    source = task_source("household")
    worlds = map(source.open, itertools.islice(source.task_ids("train"), 200))
    texts = [
        turn.prompt + turn.text
        for world in worlds
        for turn in demonstrate(world, AgentSettings(max_steps=20), Random(world.task.id)).turns
    ]
    bpe = ByteLevelBPETokenizer()
    special = ["<|end|>", "<|start|>", "<|begin|>"]
    bpe.train_from_iterator(texts, vocab_size=800, special_tokens=special, show_progress=False)
    return str(bpe.to_str())


def save_random_model(folder: Path, architecture: str, shape: dict[str, Any], chat_template: str | None = None) -> str:
    with libraries.loading():
        from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

    tokenizer = PreTrainedTokenizerFast(tokenizer_object=Tokenizer.from_str(_household_bpe()), eos_token="<|end|>")
    tokenizer.chat_template = chat_template
    tokenizer.save_pretrained(folder)
    usual = {"vocab_size": len(tokenizer), "max_position_embeddings": 4096, "bos_token_id": 0, "eos_token_id": 0}
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(architecture, **usual | shape))
    if norm := getattr(model.get_decoder(), "norm", None):
        norm.weight.data.fill_(4)  # LoRA cannot change the head, so its logits need room to begin with.
    # The sampler must ignore these, or it would not sample from the distribution that is trained.
    model.generation_config.update(do_sample=True, top_k=3, repetition_penalty=1.5)
    model.save_pretrained(folder)
    return str(folder)
