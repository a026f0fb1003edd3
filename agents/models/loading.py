"""Loads a base model, quantises it, and puts a LoRA adapter on it."""

import math
import os
import warnings
from typing import Any

import torch

from agents.episode import Device, ModelSpec
from agents.errors import UserError, unknown
from agents.models import libraries
from agents.models.devices import (
    compute_dtype,
    is_out_of_memory,
    keep_within_memory,
    pick_device,
    trim_heap,
    use_ready_made_kernels,
)
from agents.models.hub import Progress, fetch
from agents.models.model import LanguageModel
from agents.models.nf4 import quantising_in_strips
from agents.models.packed.attention import PACKED
from agents.models.packed.decoder import fits
from agents.models.packed.model import ARCHITECTURES, PackedModel
from agents.models.plain.lora import lora_targets
from agents.models.plain.model import PlainModel
from agents.models.spec import adapter_folder

BACKEND_VARIABLE = "AGILE_BACKEND"
# On the packed path a context ends with the sliding window, so a narrower one takes the plain path.
_WIDE_WINDOW = 4096
# Up to this many parameters, a float copy of quantised weights is worth its memory.
_UNPACK_UP_TO = 700_000_000


class _NoRoom(UserError, MemoryError):
    pass


@libraries.loading()
def load_for_play(spec: ModelSpec, progress: Progress | None = None, device: Device = "auto") -> LanguageModel:
    """Return a model that only samples."""
    network, tokenizer = _load_base(spec, _UNPACK_UP_TO, device, progress)
    merge = False
    if spec.adapter:
        network = _with_adapter(network, spec, trainable=False)
        # The packed decoder adds plain LoRA cheaply. Any other adapter is merged, where the sum need not be rounded.
        is_cheap = _is_packed(network.config) and fits(network)
        merge = not is_cheap and network.dtype == torch.float32 and not _quantised_layers(network)
    if merge:
        network = _merged(network)
    return _on_backend(spec, network.eval().requires_grad_(False), tokenizer, full_precision=merge)


@libraries.loading()
def load_for_training(spec: ModelSpec, *, rank: int, unpack: bool, device: Device = "auto") -> LanguageModel:
    """A model whose adapter can be trained. `rank` is that of the new adapter made when the spec names none."""
    network, tokenizer = _load_base(spec, _UNPACK_UP_TO if unpack else 0, device)
    if spec.adapter:
        network = _with_adapter(network, spec, trainable=True)
    else:
        from peft import LoraConfig, get_peft_model

        targets = "all-linear" if _is_packed(network.config) else lora_targets(network)
        config = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=targets, task_type="CAUSAL_LM")
        network = get_peft_model(network, config)
    # Eval mode throughout: with dropout, training would not score what was sampled.
    return _on_backend(spec, network.eval(), tokenizer)


def _is_packed(config: Any) -> bool:
    if (wanted := os.environ.get(BACKEND_VARIABLE) or "auto") not in ("auto", "plain"):
        raise unknown(BACKEND_VARIABLE, wanted, ("auto", "plain"))
    quantised_by = dict(getattr(config, "quantization_config", None) or {}).get("quant_method", "bitsandbytes")
    if wanted == "plain" or config.model_type not in ARCHITECTURES or quantised_by != "bitsandbytes":
        return False
    return (getattr(config, "sliding_window", None) or _WIDE_WINDOW) >= _WIDE_WINDOW


def _on_backend(spec: ModelSpec, network: Any, tokenizer: Any, full_precision: bool = False) -> LanguageModel:
    if _is_packed(network.config):
        return PackedModel(spec, network, tokenizer, full_precision)
    return PlainModel(spec, network, tokenizer)


@libraries.loading()
def load_merged(spec: ModelSpec) -> tuple[Any, Any]:
    """A plain fp32 network and its tokenizer. The adapter is added to the rounded weights that it was trained on."""
    network, tokenizer = _load_base(spec, float("inf"), "cpu")
    return _merged(_with_adapter(network, spec, trainable=False)), tokenizer


def _merged(adapted: Any) -> Any:
    """An adapter on the input embeddings must not reach an output layer that shares their weights."""
    if not isinstance(adapted.get_input_embeddings(), torch.nn.Embedding):
        head = adapted.get_output_embeddings()
        head.weight = torch.nn.Parameter(head.weight.detach().clone())
        base = adapted.get_base_model()
        base.config.tie_word_embeddings, base.all_tied_weights_keys = False, {}
    return adapted.merge_and_unload()


@quantising_in_strips()
def _load_base(
    spec: ModelSpec, unpack_up_to: float, wanted: Device, progress: Progress | None = None
) -> tuple[Any, Any]:
    device, folder = pick_device(wanted), fetch(spec.model, spec.revision, progress)
    if progress:
        progress(f"Loading {spec.model}")
    trim_heap()
    keep_within_memory(device)
    use_ready_made_kernels()
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    quantization = None
    try:
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        dtype = compute_dtype(device, suits_fp16=_is_packed(config))  # Gemma, for one, overflows in fp16.
        quantization = _quantization_config(spec, dtype)
        stored_quantised = bool(getattr(config, "quantization_config", None))  # Such weights keep their own form.
        # A context is encoded in pieces, and SentencePiece would put a space before each.
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False, add_prefix_space=False)
        network = AutoModelForCausalLM.from_pretrained(
            folder,
            dtype=dtype,
            device_map={"": str(device)},
            attn_implementation=PACKED if _is_packed(config) else None,
            use_safetensors=True,
            trust_remote_code=False,
            **({} if stored_quantised else {"quantization_config": quantization}),
        )
    except (OSError, ValueError, ImportError) as error:
        raise UserError(f"Cannot load the model {spec.model}: {str(error).splitlines()[0]}") from error
    except RuntimeError as error:
        if quantization and "conversion of the weights" in str(error):  # transformers logs the cause and hides it.
            raise _NoRoom(f"Cannot quantise {spec.model}, most likely for lack of the device's memory.") from error
        raise
    _prepare_quantised(network, unpack=network.num_parameters() <= unpack_up_to)
    if not _is_packed(config):
        _check_runs(spec, network)
    return network, tokenizer


