"""Three pretrained models that judge a pair of texts: entailment, relevance, and a reader that may find no answer.

They run on the CPU, and are downloaded and loaded on first use. `agents.knowledge.checks` combines their scores.
"""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, TypeVar

if TYPE_CHECKING:
    import numpy as np
    from torch import Tensor

Pair = tuple[str, str]
Score = TypeVar("Score")
_MAX_TOKENS = 320
"""A longer pair loses the end of its longer text."""
_MAX_QUESTION_TOKENS = 140
_MOST_UNKNOWN = 0.25
_BATCH_TOKENS = 1024
_TYPICAL_PARAMETERS = 80_000_000
_MAX_SPAN_TOKENS = 40
_REMEMBERED_PAIRS = 5000
_lock = threading.RLock()


@dataclass(frozen=True)
class Inference:
    """The log-probabilities that a premise entails a hypothesis, leaves it open, or contradicts it."""

    entailment: float
    neutral: float
    contradiction: float
    state: "np.ndarray" = field(compare=False, repr=False)
    """The last layer's vector for the pair, from which the model read those three."""


@dataclass(frozen=True)
class Span:
    """The words of a passage that best answer a question."""

    text: str
    margin: float
    """How far its logit is above that of "no answer". Under 0, the reader would rather give none."""


class Checker(Generic[Score]):
    def __init__(self, name: str, revision: str, head: str, read: Callable[[Any, Any, int, Pair], Score]) -> None:
        """
        Args:
            name: The model's id on the Hugging Face Hub.
            revision: Its commit.
            head: The class of transformers that loads it.
            read: Makes a score from the model's output, the tokenizer's output, a row of the batch and its pair.
        """
        self.name, self.revision, self._head, self._read = name, revision, head, read
        self._loaded: tuple[Any, Any] | None = None
        self.scores: dict[Pair, Score] = {}
        """Those of recent pairs."""

    def __call__(self, pairs: Sequence[Pair]) -> list[Score]:
        """Return each pair's score. Several pairs in one call take far less time than one call for each."""
        with _lock:
            if len(self.scores) > _REMEMBERED_PAIRS:
                self.scores.clear()
            new = [pair for pair in dict.fromkeys(pairs) if pair not in self.scores]
            for batch in self._batches(new):
                self.scores.update(zip(batch, self._run(batch), strict=True))
            return [self.scores[pair] for pair in pairs]

    def load(self, progress: Callable[[str], None] | None = None) -> tuple[Any, Any]:
        """Return the tokenizer and the model, after downloading them if need be."""
        from agents.models import hub, libraries

        with _lock:
            if self._loaded is None:
                folder = hub.fetch(self.name, self.revision, progress)
                with libraries.loading():
                    import transformers

                    from agents.models.packed.matmul import product_dtype, weight_dtype
                    from agents.models.positions import keep_projected_positions

                    dtype = product_dtype(weight_dtype(_TYPICAL_PARAMETERS))
                    model = getattr(transformers, self._head).from_pretrained(folder, dtype=dtype)
                    if model.config.model_type == "deberta-v2":
                        keep_projected_positions(model)
                    self._loaded = transformers.AutoTokenizer.from_pretrained(folder), model.eval()
            return self._loaded

    def _batches(self, pairs: Sequence[Pair]) -> list[list[Pair]]:
        """Group pairs of like length, so that little is padded."""
        if not pairs:
            return []
        lengths = self._tokenize(pairs)["attention_mask"].sum(1).tolist()
        batches: list[list[Pair]] = [[]]
        for length, pair in sorted(zip(lengths, pairs, strict=True)):
            if length * (len(batches[-1]) + 1) > _BATCH_TOKENS:
                batches.append([])
            batches[-1].append(pair)
        return batches

    def _tokenize(self, pairs: Sequence[Pair]) -> Any:
        tokenizer, _ = self.load()
        firsts, seconds = [first for first, _ in pairs], [second for _, second in pairs]
        return tokenizer(firsts, seconds, truncation=True, max_length=_MAX_TOKENS, padding=True, return_tensors="pt")

    def _run(self, pairs: Sequence[Pair]) -> list[Score]:
        import torch

        _, model = self.load()
        tokens = self._tokenize(pairs)
        with torch.inference_mode():
            output = model(**tokens, output_hidden_states=True)
            return [self._read(output, tokens, row, pair) for row, pair in enumerate(pairs)]


def _inference(output: Any, tokens: Any, row: int, pair: Pair) -> Inference:
    entailed, neutral, contradicted = output.logits[row].float().log_softmax(0).tolist()
    return Inference(entailed, neutral, contradicted, output.hidden_states[-1][row, 0].float().numpy().copy())


def _logit(output: Any, tokens: Any, row: int, pair: Pair) -> float:
    return float(output.logits[row, 0])


def _best_span(output: Any, tokens: Any, row: int, pair: Pair) -> Span:
    """A span scores the sum of its first token's start logit and its last token's end logit. Token 0 is "no answer"."""
    inside = [position for position, text in enumerate(tokens.sequence_ids(row)) if text == 1]
    if not inside:
        return Span("", -_MAX_SPAN_TOKENS)
    starts: Tensor = output.start_logits[row].float()
    ends: Tensor = output.end_logits[row].float()
    scores = starts[inside, None] + ends[None, inside]
    allowed = scores.new_ones(scores.shape).triu().tril(_MAX_SPAN_TOKENS).bool()
    first, last = divmod(int(scores.masked_fill(~allowed, float("-inf")).argmax()), len(inside))
    text = pair[1][tokens.token_to_chars(row, inside[first]).start : tokens.token_to_chars(row, inside[last]).end]
    return Span(text.strip(), float(scores[first, last] - starts[0] - ends[0]))


entailment = Checker(
    "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli",
    "6f5cf0a2b59cabb106aca4c287eed12e357e90eb",
    "AutoModelForSequenceClassification",
    _inference,
)
"""Takes a premise and a hypothesis."""
relevance = Checker(
    "cross-encoder/ms-marco-MiniLM-L6-v2",
    "233902d25c440f23af6f7d6e94d2946bac0bee0a",
    "AutoModelForSequenceClassification",
    _logit,
)
"""Takes a question and a passage, and gives a logit."""
reader = Checker(
    "deepset/tinyroberta-squad2",
    "12b287c9df677e28b07f0a023850dba68c997dbf",
    "AutoModelForQuestionAnswering",
    _best_span,
)
"""Takes a question and a passage."""
CHECKERS: tuple[Checker[Any], ...] = (entailment, relevance, reader)


def can_read(question: str) -> bool:
    """Return whether the models would see all of a question: it is short enough, and in a script that they know."""
    tokenizer, _ = relevance.load()
    tokens = tokenizer.tokenize(question[: 20 * _MAX_QUESTION_TOKENS], verbose=False)
    unknown = tokens.count(tokenizer.unk_token)
    return 0 < len(tokens) <= _MAX_QUESTION_TOKENS and unknown <= _MOST_UNKNOWN * len(tokens)
