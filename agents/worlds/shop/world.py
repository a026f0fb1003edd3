"""One visit to the shop as a World: search, look, choose options, buy."""

import copy
import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import asdict, dataclass, replace
from random import Random
from typing import Self

from agents.credit.efca import Patterns
from agents.episode import Ending, Task
from agents.words import content_words
from agents.worlds.advising import Advising, MemoryPlan
from agents.worlds.protocol import Outcome, World
from agents.worlds.shop import pages
from agents.worlds.shop.catalogue import Catalogue
from agents.worlds.shop.expert import QUESTION, SEARCH, ShopExpert
from agents.worlds.shop.pages import BACK, BUY, DETAILS, NEXT, PREVIOUS, Element
from agents.worlds.shop.records import Goal, Product
from agents.worlds.shop.reward import purchase
from agents.worlds.teaching import Teaching
from agents.worlds.wording import Wording

PAGE_SIZE = 10
# WebShop answers an invalid click with the same page, so the feedback that EFCA reads comes beside the page.
PATTERNS = Patterns(positive=("^Results", "^New item", "^New option", "^Bought"), negative=("^Invalid", "^No results"))
BRIEFING = (
    "Buy the product that the instruction asks for. Commands: search[words] and click[label], where a label is a "
    "button, a product's id or the value of an option. Click each option that is asked for before click[buy now]."
)
_QUOTING = ('Search for "{}".', 'We list that as "{}".', 'Try "{}", that fits.')
_TELLING = ("search for {}", "Here they are called {}.", "We call it {}, I think.", "It is listed as {}")


@dataclass(frozen=True)
class _Place:
    query: str | None = None
    page: int = 1
    product: Product | None = None
    detail: str | None = None
    options: tuple[tuple[str, str], ...] = ()
    visited: frozenset[str] = frozenset()
    """The products that show as clicked. Going back to the search page forgets them."""
    reward: float | None = None


