"""The worlds of questions, for the registry."""

import functools

from agents.models.spec import QUESTION_STARTER
from agents.worlds.listing import Benchmark, Listing, Streaming
from agents.worlds.questions.banking import Banking77
from agents.worlds.questions.generator import SupportStreams
from agents.worlds.questions.helpdesk import HelpdeskStreams
from agents.worlds.questions.official import HotpotQA, MedMCQA, ProductQA
from agents.worlds.questions.own import WORLD, OwnQuestions
from agents.worlds.questions.world import PATTERNS

OWN_QUESTIONS = WORLD
_HUB_FILES = ("train-*.parquet", "validation-*.parquet")
_HOTPOTQA_ON_THE_HUB = (
    "https://huggingface.co/datasets/hotpotqa/hotpot_qa/resolve/1908d6afbbead072334abe2965f91bd2709910ab"
)
_listing = functools.partial(
    Listing,
    patterns=PATTERNS,
    streaming=Streaming(),
    slow_to_load=True,
    starter=lambda: QUESTION_STARTER,
    usual_adviser="expert",
    advice_limit=1,
    has_sources=True,
)

LISTINGS = {
    "support": _listing(
        "Generated support", SupportStreams, generated=True, streaming=Streaming("length", several=True)
    ),
    "helpdesk": _listing(
        "Generated helpdesk", HelpdeskStreams, generated=True, streaming=Streaming("length", several=True)
    ),
    "banking77": _listing(
        "BANKING77",
        Banking77,
        benchmark=Benchmark(
            "BANKING77",
            "Casanueva et al., CC BY 4.0",
            ("train.csv", "test.csv"),
            url="https://github.com/PolyAI-LDN/task-specific-datasets/archive/refs/heads/master.zip",
            file="banking77.zip",
        ),
    ),
    "productqa": _listing(
        "ProductQA",
        ProductQA,
        benchmark=Benchmark(
            "ProductQA",
            "Feng et al., Apache-2.0",
            ("qa.jsonl", "metadata.json", "schema.json"),
            depth=3,
            url="https://github.com/bytarnish/AGILE/archive/cd5b24e96ee04873fd17d73e080a3ad92e9362ae.zip",
            file="productqa.zip",
        ),
        streaming=Streaming(several=True),
        training_filters={"parts": "on"},
    ),
    "hotpotqa": _listing(
        "HotpotQA",
        HotpotQA,
        benchmark=Benchmark(
            "HotpotQA",
            "Yang et al., CC BY-SA 4.0",
            ("hotpot*.json", *_HUB_FILES),
            url=f"{_HOTPOTQA_ON_THE_HUB}/distractor/validation-00000-of-00001.parquet",
            file="validation-00000-of-00001.parquet",
            other_files=("hotpot_dev_distractor_v1.json",),
        ),
    ),
    "medmcqa": _listing(
        "MedMCQA",
        MedMCQA,
        advice_cost=0.4,
        benchmark=Benchmark(
            "MedMCQA",
            "Pal et al., MIT",
            ("dev.json", "train.json", *_HUB_FILES),
            url="https://drive.usercontent.google.com/download?id=15VkJdq5eyWIkfb_aoD3oS8i4tScbHYky&export=download&confirm=t",
            file="medmcqa.zip",
        ),
    ),
    OWN_QUESTIONS: _listing(
        "Your own questions", OwnQuestions, streaming=Streaming(uploaded=True), training_filters={"parts": "on"}
    ),
}
