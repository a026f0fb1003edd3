"""Tiny random-weight models, each with its family's kind of chat template."""

from benchmarks.random_models import TINY, save_random_model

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
    return save_random_model(folder, architecture, TINY | changes, TEMPLATES.get(architecture))
