"""Loads a base model, quantises it, and puts a LoRA adapter on it."""

import warnings
from typing import Any

import torch

from agents.episode import ModelSpec
from agents.errors import UserError
from agents.policy import libraries
from agents.policy.attention import PACKED
from agents.policy.hub import Progress, fetch
from agents.policy.model import LanguageModel
from agents.policy.spec import adapter_folder

# The sampler computes attention and the output projection itself, which is right for these and not for all.
ARCHITECTURES = ("llama", "mistral", "qwen2", "qwen3")
# Up to this many parameters, a float copy of 4-bit weights is worth its memory on a CPU.
_UNPACK_UP_TO = 700_000_000


@libraries.loading()
def load_for_play(spec: ModelSpec, progress: Progress | None = None) -> LanguageModel:
    """A model that only samples. Its adapter is merged in wherever that cannot requantise anything."""
    network, tokenizer = _load_base(spec, unpack=True, progress=progress)
    if spec.adapter:
        exact = network.dtype == torch.float32 and not _four_bit_layers(network)
        network = _with_adapter(network, spec, trainable=False)
        network = network.merge_and_unload() if exact else network
    return LanguageModel(spec, network.eval().requires_grad_(False), tokenizer)


@libraries.loading()
def load_for_training(spec: ModelSpec, *, rank: int, unpack: bool) -> LanguageModel:
    """A model whose adapter can be trained. `rank` is that of the new adapter made when the spec names none."""
    network, tokenizer = _load_base(spec, unpack)
    if spec.adapter:
        network = _with_adapter(network, spec, trainable=True)
    else:
        from peft import LoraConfig, get_peft_model

        config = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear", task_type="CAUSAL_LM")
        network = get_peft_model(network, config)
    # Eval mode throughout: with dropout, training would not score what was sampled.
    return LanguageModel(spec, network.eval(), tokenizer)


def _load_base(spec: ModelSpec, unpack: bool, progress: Progress | None = None) -> tuple[Any, Any]:
    folder = fetch(spec.model, spec.revision, progress)
    if progress:
        progress(f"Loading {spec.model}")
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig

    cuda = torch.cuda.is_available()
    dtype = torch.bfloat16 if cuda and torch.cuda.is_bf16_supported(including_emulation=False) else torch.float32
    quantization = None
    if spec.quantization == "nf4":
        quantization = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype)
    try:
        architecture = AutoConfig.from_pretrained(folder, trust_remote_code=False).model_type
        if architecture not in ARCHITECTURES:
            raise UserError(f"{spec.model} is a {architecture} model. Supported: {', '.join(ARCHITECTURES)}.")
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        network = AutoModelForCausalLM.from_pretrained(
            folder,
            dtype=dtype,
            device_map={"": "cuda" if cuda else "cpu"},
            quantization_config=quantization,
            attn_implementation=PACKED,
            use_safetensors=True,
            trust_remote_code=False,
        )
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot load the model {spec.model}: {str(error).splitlines()[0]}") from error
    for layer in _four_bit_layers(network).values():
        # Otherwise the first pass without gradients repacks the weights in a form that has no backward pass.
        layer.support_avx512bf16_for_cpu = False
    if quantization and unpack and not cuda and network.num_parameters() <= _UNPACK_UP_TO:
        _unpack(network)
    return network, tokenizer


def _four_bit_layers(network: Any) -> dict[str, Any]:
    from bitsandbytes.nn.modules import Linear4bit

    return {name: module for name, module in network.named_modules() if isinstance(module, Linear4bit)}


def _unpack(network: Any) -> None:
    """Expand NF4 weights once, to the values that bitsandbytes would otherwise compute in every pass."""
    from bitsandbytes.functional import dequantize_4bit

    for name, layer in _four_bit_layers(network).items():
        linear = torch.nn.Linear(layer.in_features, layer.out_features, bias=False, device="meta")
        linear.weight = torch.nn.Parameter(dequantize_4bit(layer.weight.data, layer.weight.quant_state).float())
        linear.bias = layer.bias
        network.set_submodule(name, linear)
    network.is_loaded_in_4bit = False


def _with_adapter(network: Any, spec: ModelSpec, trainable: bool) -> Any:
    from peft import PeftModel
    from safetensors import SafetensorError

    folder = adapter_folder(spec.adapter or "")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", message=".*missing adapter keys")
            return PeftModel.from_pretrained(network, folder, is_trainable=trainable)
    except (RuntimeError, ValueError, UserWarning, SafetensorError) as error:
        reason = " ".join(str(error).split())[:200]
        raise UserError(f"The adapter {folder} is damaged or was not made for {spec.model}: {reason}") from error
