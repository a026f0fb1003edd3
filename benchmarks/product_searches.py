"""Fits the weights of product search, and measures them: `python -m benchmarks.product_searches PRODUCTQA_FOLDER`.

It fits on ProductQA's training categories, the helpdesk world and model-written shops. It measures on ProductQA's
four validation categories, the helpdesk's `valid` split and the shops' held-out wordings.
"""

import gzip
import itertools
import json
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random
from statistics import fmean

from agents.knowledge.conditions import SIGNS, Target
from agents.knowledge.mentions import Features, Finder, Mention
from agents.knowledge.phrasing import Phrasing
from agents.knowledge.products import NOTHING, ProductTable, rows_of
from agents.knowledge.vocabulary import stems, tokens, vocabulary_of
from agents.knowledge.wishes import WEIGHTS_FILE, Model, Reading, propose_search
from agents.models import checkers
from agents.models.embedder import SentenceEmbedder, stored_vectors
from agents.words import content_words
from agents.worlds import task_source
from agents.worlds.questions.source import as_questions
from benchmarks.product_shops import Search, shop_searches
from benchmarks.softmax import Choice, fit, yes_or_no

ADVICE_REWARD = 0.7
_TEST = re.compile(r"(NOT )?(`[^`]+`|\w+) (NOT IN|IN|LIKE|[!<>]?=|<|>) (\(SELECT|\([^)]*\)|'(?:[^']|'')*'|[\d.]+)")
Labelled = tuple[Search, list[tuple[Mention, list[set[str]]]]]
"""A search, its mentions, and the signs that the gold query gives to each candidate of each."""


