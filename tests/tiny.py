"""Tiny random-weight models, with a tokenizer trained on the household's words."""

import itertools
from random import Random

import torch
from tokenizers import ByteLevelBPETokenizer

from agents.policy import libraries
from agents.training.demonstrations import demonstrate
from agents.worlds import task_source


def save_tiny_model(folder, architecture, **changes):
    with libraries.loading():
        from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

    source = task_source("household")
    worlds = map(source.open, itertools.islice(source.task_ids("train"), 200))
    texts = [
        turn.prompt + turn.text for world in worlds for turn in demonstrate(world, 20, Random(world.task.id)).turns
    ]
    bpe = ByteLevelBPETokenizer()
    bpe.train_from_iterator(texts, vocab_size=800, special_tokens=["<|end|>"], show_progress=False)
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=bpe._tokenizer, eos_token="<|end|>")
    tokenizer.save_pretrained(folder)
    shape = {
        "vocab_size": len(tokenizer),
        "hidden_size": 64,
        "intermediate_size": 128,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 16,
        "max_position_embeddings": 4096,
        "initializer_range": 0.05,
        "bos_token_id": 0,
        "eos_token_id": 0,
    }
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(architecture, **shape | changes))
    model.model.norm.weight.data.fill_(4)  # LoRA cannot change the head, so its logits need room to begin with.
    # The sampler must ignore these, or it would not sample from the distribution that is trained.
    model.generation_config.update(do_sample=True, top_k=3, repetition_penalty=1.5)
    model.save_pretrained(folder)
    return str(folder)
