"""Tiny random-weight models, with a tokenizer trained on the household's words."""

import itertools
from random import Random

import torch
from tokenizers import ByteLevelBPETokenizer

from agents.episode import AgentSettings
from agents.policy import libraries
from agents.training.demonstrations import demonstrate
from agents.worlds import task_source

_TURNS = "{% for m in messages %}<|start|>{{ m.role }}\nBODY<|end|>\n{% endfor %}"
_CUE = "{% if add_generation_prompt %}<|start|>assistant\nTHINK{% endif %}"
# The kinds of template that these families have: headers after a start token; ChatML with a default system message;
# and ChatML that drops the thoughts of earlier turns and can switch thinking off.
TEMPLATES = {
    "llama": "<|begin|>{% for m in messages %}<|start|>{{ m.role }}\n\n{{ m.content | trim }}<|end|>{% endfor %}"
    + _CUE.replace("THINK", "\n"),
    "qwen2": "<|start|>system\nBe helpful.<|end|>\n"
    + _TURNS.replace("BODY", "{{ m.content }}")
    + _CUE.replace("THINK", ""),
    "qwen3": _TURNS.replace("BODY", "{{ m.content.split('</think>')[-1] }}")
    + _CUE.replace("THINK", "{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}"),
}


def save_tiny_model(folder, architecture, **changes):
    with libraries.loading():
        from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

    source = task_source("household")
    worlds = map(source.open, itertools.islice(source.task_ids("train"), 200))
    texts = [
        turn.prompt + turn.text
        for world in worlds
        for turn in demonstrate(world, AgentSettings(max_steps=20), Random(world.task.id)).turns
    ]
    bpe = ByteLevelBPETokenizer()
    bpe.train_from_iterator(
        texts, vocab_size=800, special_tokens=["<|end|>", "<|start|>", "<|begin|>"], show_progress=False
    )
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=bpe._tokenizer, eos_token="<|end|>")
    tokenizer.chat_template = TEMPLATES.get(architecture)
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