def productqa(folder: str, split: str, each: int) -> Iterator[Search]:
    """Yield `each` searches of every category, a quarter as many other questions, and some that lack a column."""
    source = as_questions(task_source("productqa", folder, {"parts": "on"}), "This")
    for name in source.stream_names(split):
        stream, rng = source.stream(name), Random(name)
        table, questions = stream.products, rng.sample(stream.questions, len(stream.questions))
        assert table
        for question in [question for question in questions if not question.sql][: each // 4]:
            yield Search("ProductQA", table, question.text, None)
        smaller = {column: _without(table, column) for column in table.columns}
        for number, question in enumerate([question for question in questions if question.sql][:each]):
            search = Search("ProductQA", table, question.text, question.sql, gold=frozenset(question.short or ()))
            yield search
            if number % (8 if split == "train" else 20) == 0 and (
                columns := [test[0] for test in gold_tests(search) if test[0] in smaller]
            ):
                yield replace(search, table=smaller[rng.choice(columns)], unmet="")


def _without(table: ProductTable, column: str) -> ProductTable:
    rows = {id: {name: value for name, value in row.items() if name != column} for id, row in table.rows.items()}
    return ProductTable(table.name, rows, table.choices)


def helpdesk(split: str, businesses: int) -> Iterator[Search]:
    source = as_questions(task_source("helpdesk", None, {}), "This")
    for stream in map(source.stream, itertools.islice(source.stream_names(split), businesses)):
        for number, question in enumerate(stream.questions):
            if stream.products and (question.sql or question.column or number % 4 == 0):
                yield Search("helpdesk", stream.products, question.text, question.sql)


def gold_tests(search: Search) -> list[tuple[str, str, str]]:
    """Return the column, sign and value of each of the gold query's conditions."""
    assert search.sql
    tests = [(column, sign, "") for column, sign in re.findall(r"ORDER BY (\w+) (ASC|DESC)", search.sql)]
    for denial, column, sign, operand in _TEST.findall(search.sql):
        if sign[0] not in "<>":
            sign = "!=" if denial or sign in ("!=", "NOT IN") else "="
        for value in re.findall(r"'((?:[^']|'')*)'", operand) or [operand]:
            tests.append((column.strip("`"), sign, value.replace("''", "'").strip("%").lower()))
    return tests


def gold_signs(search: Search, mention: Mention, target: Target) -> set[str]:
    """Return the signs with which a candidate would say something that the gold query says."""
    signs = set()
    for column, sign, value in gold_tests(search):
        cells = [cell.lower() for cell in target.cells.get(column, ())]
        if mention.kind != "value":
            amount = target.amount.strip("'").lower()
            is_same = tokens(amount) == tokens(value) or (mention.kind == "average" and value == "(select")
            signs |= {sign} if column == target.column and is_same else set()
        elif target.words == "on sale":
            signs |= {"="} if column == target.column else set()
        elif value in cells or (cells and all(stems(tokens(value))[0] in stems(tokens(cell)) for cell in cells)):
            signs.add(sign)
        elif cells and {value, *cells} == {"yes", "no"}:
            signs.add("=" if sign == "!=" else "!=")
    return signs & set(SIGNS[mention.kind])


def labelled(search: Search) -> Labelled:
    if not search.sql:
        return search, []
    mentions = Finder(vocabulary_of(search.table), tokens(search.text), ()).mentions()
    signs = [[gold_signs(search, each, target) for target, _ in each.candidates] for each in mentions]
    rankings = [(each, own) for each, own in zip(mentions, signs, strict=True) if each.kind == "superlative"]
    for at in range(len(rankings[0][1]) if rankings else 0):  # Of several superlatives, the nearest ranks a column.
        rankings.sort(key=lambda ranking: _nearness(ranking[0].candidates[at][1]))
        for _, own in rankings[:-1]:
            own[at] = set()
    return search, list(zip(mentions, signs, strict=True))


def _nearness(features: Features) -> float:
    return sum(value for name, value in features.items() if name.endswith(("near word", "near next")))


def wished(example: Labelled) -> set[int]:
    """Return the positions of the words that state a wish."""
    search, mentions = example
    unmet = set(content_words(search.unmet or "")) - {"that", "with", "without", "no", "by", "from", "made", "most"}
    category, words = vocabulary_of(search.table).category, tokens(search.text)
    places = {at for at, word in enumerate(words) if unmet & set(content_words(word)) or stems([word])[0] in category}
    return places | {at for each, signs in mentions if any(signs) for at in range(each.start, each.end)}


def common_words(examples: Sequence[Labelled]) -> frozenset[str]:
    """Return the words that the customers of several tables use, mostly for something other than a value."""
    tables: defaultdict[str, set[str | int]] = defaultdict(set)
    balance: Counter[str] = Counter()
    for search, mentions in examples:
        if not search.sql and search.source == "ProductQA":
            continue
        amounts = {each.start for each, signs in mentions if each.kind != "value" and any(signs)}
        values = wished((search, mentions)) - amounts
        for at, word in enumerate(tokens(search.text)):
            tables[word].add(search.table.name if search.source == "ProductQA" else id(search.table))
            if search.sql:
                balance[word] += -1 if at in values else 1
    return frozenset(word for word in tables if len(tables[word]) >= 3 and balance[word] >= 0 and not word[0].isdigit())


def fit_decisions(searches: Sequence[Search]) -> Model:
    examples = [labelled(search) for search in searches]
    common = common_words(examples)
    choices: dict[str, list[Choice]] = defaultdict(list)
    phrasings = [Phrasing(search.text, common) for search, _ in examples]
    for number, (phrasing, (search, mentions)) in enumerate(zip(phrasings, examples, strict=True)):
        choices["search"].append(yes_or_no(phrasing.whole(), bool(search.sql)))
        if not search.sql or search.unmet == "":
            continue
        if not any(each.kind == "superlative" and any(signs) for each, signs in mentions):
            choices["one product"].append(yes_or_no(phrasing.whole(), "LIMIT 1" in search.sql))
        if search.source != "ProductQA" or number % 3 == 0:
            places = wished((search, mentions))
            choices["wish"] += [yes_or_no(phrasing.word(at), at in places) for at in range(len(phrasing.words))]
    weights = {decision: fit(each) for decision, each in choices.items()}

    model, targets, signs = Model(common, weights), [], []
    for phrasing, (search, mentions) in zip(phrasings, examples, strict=True):
        for mention, gold in mentions:
            right = [bool(each) for each in gold]
            is_best = phrasing.words[mention.start] == "best" or phrasing.words[mention.start - 1] == "at"
            is_whole_gold = search.gold is None or search.unmet is not None
            if mention.kind == "superlative" and not (any(right) or is_best or is_whole_gold):
                continue  # ProductQA's gold queries often leave a ranking out, and then accept its first product.
            wish = model.chance("wish", phrasing.word(mention.start))
            targets.append((phrasing.targets(mention, wish), [*right, not any(right)]))
            if any(right):
                start = phrasing.list_start(mention, [each for each, _ in mentions])
                options = phrasing.signs(mention, mention.candidates[right.index(True)][0], start)
                signs.append((options, [sign in gold[right.index(True)] for sign in SIGNS[mention.kind]]))
    return Model(common, weights | {"target": fit(targets), "sign": fit(signs, penalty=1.0)})


def found_by(table: ProductTable, sql: str) -> set[str]:
    result = table.search(sql)
    return set() if result == NOTHING else set(table.ids_in(rows_of(result)))


def is_right(search: Search, sql: str) -> bool:
    """ProductQA accepts some of its gold products. Elsewhere the query must find what the gold query does."""
    if not search.sql or search.unmet is not None:
        return False
    found = found_by(search.table, sql)
    if search.gold is not None:
        return found <= search.gold and bool(found) == bool(search.gold)
    order = "" if "ORDER BY" in search.sql else " ORDER BY price"
    return found == found_by(search.table, search.sql + order)


def readings(searches: Sequence[Search], model: Model) -> list[Reading]:
    """Return each search's reading, with the entailment model's scores made in large batches."""
    read = [Reading(search.table, search.text, model) for search in searches]
    checkers.entailment([wish.pair for reading in read for wish in reading.wishes if wish.pair])
    return read


def calibrate(model: Model, searches: Sequence[Search]) -> dict[str, dict[str, float]]:
    """Fit the second opinion and the match, on categories and wordings that `model` was not fitted on."""
    opinions, matches = [], []
    for search, reading in zip(searches, readings(searches, model), strict=True):
        for wish in reading.wishes:
            if search.sql and (gold := gold_signs(search, wish.mention, wish.target)):
                opinions.append((wish.second_opinion(), [sign in gold for sign in wish.signs]))
    weights = {"second opinion": fit(opinions, penalty=1.0)}
    model = Model(model.common, {**model.weights, **weights})
    for search, reading in zip(searches, readings(searches, model), strict=True):
        if found := reading.search():
            matches.append(yes_or_no(found[2], is_right(search, found[0])))
    return weights | {"match": fit(matches)}


def measure(searches: Sequence[Search], model: Model) -> None:
    outcomes = defaultdict(list)
    readings(searches, model)
    for search in searches:
        kind = "other questions" if not search.sql else "searches" if search.unmet is None else "unmet wishes"
        proposed = propose_search(search.table, search.text, model)
        outcome = (is_right(search, proposed.sql), proposed.match) if proposed else (False, 0.0)
        outcomes[search.source, kind].append(outcome)
    for (source, kind), each in sorted(outcomes.items()):
        answered = [right for right, match in each if match >= ADVICE_REWARD]
        score = fmean(right if match >= ADVICE_REWARD else ADVICE_REWARD for right, match in each)
        print(
            f"{source}, {kind}: n = {len(each)}, right {fmean(right for right, _ in each):.3f}, "
            f"answered {len(answered)}, of them wrongly {answered.count(False)}, score {score:.3f}"
        )


def main(folder: str) -> None:
    benchmark, desk = list(productqa(folder, "train", 300)), list(helpdesk("train", 150))
    held_out = sorted({search.table.name for search in benchmark})[::3]
    seen, unseen = ([each for each in benchmark if (each.table.name in held_out) == side] for side in (False, True))
    stored_vectors(SentenceEmbedder(), sorted({word for search in benchmark + desk for word in tokens(search.text)}))

    partial = fit_decisions([*seen[::2], *desk[:500], *shop_searches("fit", 40)])
    calibration = calibrate(
        partial, [*unseen[::3], *desk[500:700], *shop_searches("calibrate", 12), *shop_searches("all", 8)]
    )
    full = fit_decisions([*benchmark, *desk, *shop_searches("all", 90)])
    model = Model(full.common, {**full.weights, **calibration})
    stored = {"common": sorted(model.common), "weights": model.weights}
    WEIGHTS_FILE.write_bytes(gzip.compress(json.dumps(stored).encode(), mtime=0))
    print(calibration)

    measure([*productqa(folder, "valid", 100), *helpdesk("valid", 60)], model)
    print("With weights that were fitted on none of these wordings:")
    measure(list(shop_searches("valid", 10)), Model(partial.common, {**partial.weights, **calibration}))


if __name__ == "__main__":
    main(sys.argv[1])