def _quantization_config(spec: ModelSpec, dtype: torch.dtype) -> Any:
    from transformers import BitsAndBytesConfig

    if spec.quantization == "nf4":
        return BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype)
    return BitsAndBytesConfig(load_in_8bit=True) if spec.quantization == "int8" else None


@torch.no_grad()
def _check_runs(spec: ModelSpec, network: Any) -> None:
    """transformers also loads encoders such as BERT as causal models, and they still look ahead."""
    ids = torch.tensor([[5, 6, 7, 8], [5, 6, 9, 10]], device=network.device)
    try:
        first, second = network(input_ids=ids, use_cache=False).logits[:, 1].float()
    except Exception as error:  # Each architecture fails in its own way.
        if is_out_of_memory(error):
            raise
        remedy = " It may not take quantised weights: set quantization to none." * bool(_quantised_layers(network))
        raise UserError(f"transformers cannot run {spec.model} on text: {error!r}.{remedy}") from error
    if (first - second).abs().max() > (1e-3 if network.dtype == torch.float32 else 0.2) * first.std():
        raise UserError(f"{spec.model} is not a causal language model: its tokens see those after them.")


def _prepare_quantised(network: Any, unpack: bool) -> None:
    layers = _quantised_layers(network)
    for name, layer in layers.items():
        # Otherwise the first pass without gradients repacks the weights in a form that has no backward pass.
        layer.support_avx512bf16_for_cpu = False
        if layer.weight.dtype == torch.int8:
            layer.state.threshold = 0.0  # Outliers are picked over a whole pass, so episodes would affect each other.
        else:
            layer.compute_dtype = network.dtype
        if unpack or _is_misread(layer):
            network.set_submodule(name, _unpacked(layer, network.dtype))
    if layers and not _quantised_layers(network):
        _mark_as_plain(network)


def _quantised_layers(network: Any) -> dict[str, Any]:
    from bitsandbytes.nn.modules import Linear4bit, Linear8bitLt

    return {name: each for name, each in network.named_modules() if isinstance(each, Linear4bit | Linear8bitLt)}


def _is_misread(layer: Any) -> bool:
    """bitsandbytes' AVX-512 kernel gives wrong weights when a 4-bit block runs from one row into the next."""
    state = getattr(layer.weight, "quant_state", None)
    return bool(state and layer.weight.is_cpu and layer.in_features % state.blocksize)


def _unpacked(layer: Any, dtype: torch.dtype) -> torch.nn.Linear:
    """With its weights expanded once, to the values that would otherwise be computed in every pass."""
    from bitsandbytes.functional import dequantize_4bit, int8_vectorwise_dequant

    shape = layer.out_features, layer.in_features
    if _is_misread(layer):
        layer.weight.quant_state.shape = torch.Size([1, math.prod(shape)])
    if layer.weight.dtype == torch.int8:
        weight = int8_vectorwise_dequant(layer.weight.data, layer.weight.SCB)
    else:
        weight = dequantize_4bit(layer.weight.data, layer.weight.quant_state)
    linear = torch.nn.Linear(layer.in_features, layer.out_features, bias=False, device="meta")
    linear.weight, linear.bias = torch.nn.Parameter(weight.view(shape).to(dtype)), layer.bias
    return linear


def _mark_as_plain(network: Any) -> None:
    """transformers and peft go by these marks, and would refuse to move or save the model as a plain one."""
    for mark in ("hf_quantizer", "quantization_method", "_weight_conversions"):
        vars(network).pop(mark, None)
    vars(network.config).pop("quantization_config", None)
    network.is_loaded_in_4bit = network.is_loaded_in_8bit = network.is_quantized = False


def _with_adapter(network: Any, spec: ModelSpec, trainable: bool) -> Any:
    from peft import PeftModel
    from safetensors import SafetensorError

    folder, head = adapter_folder(spec.adapter or ""), network.get_output_embeddings()
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", message=".*missing adapter keys")
            adapted = PeftModel.from_pretrained(network, folder, is_trainable=trainable, torch_device="cpu")
    except (RuntimeError, ValueError, UserWarning, SafetensorError) as error:
        if is_out_of_memory(error):
            raise
        reason = " ".join(str(error).split())[:200]
        raise UserError(f"The adapter {folder} is damaged or was not made for {spec.model}: {reason}") from error
    if adapted.active_peft_config.is_prompt_learning or adapted.get_output_embeddings() is not head:
        raise UserError(f"The adapter {folder} tunes a prompt or the output layer. Only inner layers can be adapted.")
    return adapted
