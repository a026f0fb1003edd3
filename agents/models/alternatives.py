"""The probability with which the sampler would write each of some lines."""

import math
from collections.abc import Sequence

from agents.episode import Choice, Sample
from agents.models.model import LanguageModel
from agents.models.request import NeedTokens
from agents.models.scoring import score


def line_probabilities(model: LanguageModel, request: NeedTokens, lines: Sequence[str]) -> dict[str, float]:
    """A line that is left open stands for all that may follow it, so the lines that begin with it are left out."""
    history = model.with_ids(request.history, request.chat)
    prompt_ids = model.encode_prompt(request.prompt, history[-1].ids if history else None, request.chat)
    encoded = {line: model.encode_line(line, request.chat) for line in lines}
    every = set(encoded.values())
    turns = {}
    for line, ids in encoded.items():
        if not any(ids[:end] in every for end in range(1, len(ids))):
            branches = [
                tuple(sorted({other[at] for other in every if other[:at] == ids[:at]})) for at in range(len(ids))
            ]
            choices = [
                Choice(at, 0.0, allowed if request.options else None)
                for at, allowed in enumerate(branches)
                if len(allowed) > 1 or not request.options
            ]
            turns[line] = Sample(request.prompt, line, prompt_ids, ids, tuple(choices))
    if not (turns and all(turn.choices for turn in turns.values())):
        return dict.fromkeys(turns, 1.0)
    past = [Sample("", "", turn.prompt_ids, turn.ids) for turn in history]
    with model.without_gradients():
        scored = score(model, [[*past, turn] for turn in turns.values()], request.temperature)
    return {line: math.exp(each.logprobs.sum()) for line, each in zip(turns, scored, strict=True)}
