"""Loads a base model, quantises it, and puts a LoRA adapter on it."""

import math
import warnings
from typing import Any

import torch

from agents.episode import Device, ModelSpec
from agents.errors import UserError
from agents.policy import libraries
from agents.policy.attention import PACKED
from agents.policy.decoder import fits
from agents.policy.devices import compute_dtype, is_out_of_memory, keep_within_memory, pick_device
from agents.policy.hub import Progress, fetch
from agents.policy.matmul import weight_dtype
from agents.policy.model import LanguageModel
from agents.policy.nf4 import quantising_in_strips
from agents.policy.spec import STARTER, adapter_folder

# The sampler computes attention and the output projection itself, which is right for these and not for all.
ARCHITECTURES = ("llama", "mistral", "qwen2", "qwen3")
# Up to this many parameters, a float copy of quantised weights is worth its memory.
_UNPACK_UP_TO = 700_000_000


class _NoRoom(UserError, MemoryError):
    pass


@libraries.loading()
def load_for_play(spec: ModelSpec, progress: Progress | None = None, device: Device = "auto") -> LanguageModel:
    """A model that only samples. Its adapter is merged in wherever that cannot requantise anything."""
    network, tokenizer = _load_base(spec, _UNPACK_UP_TO, device, progress)
    on_cpu, full_precision = network.device.type == "cpu", False
    if spec.adapter:
        stored = weight_dtype(network.num_parameters()) if on_cpu else network.dtype
        network = _with_adapter(network, spec, trainable=False)
        if not _quantised_layers(network):
            # Rounding the sum to 16 bits would lose a light adapter. The starter is far heavier than that rounding.
            full_precision = stored == torch.float32 or (on_cpu and not fits(network))
            network = _merged(network) if full_precision or spec.adapter == STARTER else network
    return LanguageModel(spec, network.eval().requires_grad_(False), tokenizer, full_precision)


@libraries.loading()
def load_for_training(spec: ModelSpec, *, rank: int, unpack: bool, device: Device = "auto") -> LanguageModel:
    """A model whose adapter can be trained. `rank` is that of the new adapter made when the spec names none."""
    network, tokenizer = _load_base(spec, _UNPACK_UP_TO if unpack else 0, device)
    if spec.adapter:
        network = _with_adapter(network, spec, trainable=True)
    else:
        from peft import LoraConfig, get_peft_model

        config = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear", task_type="CAUSAL_LM")
        network = get_peft_model(network, config)
    # Eval mode throughout: with dropout, training would not score what was sampled.
    return LanguageModel(spec, network.eval(), tokenizer)


@libraries.loading()
def load_merged(spec: ModelSpec) -> tuple[Any, Any]:
    """A plain fp32 network and its tokenizer. The adapter is added to the rounded weights that it was trained on."""
    network, tokenizer = _load_base(spec, float("inf"), "cpu")
    return _merged(_with_adapter(network, spec, trainable=False)), tokenizer


def _merged(adapted: Any) -> Any:
    """An adapter on the input embeddings must not reach an output layer that shares their weights."""
    if type(adapted.get_input_embeddings()) is not torch.nn.Embedding:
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
    keep_within_memory(device)
    torch.backends.cuda.enable_cudnn_sdp(False)  # cuDNN makes a plan for each shape, and here no two are alike.
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig

    dtype = compute_dtype(device)
    quantization = None
    if spec.quantization == "nf4":
        quantization = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype)
    elif spec.quantization == "int8":
        # Outliers would be picked over the whole packed row, so an episode's numbers would depend on the others.
        quantization = BitsAndBytesConfig(load_in_8bit=True, llm_int8_threshold=0.0)
    try:
        _check_supported(spec.model, AutoConfig.from_pretrained(folder, trust_remote_code=False))
        # A context is encoded in pieces, and SentencePiece would put a space before each.
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False, add_prefix_space=False)
        network = AutoModelForCausalLM.from_pretrained(
            folder,
            dtype=dtype,
            device_map={"": str(device)},
            quantization_config=quantization,
            attn_implementation=PACKED,
            use_safetensors=True,
            trust_remote_code=False,
        )
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot load the model {spec.model}: {str(error).splitlines()[0]}") from error
    except RuntimeError as error:
        if quantization and "conversion of the weights" in str(error):  # transformers logs the cause and hides it.
            raise _NoRoom(f"Cannot quantise {spec.model}, most likely for lack of the device's memory.") from error
        raise
    for layer in _quantised_layers(network).values():
        # Otherwise the first pass without gradients repacks the weights in a form that has no backward pass.
        layer.support_avx512bf16_for_cpu = False
    small = network.num_parameters() <= unpack_up_to
    for name, layer in _quantised_layers(network).items():
        if small or _is_misread(layer):
            network.set_submodule(name, _unpacked(layer, network.dtype))
    if quantization and not _quantised_layers(network):
        _mark_as_plain(network)
    return network, tokenizer


def _check_supported(name: str, config: Any) -> None:
    if config.model_type not in ARCHITECTURES:
        raise UserError(f"{name} is a {config.model_type} model. Supported: {', '.join(ARCHITECTURES)}.")
    if getattr(config, "quantization_config", None):
        raise UserError(f"{name} is quantised already. Name the model that it was made from, and set quantization.")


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

    folder = adapter_folder(spec.adapter or "")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", message=".*missing adapter keys")
            adapted = PeftModel.from_pretrained(network, folder, is_trainable=trainable, torch_device="cpu")
    except (RuntimeError, ValueError, UserWarning, SafetensorError) as error:
        if is_out_of_memory(error):
            raise
        reason = " ".join(str(error).split())[:200]
        raise UserError(f"The adapter {folder} is damaged or was not made for {spec.model}: {reason}") from error
    if adapted.active_peft_config.is_prompt_learning or type(adapted.get_output_embeddings()) is not torch.nn.Linear:
        raise UserError(f"The adapter {folder} tunes a prompt or the output layer. Only inner layers can be adapted.")
    return adapted
