"""Free text against llama.cpp, on the default model at 16 and at 8 bits, for 1 and for 16 lines at once."""

import importlib.util
import json
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import torch

from agents.episode import Quantization
from agents.models.loading import load_for_play
from agents.models.request import CacheSlot, NeedTokens
from agents.models.sampler import sample
from agents.models.spec import resolve
from benchmarks.speed import plain
from benchmarks.speed.measuring import apart, spread

_PROGRAM = "llama-batched-bench"
_FORMS: dict[Quantization, str] = {"none": "F16", "int8": "Q8_0"}
_BATCHES = (1, 16)
_PROMPT_TOKENS, _TOKENS, _REPEATS = 64, 32, 3


def write_gguf(file: Path, form: str) -> None:
    """The benchmark feeds it token ids and reads no text, so the file has no tokenizer."""
    import gguf

    network = plain.base_model("float32")
    config, writer = network.config, gguf.GGUFWriter(file, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in network.named_parameters():
        kind = gguf.GGMLQuantizationType[form if weight.dim() == 2 else "F32"]
        data = gguf.quantize(weight.detach().numpy(), kind)
        writer.add_tensor(names.get_name(name, [".weight"]) or name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def theirs(file: Path, batch: int) -> list[float]:
    """Milliseconds for a token of every line, after a first repeat that warms up. No token is sampled."""
    sizes = ["-npp", _PROMPT_TOKENS, "-ntg", _TOKENS, "-npl", ",".join([str(batch)] * (_REPEATS + 1)), "-c", 4096]
    command = [_PROGRAM, "-m", file, "-t", torch.get_num_threads(), *sizes, "--output-format", "jsonl"]
    said = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True).stdout
    return [1000 * json.loads(line)["t_tg"] / _TOKENS for line in said.splitlines() if line.startswith("{")][1:]


def ours(quantization: Quantization, batch: int) -> list[float]:
    """The same, with sampling, over the last passes. Each counts as one token, even if its draft was right."""
    model = load_for_play(resolve(adapter="none", quantization=quantization), device="cpu")
    model.end_ids = frozenset()
    found = []
    for repeat in range(_REPEATS + 1):
        generator = torch.Generator().manual_seed(repeat)
        prompts = torch.randint(1000, 20_000, (batch, _PROMPT_TOKENS), generator=generator).tolist()
        requests = [
            NeedTokens([], model.decode(ids), CacheSlot(), ("<think>",), seed=str(ids), max_tokens=_TOKENS)
            for ids in prompts
        ]
        starts: list[float] = []
        sample(model, requests, lambda starts=starts: starts.append(time.perf_counter()))  # type: ignore[misc]
        passes = _TOKENS // 2
        found.append(1000 * (time.perf_counter() - starts[-passes]) / passes)
    return found[1:]


def llama_cpp() -> Iterator[str]:
    if not (shutil.which(_PROGRAM) and importlib.util.find_spec("gguf")):
        yield f"skipped: it needs `pip install gguf`, and llama.cpp's {_PROGRAM} on the PATH"
        return
    with tempfile.TemporaryDirectory() as scratch:
        for quantization, form in _FORMS.items():
            apart(write_gguf, file := Path(scratch, f"{form}.gguf"), form)
            for batch in _BATCHES:
                own, other = apart(ours, quantization, batch), theirs(file, batch)
                ratios = [mine / peer for mine, peer in zip(own, other, strict=True)]
                times = f"Ours {median(own):.3g} ms, llama.cpp {median(other):.3g} ms"
                yield f"{form}, batch {batch}: {spread(ratios)} times as long. {times}"