class Shop(World):
    patterns = PATTERNS

    def __init__(
        self,
        catalogue: Catalogue,
        goal: Goal,
        task: Task,
        rich: bool,
        nouns: Callable[[str], list[str]],
        lessons: Sequence[str] = (),
    ) -> None:
        """`lessons` are those that other tasks in this shop may have left."""
        self.lessons = lessons
        self.goal = goal
        self.task = task
        self._catalogue = catalogue
        self._render = pages.rich_text if rich else pages.plain_text
        self._nouns = nouns
        self._at = _Place()
        self._tried: frozenset[str] = frozenset()
        self.opening = self._render(self.page())

    @property
    def chosen(self) -> dict[str, str]:
        """The value that is picked for each option."""
        return dict(self._at.options)

    @property
    def on_search_page(self) -> bool:
        return self._at.query is None

    def page(self) -> list[Element]:
        at, heading = self._at, [Element("Instruction:"), Element(self.goal.instruction)]
        if at.query is None:
            return [Element("WebShop"), Element("Instruction: "), heading[1], Element("Search", "button")]
        back, previous = Element(BACK, "button"), Element(PREVIOUS, "button")
        if at.product is None:
            return [*heading, back, *self._results(at.query)]
        if at.reward is not None:
            return pages.receipt(at.product.asin, dict(at.options), at.reward)
        if at.detail is None:
            return [*heading, back, previous, *self._item(at.product)]
        texts = {"Description": [at.product.description], "Features": [f" {line}" for line in at.product.bullets]}
        return [*heading, back, previous, *map(Element, texts.get(at.detail, []))]

    def _results(self, query: str) -> list[Element]:
        found, page = self._catalogue.search(query), self._at.page
        elements = [Element(f"Page {page} (Total results: {len(found)})")]
        elements += [Element(label, "button") for label in ((PREVIOUS, NEXT) if page > 1 else (NEXT,))]
        for product in found[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]:
            link = Element(product.asin, "product", product.asin in self._at.visited)
            elements += [link, Element(product.title), Element(product.price_tag)]
        return elements

    def _item(self, product: Product) -> list[Element]:
        # WebShop looks for a value in the page's address, so one that JSON escapes never shows as clicked.
        marked = {value for _, value in self._at.options if value.isascii() and not re.search(r'["\\]', value)}
        elements = []
        for name, values in product.options.items():
            elements += [Element(name), *(Element(value, "option", value in marked, name) for value in values)]
        elements += map(Element, (product.title, f"Price: {product.price_tag}", "Rating: N.A."))
        return elements + [Element(label, "button") for label in (*DETAILS, BUY)]

    def _clickables(self) -> dict[str, Element]:
        order = ("button", "product", "option")
        page = self.page()
        return {each.text.lower(): each for kind in order for each in page if each.kind == kind}

    def admissible(self) -> tuple[str, ...]:
        """A search works on any page, as in WebShop, but is offered only where there is a search box."""
        return (SEARCH,) if self._at.query is None else tuple(f"click[{label}]" for label in self._clickables())

    def step(self, action: str) -> Outcome:
        found = re.match(r"(.+)\[(.+)\]", action.strip())
        name, argument = (found[1], found[2].lower()) if found else ("", "")
        element = self._clickables().get(argument) if name == "click" and self._at.query is not None else None
        if name == "search":
            self._at = _Place(argument, visited=self._at.visited)
            feedback = f"Results for {argument}" if self._catalogue.search(argument) else "No results"
        elif element and element.text == BUY:
            return self._buy()
        else:
            feedback = self._click(element) if element else "Invalid action"
        return Outcome(self._render(self.page()), feedback=feedback)

    def _click(self, element: Element) -> str:
        at, label = self._at, element.text
        if element.kind == "product":
            self._at = replace(at, product=self._catalogue.get(label), visited=at.visited | {label})
            return self._first_time("item", label)
        if element.kind == "option" and at.product:
            self._at = replace(at, options=tuple((dict(at.options) | {element.option: label}).items()))
            return self._first_time("option", f"{label} of {at.product.asin}")
        if label == BACK:
            self._at = _Place()
        elif at.detail or label in DETAILS:
            self._at = replace(at, detail=None if at.detail else label)
        elif at.product:
            self._at = replace(at, product=None, options=())
        else:
            self._at = replace(at, page=at.page + (1 if label == NEXT else -1))
        return f"Clicked {label}"

    def _first_time(self, kind: str, what: str) -> str:
        known, self._tried = what in self._tried, self._tried | {what}
        return f"{'Same' if known else 'New'} {kind} {what}"

    def _buy(self) -> Outcome:
        product = self._at.product
        assert product
        parts = asdict(purchase(self.goal, product, dict(self._at.options).values(), product.price, self._nouns))
        reward = parts.pop("reward")
        self._at = replace(self._at, reward=reward)
        ending: Ending = "won" if reward == 1 else "lost"
        return Outcome(self._render(self.page()), reward, ending, measures=parts, feedback=f"Bought {product.asin}")

    def copy(self) -> Self:
        return copy.copy(self)

    def state_key(self) -> Hashable:
        at = self._at
        return at.query, at.page, at.product and at.product.asin, at.detail, frozenset(at.options), at.reward

    @property
    def wording(self) -> Wording:
        return _Wording(briefing=BRIEFING)

    @property
    def advising(self) -> Advising:
        return _Advising(self.task, self.goal)

    @property
    def teaching(self) -> Teaching:
        return _Teaching(self)


class _Wording(Wording):
    def compact(self, observation: str) -> str:
        return pages.compact(observation)


class _Advising(Advising):
    """The adviser says what the shop calls the product, and a lesson must give words from that to search for."""

    usual_question = QUESTION

    def __init__(self, task: Task, goal: Goal) -> None:
        super().__init__(task)
        self._goal = goal
        self.memory_plan = MemoryPlan(task.scope, task.scope, 1, min_similarity=0.4 if goal.called else 0.8)

    def advise(self, question: str, rng: Random) -> str:
        if self._goal.listed_as:
            return rng.choice((*_QUOTING, *_TELLING)).format(self._goal.listed_as)
        return rng.choice(_QUOTING).format(re.sub(r'["[\]]', " ", self._goal.product.title))

    def supports(self, lesson: str, question: str, answer: str) -> bool:
        quoted = re.search(r'"([^"]+)"', lesson)
        words = set(content_words(quoted[1])) if quoted else set()
        return bool(words) and words <= set(content_words(answer))

    def lesson_key(self, lesson: str) -> str:
        return self._goal.called or self._task.goal


class _Teaching(Teaching):
    def __init__(self, shop: Shop) -> None:
        super().__init__(shop.task)
        self._shop = shop

    def expert(self) -> ShopExpert:
        return ShopExpert(self._shop.opening)

    def sample_memories(self, rng: Random) -> list[str]:
        own = self.expert().reflect(QUESTION, self._shop.advising.advise(QUESTION, rng))
        other = rng.choice(self._shop.lessons or [None])
        lesson = rng.choice((own, other, None, None))
        return [lesson] if lesson else []
