"""The usual recipes, in plain transformers and peft."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from agents.models import libraries
from agents.models.hub import fetch
from agents.models.spec import adapter_folder, resolve

Row = tuple[list[int], list[int]]
"""A prompt and the line that follows it."""


def base_model(dtype: str, folder: str | None = None, **options: Any) -> Any:
    with libraries.loading():
        from transformers import AutoModelForCausalLM

    if folder is None:
        spec = resolve()
        folder = str(fetch(spec.model, spec.revision))
    return AutoModelForCausalLM.from_pretrained(folder, dtype=getattr(torch, dtype), **options)


def with_starter(dtype: str) -> Any:
    base = base_model(dtype)
    from peft import PeftModel

    return PeftModel.from_pretrained(base, adapter_folder("starter"), is_trainable=True)


def in_nf4(dtype: str, device: str, folder: str | None = None) -> Any:
    from transformers import BitsAndBytesConfig

    config = BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=getattr(torch, dtype)
    )
    return base_model(dtype, folder, quantization_config=config, device_map=device)


def _padded(rows: Sequence[list[int]], device: torch.device, left: bool) -> tuple[Tensor, Tensor]:
    pad = torch.nn.utils.rnn.pad_sequence
    ids = pad(list(map(torch.tensor, rows)), True, -1, "left" if left else "right").to(device)
    return ids.clamp(min=0), (ids >= 0).long()


@torch.inference_mode()
def generate(model: Any, prompts: Sequence[list[int]], tokens: int) -> None:
    ids, mask = _padded(prompts, model.device, left=True)
    length = {"min_new_tokens": tokens, "max_new_tokens": tokens}
    model.generate(input_ids=ids, attention_mask=mask, do_sample=True, top_k=0, pad_token_id=0, **length)


def backward(model: Any, rows: Sequence[Row]) -> None:
    """One batch, with logits for every position and a loss on the lines."""
    ids, mask = _padded([prompt + line for prompt, line in rows], model.device, left=False)
    taught, _ = _padded([[0] * len(prompt) + [1] * len(line) for prompt, line in rows], model.device, left=False)
    logits = model(input_ids=ids, attention_mask=mask, use_cache=False).logits[:, :-1]
    logprobs = logits.log_softmax(-1).gather(-1, ids[:, 1:, None])[..., 0]
    (-(logprobs.float() * taught[:, 1:]).sum() / taught.sum()).backward()
