"""The nouns of a title, on which WebShop's type score rests: from spaCy if it is installed, else from a stand-in."""

import functools
import importlib.util
import re
from collections.abc import Callable
from typing import Any

_SPACY_MODELS = ("en_core_web_lg", "en_core_web_sm")
STAND_IN = "stand-in"
# A title is in title case, so spaCy takes nearly all of its words for proper nouns. These are the usual exceptions.
_NOT_NOUNS = frozenset(
    re.findall(
        r"\w+",
        """a an the and or but for with without of in on at to by from up out into over under as per no not all any
        each your my our you i it its this that is are be can will s x""",
    )
)


def tagger_name() -> str:
    installed = (name for name in _SPACY_MODELS if importlib.util.find_spec("spacy") and importlib.util.find_spec(name))
    return next(installed, STAND_IN)


@functools.cache
def tagger(name: str) -> Callable[[str], list[str]]:
    if name == STAND_IN:
        return lambda title: [word for word in re.findall(r"\w+", title.lower()) if _may_be_a_noun(word)]
    pipeline: Any = importlib.import_module("spacy").load(name)
    return functools.lru_cache(maxsize=4096)(
        lambda title: [token.text.lower() for token in pipeline(title) if token.pos_ in ("NOUN", "PROPN")]
    )


def _may_be_a_noun(word: str) -> bool:
    return word not in _NOT_NOUNS and not word[0].isdigit()
